"""Several providers in one run, and those that have no static model."""

from support import ROOT, onnxlint_cli, parse, save

import onnxlint

CONV_4D = ROOT / "rules/OVN001/fail_conv4d.onnxtxt"


def test_a_finding_lists_the_targets_that_it_affects_and_the_summary_has_a_row_for_each():
    flags = ["--ep", "cuda", "--ep", "qnn", "--ep", "webgpu"]
    by_code = {
        f["code"]: [t["ep"] for t in f["targets"]]
        for f in onnxlint_cli("check", CONV_4D, *flags, "--format", "json").findings
    }
    assert by_code["WEB001"] == ["webgpu"]
    rows = [line.split() for line in onnxlint_cli("check", CONV_4D, *flags).out.splitlines()[-4:-1]]
    assert [(row[0], row[4]) for row in rows] == [("CUDA,", "0"), ("QNN,", "0"), ("WebGPU,", "1")]


def test_a_provider_without_a_model_is_never_passed_as_clean():
    [finding] = onnxlint.check(CONV_4D, ep="tensorrt").findings
    assert "was not checked" in finding.message
    assert "--probe" in finding.advice
    assert onnxlint_cli("partitions", CONV_4D, "--ep", "tensorrt").code == 2


def test_a_rewrite_for_one_provider_may_not_make_another_worse():
    """For CoreML the Max becomes a MaxPool, which CUDA 1.23 lacks at this opset."""
    model = parse(
        "g (float[1,2,4,4] x) => (float[] y) { a = Tanh(x) r = Max(a, x) y = Tanh(r) }", opset=22, ir=10
    )
    assert onnxlint.fix(model, ep="coreml", ort="1.23").changes
    both = onnxlint.fix(save(model), ep=["coreml", "cuda"], ort="1.23")
    assert not both.changes
    assert "worse for CUDA" in both.notes[0]


def test_another_opset_removes_a_fall_back():
    report = onnxlint.fix(ROOT / "rules/EP004/fail_no_kernel_at_opset.onnxtxt", ep="cuda", ort="1.18")
    [plan] = report.plans
    assert [change.fixer for change in report.changes] == ["convert-opset"]
    assert (plan.before.fallbacks, plan.after.fallbacks, report.verified) == (1, 0, True)
