"""`fix` repairs faults of the installed release with the rules that know them switched off."""

import numpy as np
import onnx
import pytest
from properties import assert_same, outputs
from support import parse

from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.model.model import Model, all_nodes
from onnxlint.runtime.runtimes import Runtimes

WITHOUT_RULES = {"select": ["RUN"], "config": False}
BOUNDS = "double low = {-1}, double high = {2}"
X = np.array([-3, -0.5, 1, 5])


@pytest.fixture(scope="module")
def job():
    with Job(WITHOUT_RULES) as shared:
        yield shared


@pytest.fixture
def sessions(monkeypatch):
    """Grows by one for each session."""
    asked, ask = [], Runtimes.ask

    def counting(self, target, job, **arguments):
        asked.append(target)
        return ask(self, target, job, **arguments)

    monkeypatch.setattr(Runtimes, "ask", counting)
    return asked


def fix(job, model, *, unsafe=False):
    return fix_model(job, Model(model), FixRequest(unsafe=unsafe))


def added_ops(before, after):
    ops = [node.op_type for node in all_nodes(after)]
    for node in all_nodes(before):
        ops.remove(node.op_type)
    return ops


def assert_repaired(report, model, *feeds):
    """Optimized, the result gives what the original does unoptimized, through the same interface."""
    assert report.ok, report.failure
    assert report.verified
    result = report.model.proto
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    for each in feeds:
        assert_same(outputs(result, each, "ORT_ENABLE_ALL"), outputs(model, each))
    return result


def clipped_relu():
    return parse(f"g (double[4] x) => (double[4] y) <{BOUNDS}> {{ r = Relu(x) \n y = Clip(r, low, high) }}")


def test_an_optimizer_that_fails_gets_one_barrier(job):
    model = clipped_relu()
    report = fix(job, model)
    assert added_ops(model, assert_repaired(report, model, {"x": X})) == ["Max"]
    assert [(change.code, change.safety) for change in report.changes] == [("RUN001", "safe")]
    assert "FuseReluClip" in report.notes[0]


def test_wrong_values_that_only_a_hidden_constant_cures(job):
    model = parse("""g (double[4] x) => (double[4] y) <double tiny = {1e-50}> {
        a = Abs(x) \n b = Add(a, tiny) \n y = Log(b) }""")
    report = fix(job, model)
    result = assert_repaired(report, model, {"x": np.array([0.0, 1, -2, 0])})
    assert added_ops(model, result) == ["SequenceConstruct", "SequenceAt"]
    assert report.changes[0].code == "RUN002"


@pytest.mark.slow
def test_a_crash_is_worked_around(job):
    model = parse(
        """g (float[4] x) => (float[4] y) <uint8 bound = {2}, float s = {0.5}, uint8 z = {0}> {
        low = DequantizeLinear(bound, s) \n c = Clip(x, low)
        q = QuantizeLinear(c, s, z) \n y = DequantizeLinear(q, s, z) }"""
    )
    assert_repaired(fix(job, model), model, {"x": X.astype(np.float32)})


def test_in_both_branches_and_in_the_one_call_that_needs_it(job):
    model = parse("""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (double[4] x, float[4] v, bool flag) => (double[4] y, double[4] z, float[4] w)
        <double low = {-1}, double high = {2}, float least = {-1}, float most = {2}> {
          y = If(flag) <
            then_branch = t () => (double[4] a) <double l = {0.5}, double h = {3}> {
              r = Relu(x) \n a = Clip(r, l, h) },
            else_branch = e () => (double[4] b) <double l2 = {1}, double h2 = {4}> {
              s = Relu(x) \n b = Clip(s, l2, h2) }>
          z = local.bounded(x, low, high)
          w = local.bounded(v, least, most) }
        <domain: "local", opset_import: ["" : 17]>
        bounded (p, lo, hi) => (q) { n = Neg(p) \n t = Relu(n) \n q = Clip(t, lo, hi) }""")
    feeds = [{"x": X, "v": X.astype(np.float32), "flag": np.array(flag)} for flag in (True, False)]
    result = assert_repaired(fix(job, model), model, *feeds)
    assert [node.op_type for node in all_nodes(result)].count("Max") == 3


def layers(count):
    """Each has a Clip that the optimizer fails on, and one of floats that it does not."""
    lines = []
    for n in range(count):
        lines += [f"r{n} = Relu(x{n})", f"c{n} = Clip(r{n}, low, high)", f"f{n} = Cast<to = 1>(c{n})"]
        lines += [f"s{n} = Sin(f{n})", f"t{n} = Relu(s{n})", f"u{n} = Clip(t{n}, least, most)"]
        lines += [f"x{n + 1} = Cast<to = 11>(u{n})"]
    constants = f"{BOUNDS}, float least = {{0.1}}, float most = {{0.9}}"
    return parse(f"g (double[4] x0) => (double[4] x{count}) <{constants}> {{ {chr(10).join(lines)} }}")


def test_all_repeats_are_repaired_in_a_bounded_number_of_sessions(job, sessions):
    model = layers(30)
    report = fix(job, model)
    assert len(sessions) < 90
    assert added_ops(model, assert_repaired(report, model, {"x0": X})) == ["Max"] * 30
    assert [change.count for change in report.changes] == [30]


def test_a_healthy_model_costs_two_sessions(job, sessions):
    lines = "\n".join(f"x{n + 1} = Sin(x{n})" for n in range(120))
    report = fix(job, parse(f"g (float[4] x0) => (float[4] x120) {{ {lines} }}"))
    assert report.ok
    assert not report.changes
    assert len(sessions) == 2
    assert [trial.status for trial in report.trials] == ["passed"]


def test_two_kernels_that_fail_one_after_the_other(job):
    model = parse(
        """g (float16[4,2] x, float16[2,2] u) => (float16[4,2] y)
        <int64[2,1] rows = {0, 2}, int64[2,2] at = {1, 1, 3, 3}> {
          s = ScatterND<reduction = "add">(x, rows, u) \n y = ScatterElements<reduction = "mul">(s, at, u) }""",
        opset=18,
    )
    report = fix(job, model)
    assert report.ok, report.failure
    x, u = np.arange(8, dtype=np.float16).reshape(4, 2), np.full((2, 2), 3, np.float16)
    [got] = outputs(report.model.proto, {"x": x, "u": u}, "ORT_ENABLE_ALL")
    assert got.tolist() == [[3, 4], [6, 9], [7, 8], [18, 21]]
    assert "reference evaluator" in report.trials[0].detail


def test_a_kernel_that_fails_in_one_branch(job):
    model = parse(
        """g (float16[4,2] x, float16[2,2] u, bool flag) => (float16[4,2] y) <int64[2,1] rows = {0, 2}> {
          y = If(flag) <then_branch = t () => (float16[4,2] a) { a = ScatterND<reduction = "add">(x, rows, u) },
                        else_branch = e () => (float16[4,2] b) { b = Identity(x) }> }""",
        opset=18,
    )
    report = fix(job, model)
    assert report.ok, report.failure
    feeds = {"x": np.zeros((4, 2), np.float16), "u": np.ones((2, 2), np.float16), "flag": np.array(True)}
    assert outputs(report.model.proto, feeds, "ORT_ENABLE_ALL")[0][:, 0].tolist() == [1, 0, 1, 0]


def test_an_optimizer_that_fails_in_a_loop(job):
    model = parse("""g (double[4] x) => (double[4] y) <int64 trips = {3}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, double[4] v) => (bool on, double[4] w)
          <double low = {-1}, double high = {2}> { on = Identity(go) \n r = Relu(v) \n w = Clip(r, low, high) }> }""")
    assert added_ops(model, assert_repaired(fix(job, model), model, {"x": X})) == ["Max"]


def test_a_guess_needs_unsafe_fixes(job):
    model = parse("""g (float[2,2] x) => (float[2,2] y)
        <float[2,2] w = {1, 0, 0, 1}, float[1,1,2] b = {5, 7}> { y = Gemm(x, w, b) }""")
    refused = fix(job, model)
    assert refused.failure
    assert [(f.code, f.fix.safety) for f in refused.remaining.findings] == [("RUN001", "unsafe")]
    [got] = outputs(fix(job, model, unsafe=True).model.proto, {"x": np.zeros((2, 2), np.float32)})
    assert got.tolist() == [[5, 7], [5, 7]]


UNLOADABLE = "g (float[4] x) => (float[4] y) { y = NoSuchOp(x) }"
ALWAYS_FAILS = """g (float[1,1,4,4] x) => (float[1,2,4,4] y)
    <float[2,1,1,1] w = {1, 2}, float[3] b = {1, 2, 3}> { y = ConvTranspose(x, w, b) }"""


@pytest.mark.parametrize("text", [UNLOADABLE, ALWAYS_FAILS])
def test_what_cannot_be_repaired_fails(job, text):
    report = fix(job, parse(text))
    assert report.failure
    assert [finding.code for finding in report.remaining.findings] == ["RUN001"]


def test_a_model_that_refuses_made_up_inputs_is_not_at_fault(job):
    model = parse("""g (float[6] x, int64[2] k) => (float[a,b] y) <int64[2] c = {1000, 1}> {
        m = Mul(k, k) \n n = Mul(m, k) \n s = Add(n, c) \n y = Reshape(x, s) }""")
    report = fix(job, model)
    assert report.ok
    assert not report.changes
    assert [trial.status for trial in report.trials] == ["not run"]


def test_ignoring_the_sessions_rules_turns_it_off(sessions):
    with Job({"ignore": ["OPT", "RUN001", "RUN002"], "config": False}) as job:
        report = fix(job, clipped_relu())
    assert report.ok
    assert not report.changes
    assert not sessions


def test_a_release_that_is_not_at_hand_is_no_failure(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXLINT_CACHE_DIR", str(tmp_path))
    with Job({**WITHOUT_RULES, "ort": "1.20", "offline": True}) as job:
        report = fix(job, clipped_relu())
    assert report.ok
    assert [trial.status for trial in report.trials] == ["not run"]


@pytest.mark.slow
def test_a_kernel_of_an_old_release_that_is_silently_wrong():
    model = parse("g (int64[4] x) => (int64[4] y) <int64 cap = {4294967295}> { y = Min(x, cap) }")
    with Job({**WITHOUT_RULES, "ort": "1.28"}) as job:
        report = fix(job, model, unsafe=True)
    assert report.ok
    assert report.changes[0].code == "RUN002"
    assert "on 1.3" in report.trials[0].detail
    onnx.checker.check_model(report.model.proto)


def test_an_axis_out_of_range_is_not_given_a_meaning(job):
    text = (
        "g (float[2,2] x) => (float[?,?] y) <int64[2,2] i = {0,1,1,0}> { y = GatherElements<axis = 2>(x, i) }"
    )
    report = fix(job, parse(text))
    assert (report.changes, report.ok) == ((), False)


def test_a_barrier_that_only_moves_the_difference_is_no_repair(monkeypatch):
    # This Resize is one step off, which a second look would count as rounding.
    monkeypatch.setattr("onnxlint.verify.quantized.SecondLook.divergence", lambda *_: None)
    model = parse(
        """g (float[1,1,1,3] x) => (float[1,1,1,6] y) <int64[4] n = {1,1,1,6}, float s = {1}, int8 z = {0}> {
            q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
            r = Resize<mode = "linear">(d, "", "", n)
            p = QuantizeLinear(r, s, z) y = DequantizeLinear(p, s, z) }""",
        opset=19,
    )
    with Job(WITHOUT_RULES | {"ort": "1.23"}) as old:
        report = fix(old, model)
    assert (report.ok, len(report.changes)) == (True, 1)
    assert [trial.largest_difference for trial in report.trials] == [0, 0]
