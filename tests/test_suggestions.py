"""A suggested command works when it is pasted into a shell."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import DETECTOR, onnxlint_cli, parse, save

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs a POSIX shell")
MIXED = "g (int32[n] a, int64[n] b) => (int64[n] y) { [smaller] y = Min(b, a) }"
NAMES = ["batch size; echo hi", 'it\'s "b" $HOME `x` !', "-a=b[0]*", "two\nlines\\ '\x1b", "größe"]


def words(command):
    """As the shell splits them."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], encoding="utf-8")
    return printed.split("\0")[:-1]


def suggested(done):
    [line] = [line for line in done.out.splitlines() if line.startswith("  fix ")]
    program, *arguments = words(line.removeprefix("  fix "))
    assert program == "onnxlint"
    return arguments


def with_dim(model, name):
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = name
    return model


@pytest.mark.parametrize("name", [NAMES[2] + NAMES[1], "".join(NAMES)], ids=["printable", "control"])
def test_odd_names_of_files_dims_and_inputs(name):
    model = with_dim(parse(MIXED), name)
    model.graph.input[0].name = model.graph.node[0].input[1] = f"{name} input"
    path = save(model, f"{name}.onnx")
    flags = ["--dim", f"{name}=2", "--shape", f"{name} input=2"]
    assert onnxlint_cli(*suggested(onnxlint_cli("check", f"./{path}", *flags))).code == 0
    assert Path(f"{name}.fixed.onnx").exists()


def test_advice_quotes_a_dim():
    path = save(with_dim(parse(DETECTOR.read_text()), NAMES[1]))
    findings = onnxlint_cli("check", path, "--ep", "coreml", "--ort", "1.18", "--format", "json").findings
    [advice] = [finding["advice"] for finding in findings if finding["code"] == "CML002"]
    assert words(advice.partition("add ")[2]) == ["--dim", f"{NAMES[1]}=N"]


TWO_FORMATS = """
[[targets]]
ep = "coreml"
options = { ModelFormat = "NeuralNetwork" }
[[targets]]
ep = "coreml"
options = { ModelFormat = "MLProgram" }
"""
ELSEWHERE = '[[targets]]\nep = "cuda"\nort = "1.18"\nopt-level = "basic"'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        (TWO_FORMATS, []),
        ("dims = { of_another_model = 3 }", []),
        ('ignore = ["TYP"]', ["--isolated"]),
        ('ignore = ["TYP"]', ["--select", "TYP001"]),
        (ELSEWHERE, ["--ep", "cpu"]),
        ("", ["--config", "my settings.toml"]),
    ],
)
def test_the_command_does_what_the_finding_says(settings, flags):
    Path("onnxlint.toml").write_text(settings), Path("my settings.toml").write_text("dims = { n = 2 }")
    arguments = suggested(onnxlint_cli("check", save(MIXED), *flags))
    [report] = onnxlint_cli(*arguments, "--format", "json").files
    assert report["verified"] and "TYP001" in [change["code"] for change in report["changes"]]
    assert "cuda" not in [trial["target"]["ep"] for trial in report["trials"]]


def test_what_fix_suggests_keeps_its_sizes_and_output():
    save("g (float[n] a, int64[n] b) => (int64[n] y) { [smaller] y = Min(b, a) }")
    done = onnxlint_cli("fix", "model.onnx", "--dim", "n=2", "-o", "my out.onnx")
    [report] = onnxlint_cli(*suggested(done), "--format", "json").files
    assert (report["output"], report["changes"][0]["fixer"]) == ("my out.onnx", "pin-dims")
