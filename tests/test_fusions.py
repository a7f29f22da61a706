"""The rules about fusions are held against real releases, in both directions, and so are their repairs."""

import os
from itertools import islice

import numpy as np
import onnx
import pytest
from fusion_cases import leftovers, norms, quantized, rewrites

from onnxlint.engine.job import Job
from onnxlint.facts import Facts
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model
from onnxlint.registry import matching
from onnxlint.rules import Subject
from onnxlint.runtime.session import run_session

RELEASES = os.environ.get("ONNXLINT_TEST_RELEASES", "1.20 1.26 1.32").split()
STRIDE = 1 if "ONNXLINT_TEST_RELEASES" in os.environ else 7
"""Every seventh case is tried, unless releases are asked for."""
FAMILIES = (*quantized.FAMILIES, *norms.FAMILIES, *rewrites.FAMILIES, *leftovers.FAMILIES)


@pytest.fixture(
    scope="module", params=[*(pytest.param(r, marks=pytest.mark.slow) for r in RELEASES[:-1]), RELEASES[-1]]
)
def job(request):
    with Job({"ort": request.param, "config": False}) as shared:
        yield shared


def inputs_for(proto, given):
    random, feeds = np.random.default_rng(0), {}
    for info in proto.graph.input:
        tensor = info.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [dim.dim_value if dim.HasField("dim_value") else 4 for dim in tensor.shape.dim]
        if dtype.kind == "f":
            values = 2 * random.normal(size=shape)
        else:
            values = random.integers({"u": 0, "i": -40, "b": 1}[dtype.kind], 40, shape)
        feeds[info.name] = np.asarray((given or {}).get(info.name, values)).astype(dtype)
    return feeds


def is_close(got, wanted, is_quantized):
    """Integer kernels round otherwise, by design."""
    if got is None or got.shape != wanted.shape:
        return False
    if wanted.dtype.kind in "OU":
        return got.tolist() == wanted.tolist()
    if wanted.dtype.kind == "f":
        share = 0.06 if is_quantized else {2: 1e-2, 4: 1e-3, 8: 1e-10}[wanted.itemsize]
        slack = share * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    else:
        slack = 1 if wanted.itemsize <= 2 else 0
    return np.allclose(got.astype(float), wanted.astype(float), 0, slack, equal_nan=True)


def outcome(job, proto, feeds, target, wanted):
    result = run_session(job.runtimes, Model(proto), target, [feeds])
    if not result.ok:
        return "load" if result.status == "crash" else result.stage
    is_quantized = any("uantize" in node.op_type or node.op_type == "If" for node in proto.graph.node)
    agrees = all(is_close(result.outputs[0].get(name), value, is_quantized) for name, value in wanted.items())
    return None if agrees else "wrong"


def problems_of(job, facts, target):
    subject = Subject(target, job.runtimes, facts)
    found = (problem for rule in matching("OPT") for problem in rule.check(subject))
    return [problem for problem in found if problem.severity != "info"]


def repaired(job, proto, target):
    """None if a problem has no repair."""
    copy = onnx.ModelProto.FromString(proto.SerializeToString())
    for _ in range(4):
        facts = Facts(Model(copy))
        problems = problems_of(job, facts, target)
        if not problems:
            return copy
        if problems[0].repair is None:
            return None
        editor = Editor(facts.model)
        problems[0].repair.apply(editor)
        editor.finish()
    raise AssertionError("the repairs do not end")


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_faults_are_reported_where_they_happen_and_their_repairs_cure_them(job, family):
    target, wrong, tried = job.resolver.settings(None).targets[0], [], 0
    for name, proto, given in islice(family(), target.release.minor % STRIDE, None, STRIDE):
        feeds, problems = inputs_for(proto, given), problems_of(job, Facts(Model(proto)), target)
        cured = repaired(job, proto, target) if problems else None
        # Where the fault is in shape inference, only the repaired model gives the values.
        is_always = any(not problem.needs_optimizer for problem in problems)
        plain = run_session(
            job.runtimes, Model(cured if is_always else proto), target.at_level("disable"), [feeds]
        )
        if not plain.ok:
            wrong += [(name, "not cured")] if is_always else []
            continue  # the release does not run the model at all
        tried += 1
        seen = outcome(job, proto, feeds, target, plain.outputs[0])
        if seen not in ([problem.effect for problem in problems] or [None]):
            wrong.append((name, seen, [problem.message for problem in problems]))
        elif cured and (left := outcome(job, cured, feeds, target, plain.outputs[0])):
            wrong.append((name, "after the repair", left))
    assert wrong == []
    assert tried
