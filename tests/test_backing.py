"""Plain `check` is backed by a real session, and says how far that got."""

from pathlib import Path

import numpy as np
import pytest
from support import alarms, dense, onnxlint_cli, parse, save

import onnxlint
from onnxlint.diagnosis import budget
from onnxlint.diagnosis.bisect import diagnose
from onnxlint.diagnosis.experiment import Experiment, Observation
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.runtime.error_text import tidy
from onnxlint.runtime.session import SessionResult
from onnxlint.target import Target

FUSED_WRONGLY = "g (float[6] x, float m) => (float[6] y) <float lo = {-2}> { a = Sin(x) [floor] r = Relu(m) [limit] c = Clip(a, lo, r) y = Neg(c) }"
NEVER_RUNS = "g (float[n,4] x) => (float[n,4] y) { a = Relu(x) [rest] y = Mod(a, a) }"


def observed(model, **options):
    """What the session shows with no other rule."""
    return onnxlint.check(parse(model) if isinstance(model, str) else model, select="RUN", **options)


def levels(report):
    return [each.level for each in report.backing]


def branching(then, condition="", inputs="bool flag"):
    otherwise = "else_branch = b () => (float[4] e) { e = Neg(x) }"
    node = f"[choose] y = If(flag) <then_branch = a () => (float[4] p) {{ {then} }}, {otherwise}>"
    return f"g (float[4] x, {inputs}) => (float[4] y) {{ {condition} {node} }}"


def test_the_summary_and_the_json_say_what_stood_behind_the_verdict():
    path = save(dense())
    assert onnxlint_cli("check", path).out.endswith("; ran on the CPU\n")
    assert onnxlint_cli("check", path, "--static").out.endswith("; checked by the rules alone\n")
    for _ in ("new", "cached"):
        [backing] = onnxlint_cli("check", path, "--format", "json").files[0]["backing"]
        assert (backing["level"], backing["ep"], backing["note"]) == ("ran", "cpu", None)
    assert onnxlint_cli("check", path, "--static", "--probe").code == 2


@pytest.mark.own_workers
def test_static_starts_no_process_whether_it_is_a_flag_or_a_setting(monkeypatch):
    model = parse(FUSED_WRONGLY)
    assert alarms(observed(model)) == ["RUN002"]
    Path("onnxlint.toml").write_text("static = true\n")
    monkeypatch.setattr("subprocess.Popen", None)
    assert observed(model, static=True, config=False).ok
    assert levels(observed(model, ort="1.18")) == ["rules"]
    assert onnxlint_cli("check", save(model), "--select", "RUN").code == 0


def test_wrong_values_name_the_nodes_and_the_optimizer():
    [finding] = observed(FUSED_WRONGLY).findings
    assert (finding.severity, finding.node) == ("error", "limit")
    assert "Relu 'floor'" in finding.message
    assert "FuseReluClip" in finding.because


def test_a_load_failure_that_names_no_node_is_traced_to_its_nodes():
    body = "a = Neg(x) [floor] r = Relu(a) [limit] c = Clip(r, lo, hi) y = Neg(c)"
    model = f"g (double[4] x) => (double[4] y) <double lo = {{-1}}, double hi = {{6}}> {{ {body} }}"
    [finding] = observed(model).findings
    assert finding.message == "session creation fails at Relu 'floor' and Clip 'limit'"
    assert "Unexpected data type" in finding.detail
    assert ".cc" not in finding.detail
    assert "::" not in finding.detail


def test_of_a_range_the_oldest_and_newest_are_run():
    report = observed(dense(), ort=">=1.18")
    assert levels(report) == ["ran", *["rules"] * (len(report.targets) - 2), "ran"]


def test_a_release_that_cannot_be_had_leaves_the_rules_and_is_not_cached(results_folder):
    done = onnxlint_cli("check", save(dense()), "--ort", "1.19.0", "--offline")
    assert done.code == 0
    assert "checked by the rules alone: ONNX Runtime 1.19.0 is not in the cache" in done.out
    assert not any('"report"' in entry.read_text() for entry in results_folder.glob("*"))


@pytest.mark.parametrize(
    ("limit", "level"),
    [
        ("_WEIGHTS_TO_RUN", "loaded"),
        ("_OPERATIONS_TO_RUN", "loaded"),
        ("_MEMORY_TO_RUN", "loaded"),
        ("_WEIGHTS_TO_LOAD", "rules"),
        ("_NODES_TO_LOAD", "rules"),
    ],
)
def test_a_model_over_the_budget_is_only_loaded_or_not_at_all(monkeypatch, limit, level):
    monkeypatch.setattr(budget, limit, 0)
    [backing] = observed(dense()).backing
    assert backing.level == level
    assert "--probe" in backing.note
    assert levels(observed(dense(), probe=True)) == ["ran"]


def test_a_loop_that_may_never_end_is_not_run():
    body = "body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c) w = Neg(v) }"
    report = observed(f'g (float[1] x) => (float[1] y) <bool go = {{1}}> {{ y = Loop("", go, x) <{body}> }}')
    assert (levels(report), report.findings) == (["loaded"], ())


@pytest.mark.parametrize(
    ("model", "severity", "words"),
    [
        (NEVER_RUNS, "error", "Mod 'rest' fails in every run"),
        (
            "g (float[3] x) => (float[1] y) <int64[1] at = {7}> { y = Gather(x, at) }",
            "error",
            "Gather 'y' fails in every run",
        ),
        (
            "g (float[2] x, int64[1] at) => (float[1] y) <int64 k = {1000}> { a = Abs(at) b = Mul(a, k) c = Add(b, k) y = Gather(x, c) }",
            "info",
            "on made-up inputs",
        ),
        (
            "g (float[6] x, int64[2] sizes) => (float[?,?] y) <int64 k = {7}> { s = Mul(sizes, k) y = Reshape(x, s) }",
            "info",
            "on made-up inputs",
        ),
        (branching("[rest] p = Mod(x, x)"), "warning", "Mod 'rest' fails when 'flag' is true at If 'choose'"),
        (
            branching(
                "[rest] p = Mod(x, x)", "k = Constant<value_int = 40>() flag = Greater(n, k)", "int64 n"
            ),
            "warning",
            "Mod 'rest' fails when 'flag' is true",
        ),
        (
            "g (float[batch,3] x) => (float[batch,3] y) <int64[1] n = {3}> { [turn] y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, n) }",
            "warning",
            "ReverseSequence 'turn' fails when dim 'batch' of input 'x' is 2 or 3; it runs at 1",
        ),
        (
            "g (float[1,n] x) => (float[1,n] y) <int64[1] k = {3}> { [turn] y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, k) }",
            "info",
            "ReverseSequence 'turn' fails when dim 'n' of input 'x' is 1",
        ),
    ],
    ids=["attribute", "constant", "index", "shape", "flag", "threshold", "batch", "length"],
)
def test_a_failed_run_is_as_grave_as_it_is_independent_of_our_inputs(model, severity, words):
    [finding] = observed(model).findings
    assert (finding.code, finding.severity) == ("RUN001", severity)
    assert words in finding.message


def test_a_failure_on_the_users_own_inputs_is_an_error():
    model = "g (float[2] x, int64[1] at) => (float[1] y) { y = Gather(x, at) }"
    assert observed(model).findings == ()
    assert not observed(model, inputs={"x": np.ones(2), "at": np.array([9])}).ok


def test_inputs_in_the_settings_that_are_for_another_model_are_passed_over():
    np.savez("other.npz", z=np.ones(1))
    Path("onnxlint.toml").write_text('inputs = "other.npz"\n')
    done = onnxlint_cli("check", save(dense()))
    assert (done.code, "made-up inputs" in done.err) == (0, True)
    assert onnxlint_cli("check", "model.onnx", "--inputs", "other.npz").code == 2


def test_a_branch_that_no_input_reaches_is_named():
    condition = "s = ReduceSum<keepdims = 0>(n) flag = IsNaN(s)"
    report = observed(branching("p = Mod(x, x)", condition, "float[2] n"))
    assert report.findings == ()
    assert report.backing[0].note == "no run reached the then_branch of If 'choose'"


@pytest.mark.parametrize(
    ("model", "severities"),
    [
        ("g (float[4] x) => (float[4] y) { y = Log(x) }", []),
        ("g (float[4] x) => (float[4] y) { y = Acosh(x) }", []),
        (branching("p = Sqrt(x)"), []),
        ("g (float[4] x) => (float[4] y) <float k = {-1}> { r = Sqrt(k) y = Add(x, r) }", ["error"]),
        (branching("z = Sub(x, x) [ratio] p = Div(z, z)"), ["warning"]),
    ],
)
def test_nan_counts_only_where_other_numbers_do_not_avoid_it(model, severities):
    assert [finding.severity for finding in observed(model).findings] == severities
    assert onnxlint.probe(parse(model)).ok == (not severities)


@pytest.mark.parametrize("outer", ["then", "else"])
@pytest.mark.parametrize("inner", ["then", "else"])
def test_each_branch_of_an_if_inside_a_branch_is_run(outer, inner):
    def choice(flag, result, side, body):
        other = "else" if side == "then" else "then"
        taken = f"{side}_branch = a () => (float[4] {result}1) {{ {body} }}"
        plain = f"{other}_branch = b () => (float[4] {result}2) {{ {result}2 = Neg(x) }}"
        return f"{result} = If({flag}) <{taken}, {plain}>"

    node = choice("c", "y", outer, choice("d", "y1", inner, "[rest] y11 = Mod(x, x)"))
    [finding] = observed(f"g (float[4] x, bool c, bool d) => (float[4] y) {{ {node} }}").findings
    assert (finding.severity, finding.node) == ("warning", "rest")


def test_a_rewrite_that_gives_a_wrong_shape_is_one_finding():
    text = (
        "g (float[3,4] x, float[4,5] w) => (float[3,5] y) { v = Transpose<perm = [0,1]>(w) y = Gemm(x, v) }"
    )
    assert alarms(onnxlint.check(parse(text), ort="1.23")) == ["OPT010"]


def test_dropout_in_training_mode_is_no_difference():
    model = "g (float[64] x) => (float[64] y) <float r = {0.5}, bool t = {1}> { y = Dropout(x, r, t) }"
    assert observed(model).findings == ()


def test_a_failure_on_the_cpu_counts_for_another_provider_only_if_that_meets_it():
    # CoreML leaves Mod to the CPU. Of TensorRT that is not known, but the basic optimizers run for it too.
    assert alarms(observed(NEVER_RUNS, ep="coreml")) == ["RUN001"]
    report = observed(NEVER_RUNS, ep="tensorrt")
    assert report.findings == ()
    assert "need not happen on TensorRT" in report.backing[0].note
    assert alarms(observed(FUSED_WRONGLY, ep="tensorrt")) == ["RUN002"]
    cuda_only = "g (bfloat16[4] x) => (bfloat16[4] y) { y = Relu(x) }"
    assert alarms(observed(cuda_only)) == ["RUN001"]
    assert observed(cuda_only, ep="cuda").findings == ()


def test_a_model_with_custom_ops_is_not_blamed_for_the_missing_library():
    model = parse("g (float[4] x) => (float[4] y) { y = my.Own(x) }", domains=["my"])
    report = onnxlint.check(model, ignore="KRN002")
    assert (report.findings, levels(report)) == ((), ["rules"])


def test_what_the_user_ignores_does_not_come_back_as_an_error_of_the_session():
    mixed = parse("g (float[4] x, double[4] z) => (float[4] y) { y = Add(x, z) }")
    report = onnxlint.check(mixed, ignore="TYP001")
    assert report.findings == ()
    assert "stops at an error that the settings ignore" in report.backing[0].note
    assert onnxlint.check(parse(FUSED_WRONGLY), ignore="OPT").findings == ()
    assert alarms(onnxlint.check(mixed, ignore="OPT,TYP005", select="RUN")) == ["RUN001"]


def quantized_twice(first_scale, after="y = Mul(d, k)"):
    constants = f"float s = {{{first_scale}}}, uint8 z = {{128}}, float t = {{0.04}}, uint8 u = {{100}}, float k = {{9}}"
    pairs = "a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) c = QuantizeLinear(b, t, u) d = DequantizeLinear(c, t, u)"
    return f"g (float[64] x, float m) => (float[64] y) <{constants}, float lo = {{-2}}> {{ {pairs} {after} }}"


@pytest.mark.parametrize("first_scale", [0.005, 0.05, 0.5])
def test_rounding_once_for_two_quantized_pairs_is_no_fault(first_scale):
    assert alarms(observed(quantized_twice(first_scale))) == []


def test_merged_pairs_do_not_excuse_a_fault_after_them():
    model = quantized_twice(0.05, "e = Sin(d) r = Relu(m) [limit] f = Clip(e, lo, r) y = Neg(f)")
    [finding] = observed(model).findings
    assert (finding.code, finding.node) == ("RUN002", "limit")


def test_a_predicted_error_that_the_session_shows_is_one_observed_finding():
    model = parse("g (float[4] x, double[4] z) => (float[4] y) { [sum] y = Add(x, z) }")
    [finding] = onnxlint.check(model).findings
    assert (finding.code, finding.evidence) == ("TYP001", "observed")


def test_no_optimizer_is_blamed_for_a_failure_that_does_not_repeat(runtimes):
    class FailsOnce(Experiment):
        """A race cannot be made to show on demand, so the first session alone is given a crash."""

        has_failed = False

        def observe_again(self, target):
            if self.has_failed:
                return super().observe_again(target)
            self.has_failed = True
            return Observation("crash", SessionResult("crash", "run", "SIGSEGV"))

    target = Target("cpu", runtimes.installed)
    diagnosis = diagnose(FailsOnce(runtimes, Facts(Model(dense())), [target], None), target)
    assert (diagnosis.is_repeatable, diagnosis.optimizers, diagnosis.code) == (False, (), None)


def wide_minimum(then=""):
    """1.22 to 1.28 compare int64 by their low words here; 1.18 and 1.32 are right."""
    body = f"a = Mul(x, k) [least] m = Min(a, z) {then or 'y = Identity(m)'}"
    constants = "int64 k = {1073741824}, int64[8] z = {0,0,0,0,0,0,0,0}, int64[1] at = {0}"
    return parse(f"g (int64[8] x) => (int64[8] y) <{constants}> {{ {body} }}", domains=["com.microsoft"])


def verdicts(report):
    return {str(cell.target.release)[:4]: cell.verdict for cell in report.cells}


def test_probe_does_not_take_the_newest_release_for_the_truth():
    report = onnxlint.probe(wide_minimum(), ort="1.18,1.23", opt_level="disable")
    assert verdicts(report) == {"1.18": "ok", "1.23": "differs"}
    assert "reference evaluator agrees with 1.18" in report.vote


def test_without_the_reference_probe_says_that_two_releases_disagree():
    model = wide_minimum("f = Cast<to = 1>(m) g = com.microsoft.QuickGelu(f) y = Cast<to = 7>(g)")
    report = onnxlint.probe(model, ort="1.18,1.23", opt_level="disable")
    assert (report.ok, report.diagnoses) == (False, ())
    assert "nothing settles" in report.disagreement
    mended = onnxlint.probe(model, ort="1.18,1.23,1.32", opt_level="disable")
    assert verdicts(mended) == {"1.18": "ok", "1.23": "differs", "1.32": "ok"}


def test_probe_takes_several_files_and_folders():
    save(dense(), "models/good.onnx")
    save(NEVER_RUNS, "models/bad.onnx")
    Path("junk.onnx").write_text("no model")
    done = onnxlint_cli("probe", "models", "junk.onnx", "--format", "json")
    assert done.code == 2
    assert [len(file.get("diagnoses", "-")) for file in done.files] == [1, 0, 1]


@pytest.mark.parametrize(
    "function",
    [
        "/onnxruntime_src/core/a.cc:235 onnxruntime::A::B::B(const std::string&)::<lambda()>",
        "/src/a.cc:133 onnxruntime::common::Status onnxruntime::A<T>::operator()(int64_t, float) [with T = float; int64_t = long int]",
        "/src/a.h:31 virtual onnxruntime::common::Status onnxruntime::A::Compute(onnxruntime::OpKernelContext*) const",
        "/src/a.cc:9 static void onnxruntime::A<T, U>::Run(std::function<void(int)>) [T = float, U = int]",
        "/src/a.cc:29 const onnxruntime::NodeArg* onnxruntime::{anonymous}::Find(int)",
        r"D:\a\core\a.cc:43 onnxruntime::Initializer::Initializer",
        "col2im.cc:89 Compute",
    ],
)
def test_the_detail_has_no_path_or_signature(function):
    assert tidy(f"[ONNXRuntimeError] : 1 : FAIL : Status Message: {function} Rank (5) is wrong.\n") == (
        "Status Message: Rank (5) is wrong."
    )
