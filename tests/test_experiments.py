"""probe, reduce and doctor, on real sessions."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import optimizer_cases
import pytest
from support import ROOT, dense, onnxlint_cli, ops, parse, run, save

import onnxlint

CASES = {
    name: (proto, feeds)
    for family in optimizer_cases.FAMILIES
    if family.__name__ != "casts"
    for name, proto, feeds in family()
}
WRONG = "g (float[6] x, float m) => (float[6] y) <float lo = {-2}> { a = Sin(x) r = Relu(m) [limit] c = Clip(a, lo, r) y = Neg(c) }"


def long_model(fault, constants=""):
    """Sixty harmless nodes with weights on either side of a fault that turns `t30` into `u`."""
    steps = [
        f"t{n + 1} = {'Tanh' if n % 2 else 'MatMul'}({'u' if n == 30 else f't{n}'}{'' if n % 2 else ', w'})"
        for n in range(60)
    ]
    model = parse(
        f"g (float[2,64] t0) => (float[2,64] t60) {constants} {{ {' '.join([*steps[:30], fault, *steps[30:]])} }}"
    )
    model.graph.initializer.extend(dense().graph.initializer)
    return model


@pytest.mark.parametrize(
    ("name", "release", "verdict", "optimizer"),
    [
        ("relu_clip double", "1.32", "load", "FuseReluClip"),
        ("noop Add(v, e) 1e-100", "1.32", "differs", "NoopElimination"),
        ("clip_range x, n0, f4", "1.32", "crash", "ClipQuantRewrite"),
        ("div_mul Identity v, d 0 x", "1.32", "load", "DivMulFusion"),
        ("skip_norm float [1,1,4] [4]", "1.23", "run", "SkipLayerNormFusion"),
        ("pad Max, pads = [0,0,0,0] 14", "1.18", "differs", "Pad_Fusion"),
        (
            "bias_scale Conv 2.0 to uint8 y: y = QuantizeLinear(c, sx, zx)",
            "1.23",
            "differs",
            "QDQSelectorActionTransformer",
        ),
    ],
)
@pytest.mark.slow
def test_with_the_rules_off_a_probe_names_the_optimizer(name, release, verdict, optimizer):
    [diagnosis] = onnxlint.probe(CASES[name][0], ort=release).diagnoses
    assert (diagnosis.verdict, diagnosis.optimizers) == (verdict, (optimizer,))
    [finding] = onnxlint.check(CASES[name][0], probe=True, ort=release, select="RUN").findings
    assert (finding.severity, finding.evidence) == ("error", "observed")
    assert f'disabled_optimizers=["{optimizer}"]' in finding.advice
    assert onnxlint.check(CASES[name][0], probe=True, ort=release, disabled_optimizers=[optimizer]).ok


def test_the_matrix_has_every_release_and_level_and_the_first_wrong_node():
    done = onnxlint_cli("probe", save(WRONG), "--ort", "1.18,1.32", "--format", "json")
    [report] = done.files
    assert done.code == 1
    assert [cell["verdict"] for cell in report["cells"]] == ["ok", "differs", "differs", "differs"] * 2
    assert {(d["node"], d["highest_level"]) for d in report["diagnoses"]} == {("limit", "disable")}
    assert "Clip 'limit' is the first to give wrong values" in onnxlint_cli("probe", "model.onnx").out


def test_merged_casts_show_although_no_level_avoids_them():
    model = parse("g (float[64] x) => (bool[64] y) { a = Cast<to = 6>(x) y = Cast<to = 9>(a) }")
    report = onnxlint.probe(model, ort="1.23")
    assert {cell.verdict for cell in report.cells} == {"differs"}
    assert onnxlint.probe(model, ort="1.32").ok


def test_rounding_that_later_nodes_amplify_is_no_failure():
    body = "p = MatMul(x, w) s = Div(p, k) b = Mul(s, big) y = Sin(b)"
    model = parse(f"g (float[8,64] x) => (float[8,64] y) <float k = {{3}}, float big = {{1e5}}> {{ {body} }}")
    model.graph.initializer.extend(dense().graph.initializer)
    report = onnxlint.probe(model)
    assert report.ok
    assert report.cells[-1].largest_difference > 1e-3


def test_the_saved_graph_is_the_optimized_one_and_runs_from_another_folder():
    model = dense()
    model.graph.node.append(onnx.helper.make_node("Identity", ["y"], ["z"]))
    model.graph.output[0].name = "z"
    path = save(model, save_as_external_data=True, location="weights.bin")
    assert onnxlint_cli("probe", path, "--save-optimized", "out/ran.onnx").code == 0
    assert ops(onnx.load("out/ran.onnx")) == ["MatMul"]
    x = np.ones((1, 64), np.float32)
    np.testing.assert_array_equal(run("out/ran.onnx", x=x), run(path, x=x))
    assert onnxlint_cli("check", path, "--save-optimized", path).code == 2


@pytest.mark.parametrize(
    ("fault", "constants", "left", "symptom"),
    [
        (
            "m = ReduceMax<keepdims = 0>(t30) r = Relu(m) u = Clip(t30, lo, r)",
            "<float lo = {-2}>",
            ["Relu", "Clip"],
            "Mismatched elements",
        ),
        ("u = Add(t30, odd)", "<double odd = {1}>", ["Add"], "bound to different types"),
        ("[bad] u = Mod(t30, t30)", "", ["Mod"], "fmod"),
        (
            "s = ReduceSum<keepdims = 0>(t30) c = Equal(s, s) u = If(c) <then_branch = a () => (float[2,64] p) { q = Neg(t30) [bad] p = Mod(q, q) }, else_branch = b () => (float[2,64] e) { e = Neg(t30) }>",
            "",
            ["Mod"],
            "fmod",
        ),
    ],
    ids=["wrong values", "load", "run", "in a branch"],
)
def test_reduce_leaves_the_fault_and_a_script_that_shows_it(fault, constants, left, symptom):
    report = onnxlint.reduce(long_model(fault, constants), "bug/it's small.onnx")
    assert ops(onnx.load(report.output)) == left
    shown = subprocess.run([sys.executable, report.script], capture_output=True, text=True, check=False)
    assert shown.returncode
    assert symptom in shown.stderr


def test_reduce_can_replace_the_weights():
    model = parse(
        "g (float[64,64] x) => (float[64,64] y) { t = Transpose<perm = [0, 1]>(x) g = Gemm(t, w) y = Relu(g) }"
    )
    model.graph.initializer.extend(dense().graph.initializer)
    report = onnxlint.reduce(model, "small.onnx", random_weights=True, ort="1.23")
    [weight] = onnx.load("small.onnx").graph.initializer
    assert (report.randomized, report.nodes_after) == (("w",), 2)
    assert weight.raw_data != model.graph.initializer[0].raw_data


def test_reduce_refuses_a_model_that_works():
    done = onnxlint_cli("reduce", save(dense()), "-o", "small.onnx")
    assert (done.code, Path("small.onnx").exists()) == (2, False)
    assert "does not fail" in done.err


def statuses(report):
    return {item.subject: item.status for item in report.examinations}


def test_doctor_passes_a_sound_environment_and_fails_a_missing_provider():
    [report] = onnxlint.doctor(["json"])
    assert report.ok
    assert statuses(report)["CPUExecutionProvider"] == "ok"
    assert statuses(onnxlint.doctor(ep="cuda")[0])["CUDAExecutionProvider"] == "failed"
    assert "cannot import 'absent'" in onnxlint_cli("doctor", "--import", "absent").out


def test_doctor_finds_builds_that_shadow_each_other(monkeypatch):
    folder = Path("site/onnxruntime_gpu-1.20.0.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.20.0\n")
    (folder / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    monkeypatch.setenv("PYTHONPATH", str(folder.parent.absolute()))
    assert statuses(onnxlint.doctor()[0])["packages"] == "failed"


def test_doctor_says_why_onnxruntime_does_not_import():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    done = onnxlint_cli("doctor", "--python", "bare")
    assert done.code == 1
    assert "No module named 'onnxruntime'" in done.out


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
@pytest.mark.parametrize("release", ["1.18", "1.32"])
@pytest.mark.slow
def test_doctor_exposes_a_library_with_a_static_libstdcxx(release):
    for name, flags in (("tainted", ["-static-libstdc++"]), ("clean", [])):
        source = ROOT / "tests" / "data" / "streams.cpp"
        subprocess.run(["g++", "-shared", "-fPIC", *flags, source, "-o", f"lib{name}.so"], check=True)
        Path(f"{name}.py").write_text(f"import ctypes\nctypes.CDLL('./lib{name}.so').format_number(7)\n")
    assert onnxlint.doctor(["clean"], ort=release)[0].ok
    found = onnxlint.doctor(["json", "tainted"], ort=release)[0].examinations[-1]
    assert (found.subject, found.status) == ("self-test", "failed")
    assert "once 'tainted' is imported" in found.detail
    assert "RTLD_GLOBAL" in found.advice


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_progress_shows_on_a_terminal_only():
    import pty

    command = [Path(sysconfig.get_path("scripts"), "onnxlint"), "probe", save(WRONG)]
    assert not subprocess.run(command, capture_output=True, check=False).stderr
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        shown = b""
        while b"bisecting" not in shown:
            shown += os.read(ours, 4096)
    assert b"running a session" in shown
