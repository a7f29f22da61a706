"""The table of kernel faults is held against real releases: it speaks where they go wrong, and only there."""

import os

import kernel_cases
import numpy as np
import pytest
from properties import repaired
from support import alarms, parse, run

import onnxlint
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.ort.versions import highest_opset
from onnxlint.releases import installed, select
from onnxlint.rules import Subject
from onnxlint.rules.kernels import faults
from onnxlint.runtime.session import run_session
from onnxlint.target import Target

RELEASES = os.environ.get("ONNXLINT_TEST_RELEASES", "1.18 1.23 1.32").split()
STATIC = {"static": True, "config": False}


def problems(runtimes, facts, target):
    return list(faults.problems(Subject(target, runtimes, facts), *faults.REFUSALS, "wrong"))


def is_right(runtimes, model, case, target):
    result = run_session(runtimes, Model(model), target, [case.feeds])
    if not result.ok:
        return False
    for got, wanted in zip(result.outputs[0].values(), case.truth, strict=True):
        if got.shape != wanted.shape:
            return False
        if not (
            np.allclose(got, wanted, 2e-3, 2e-3) if got.dtype.kind == "f" else np.array_equal(got, wanted)
        ):
            return False
    return True


def first_repair(runtimes, target):
    return lambda facts: next((problem.repair for problem in problems(runtimes, facts, target)), None)


@pytest.mark.parametrize("family", kernel_cases.FAMILIES, ids=lambda family: family.__name__)
@pytest.mark.parametrize(
    "release", [*(pytest.param(r, marks=pytest.mark.slow) for r in RELEASES[:-1]), RELEASES[-1]]
)
def test_entries_match_the_release_and_their_forms_cure_it(runtimes, release, family):
    target, wrong = Target("cpu", select(release, installed())[0]).at_level("disable"), []
    for case in family():
        if case.model.opset_import[0].version > highest_opset(target.release, ""):
            continue
        is_reported = bool(problems(runtimes, Facts(Model(case.model)), target))
        if is_reported == is_right(runtimes, case.model, case, target):
            wrong.append(("false alarm" if is_reported else "missed", case.name))
        elif is_reported:
            fixed, _ = repaired(case.model, first_repair(runtimes, target))
            if fixed is None or problems(runtimes, Facts(Model(fixed)), target):
                wrong.append(("not repaired", case.name))
            elif not is_right(runtimes, fixed, case, target):
                wrong.append(("repaired wrongly", case.name))
    assert wrong == []


def test_a_dynamic_size_makes_a_warning_that_names_sizes_which_fail():
    pool = 'y = MaxPool<kernel_shape = [1], strides = [2], auto_pad = "SAME_UPPER">(x)'
    model = parse(f"g (float[1,1,n] x) => (float[1,1,m] y) {{ {pool} }}")
    [finding] = onnxlint.check(model, ort="1.32", **STATIC).findings
    assert (finding.severity, finding.fix.safety) == ("warning", "safe")
    assert finding.message.endswith("where axis 2 has a size such as 2 or 4")
    run(model, x=np.ones((1, 1, 3), np.float32))
    with pytest.raises(Exception, match="non-negative"):
        run(model, x=np.ones((1, 1, 4), np.float32))


@pytest.mark.parametrize(
    ("nodes", "codes"),
    [
        ("s = Shape(x) p = Mul(s, s) y = Max(p, s)", []),
        ("y = Clip(x, zero, largest)", []),
        ("h = Mul(x, prime) y = Max(h, x)", ["KRN006"]),
        ("h = Mul(x, prime) m = Mod(h, prime) y = Sign(m)", ["KRN006"]),
    ],
)
def test_int64_comparisons_are_reported_only_where_the_graph_shows_large_values(nodes, codes):
    constants = f"<int64 zero = {{0}}, int64 largest = {{{2**63 - 1}}}, int64 prime = {{2654435761}}>"
    model = parse(f"g (int64[a,b] x) => (int64 y) {constants} {{ {nodes} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert alarms(onnxlint.check(model, ort="1.28", **STATIC)) == codes


@pytest.mark.parametrize(
    ("rows", "indices", "severities"),
    [
        ("n", "at = Identity(given)", ["warning"]),
        (100, "at = Identity(given)", []),
        ("n", "found = NonZero(flags) at = Transpose(found)", []),
    ],
)
def test_a_race_needs_enough_updates_and_indices_that_can_repeat(rows, indices, severities):
    inputs = f"float[4,64] x, int64[{rows},1] given, bool[4] flags, float[{rows},64] u"
    model = parse(
        f'g ({inputs}) => (float[4,64] y) {{ {indices} y = ScatterND<reduction = "add">(x, at, u) }}'
    )
    findings = onnxlint.check(model, **STATIC).findings
    assert [finding.severity for finding in findings if finding.code == "KRN007"] == severities


def test_weights_that_overflow_in_pairs_become_unsigned():
    weights = ",".join(["127"] * 16)
    model = parse(
        f"g (uint8[1,16] x) => (int32[1,1] y) <int8[16,1] w = {{{weights}}}> {{ y = MatMulInteger(x, w) }}"
    )
    report = onnxlint.fix(model, config=False)
    assert run(report.model, x=np.full((1, 16), 255, np.uint8))[0].item() == 16 * 255 * 127


def test_a_long_sum_is_made_in_double(runtimes):
    model = parse(f"g (float[{2**22}] x) => (float[1] y) {{ y = ReduceSum(x) }}")
    fixed, _ = repaired(model, first_repair(runtimes, Target("cpu", installed())))
    tenths = np.full(2**22, 0.1, np.float32)
    assert run(fixed, x=tenths)[0] == pytest.approx(2**22 / 10, rel=1e-6)
    assert run(model, x=tenths)[0] != pytest.approx(2**22 / 10, rel=1e-4)


def test_a_long_transform_is_made_in_double(runtimes):
    model = parse("g (float[1,16000,1] x) => (float[1,16000,2] y) { y = DFT(x) }")
    fixed, _ = repaired(model, first_repair(runtimes, Target("cpu", installed())))
    x = np.random.default_rng(0).standard_normal((1, 16000, 1), np.float32)
    wanted = np.fft.fft(x[0, :, 0].astype(float)).real
    before, after = (abs(run(each, x=x)[0][0, :, 0] - wanted).max() / wanted.std() for each in (model, fixed))
    assert after < 1e-5 < 1e-3 < before


def test_axes_that_are_an_input_make_a_warning_that_names_the_empty_one():
    model = parse("g (bool[2,0] x, int64[1] axes) => (bool[?,?] y) { y = ReduceMax(x, axes) }", opset=20)
    [finding] = onnxlint.check(model, **STATIC).findings
    assert (finding.severity, finding.message[-24:]) == ("warning", "where its axes include 1")
    assert run(model, x=np.zeros((2, 0), bool), axes=np.array([0]))
    with pytest.raises(Exception, match="not defined for empty set"):
        run(model, x=np.zeros((2, 0), bool), axes=np.array([1]))
