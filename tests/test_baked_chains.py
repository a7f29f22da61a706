"""A baked Reshape hides the next one. `fix` frees them all, without linting again for each."""

import random
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from onnx import numpy_helper
from support import parse, run

import onnxlint
from onnxlint.config.options import Options
from onnxlint.engine import repair
from onnxlint.engine.job import Job
from onnxlint.engine.lint import Linter
from onnxlint.model.model import Model
from onnxlint.rules.shapes.baked_size import RULE

ROWS = np.arange(18, dtype=np.float32).reshape(3, 6)


@pytest.fixture
def few_rounds():
    with mock.patch.object(repair, "MAX_ROUNDS", 4):
        yield


def links(count, targets, attributes=""):
    constants = (f"s{n} = Constant<value_ints = {target}>()" for n, target in enumerate(targets))
    steps = (f"[link{n}] t{n + 1} = Reshape{attributes}(t{n}, s{n % len(targets)})" for n in range(count))
    return " ".join([*constants, *steps])


def targets_of(model):
    stored = {tensor.name: numpy_helper.to_array(tensor).tolist() for tensor in model.graph.initializer}
    return [stored.get(node.input[1]) for node in model.graph.node if node.op_type == "Reshape"]


def freed_targets(proto, rule):
    """Without the verification, which refuses a model that is freed only in part."""
    with Job(Options()) as job:
        settings = replace(job.settings(Model(proto)), rules=(rule,))
        result = repair.repair(Model(proto), lambda each: Linter(each, settings, job.runtimes), unsafe=True)
    return targets_of(result.model.proto)


@pytest.mark.parametrize(
    ("targets", "attributes"),
    [
        ([[1, 2, 3], [1, 6]], ""),
        ([[1, 2, 3], [1, 6]], "<allowzero = 1>"),
        ([[1, -1, 3], [1, -1]], ""),
        ([[1, -1, 3], [1, 6]], ""),
        ([[2, 3], [1, 6]], ""),
    ],
)
def test_every_link_is_freed(few_rounds, targets, attributes):
    model = parse(f"g (float[N,6] t0) => (float[N,6] t600) {{ {links(600, targets, attributes)} }}")
    assert run(onnxlint.fix(model, unsafe_fixes=True).model, t0=ROWS)[0].tolist() == ROWS.tolist()


def test_links_are_followed_into_and_out_of_functions(few_rounds):
    calls = " ".join(f"x{n + 1} = local.block(x{n})" for n in range(20))
    model = parse(
        f"""g (float[N,6] x0) => (float[N,6] x20) {{ {calls} }}
        <domain: "local", opset_import: ["" : 17]> block (t0) => (t10) {{ {links(10, [[1, 2, 3], [1, 6]])} }}""",
        domains=["local"],
    )
    assert run(onnxlint.fix(model, unsafe_fixes=True).model, x0=ROWS)[0].tolist() == ROWS.tolist()


def test_an_ignored_link_stays_and_so_does_what_it_hides():
    Path("onnxlint.toml").write_text('[[ignore-nodes]]\nnodes = ["link2"]\n')
    model = parse(f"g (float[N,6] t0) => (float[N,6] t4) {{ {links(4, [[1, 2, 3], [1, 6]])} }}")
    assert freed_targets(model, RULE) == [[0, 2, 3], [0, 6], None, None]


def test_a_link_that_flattens_the_batch_on_purpose_stays(few_rounds):
    model = parse(f"g (float[N,6] t0) => (float[N,6] t3) {{ {links(3, [[1, 2, 3], [1, -1], [-1, 6]])} }}")
    fixed = onnxlint.fix(model, unsafe_fixes=True).model
    assert targets_of(fixed) == [[0, 2, 3], None, None]
    assert run(fixed, t0=ROWS)[0].tolist() == ROWS.tolist()


def traced(seed):
    """Reshapes of 12 elements for each sample, with skip connections and shapes that are computed."""
    choose = random.Random(seed).choice
    shapes, lines = [(1, 12)], []
    for n in range(choose(range(3, 25))):
        alike = [m for m in range(n) if shapes[m] == shapes[n]]
        kind, shape = choose(["baked", "baked", "inferred", "skip", "computed"]), shapes[n]
        if kind == "skip" and alike:
            lines.append(f"t{n + 1} = Add(t{n}, t{choose(alike)})")
        elif kind == "computed":
            shape = shapes[source := choose(range(n + 1))]
            lines.append(f"s{n} = Shape(t{source}) t{n + 1} = Reshape(t{n}, s{n})")
        else:
            target = list(shape := choose([(1, 12), (1, 3, 4), (1, 2, 6), (1, 2, 2, 3), (3, 4)]))
            if kind == "inferred":
                target[choose(range(len(shape)))] = -1
            lines.append(f"s{n} = Constant<value_ints = {target}>() t{n + 1} = Reshape(t{n}, s{n})")
        shapes.append(shape)
    dims = ",".join("?" * len(shape))
    return parse(f"g (float[N,12] t0) => (float[{dims}] t{len(lines)}) {{ {' '.join(lines)} }}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15))
def test_looking_ahead_gives_what_linting_again_would(seed):
    assert freed_targets(traced(seed), RULE) == freed_targets(traced(seed), replace(RULE, look_ahead=None))
