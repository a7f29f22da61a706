import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import DETECTOR, dense, onnxlint_cli, parse, save

MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { [smaller] y = Min(b, a) }"


def test_the_json_contract():
    done = onnxlint_cli("check", save(MIXED), "--format", "json")
    assert done.code == 1 and '"schema_version": 1' in done.out
    expected = {
        "code": "TYP001",
        "name": "mixed-dtype",
        "severity": "error",
        "node": "smaller",
        "tensor": None,
    }
    [finding] = done.findings
    assert finding.items() >= (expected | {"evidence": "observed"}).items()
    assert finding["fix"].items() >= {"safety": "safe", "summary": "cast 'a' from int32 to int64"}.items()


@pytest.mark.parametrize(("flag", "evidence"), [("--static", "predicted"), ("--probe", "observed")])
def test_a_session_turns_a_prediction_into_an_observation(flag, evidence):
    [finding] = onnxlint_cli("check", save(MIXED), flag, "--format", "json").findings
    assert (finding["code"], finding["evidence"]) == ("TYP001", evidence)


def test_one_bad_file_does_not_stop_the_others():
    done = onnxlint_cli("check", "absent.onnx", save(MIXED), "--format", "json")
    assert done.code == 2 and "cannot read" in done.files[0]["error"] and len(done.files[1]["findings"]) == 1


def test_fail_on_sets_the_exit_code():
    command = ["check", DETECTOR, "--ep", "COREML"]
    assert (onnxlint_cli(*command).code, onnxlint_cli(*command, "--fail-on", "warning").code) == (0, 1)


def test_a_range_gives_one_finding_with_the_releases_it_affects():
    [finding] = onnxlint_cli("check", save(MIXED), "--ort", ">=1.18,<1.21", "--format", "json").findings
    assert [target["ort"] for target in finding["targets"]] == ["1.18.1", "1.19.2", "1.20.1"]


def test_the_suggested_command_works_as_printed():
    done = onnxlint_cli(
        "check", save(parse(DETECTOR.read_text()), "my model.onnx"), "--ep", "coreml", "--ort", "1.18"
    )
    command = next(line for line in done.out.splitlines() if line.startswith("  fix"))
    assert onnxlint_cli(*shlex.split(command)[2:]).code == 0 and Path("my model.fixed.onnx").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ep", "cormel"], "did you mean 'coreml'?"),
        (["--ep", "coreml", "--ep-option", "Modelformat=MLProgram"], "did you mean 'ModelFormat'?"),
        (["--ep-option", "ModelFormat=MLProgram"], "name the provider with --ep"),
        (["--ort", "latest"], "is no ONNX Runtime release"),
        (["--dim", "batch"], "as in batch=1"),
        (["--dim", "batch=-1"], "whole number"),
        (["--dim", "bach=1"], "did you mean 'batch'?"),
        (["--shape", "x=1x2x3"], "has 2 dims, not 3"),
        (["--select", "XYZ"], "no rule matches"),
        (["--probe", "--inputs", "absent.npz"], "cannot read the inputs"),
    ],
)
def test_bad_flags_exit_2_with_the_cause(flags, message):
    done = onnxlint_cli("check", save(dense()), *flags)
    assert done.code == 2 and message in done.err and done.out == ""


def test_a_dim_need_only_be_in_one_of_several_models():
    save(dense(), "a.onnx"), save(dense(batch="rows"), "b.onnx")
    assert onnxlint_cli("check", ".", "--dim", "batch=1").code == 0
    assert onnxlint_cli("check", ".", "--dim", "other=1").code == 2


def test_names_from_a_model_cannot_drive_the_terminal():
    model = parse(MIXED)
    model.graph.node[0].name = "\x1b[2J[bold]\nx"
    assert "'\\x1b[2J[bold]\\nx'" in onnxlint_cli("check", save(model)).out


def test_rules_are_listed_and_explained():
    assert "mixed-dtype" in onnxlint_cli("rules").out
    assert "onnxruntime#21227" in onnxlint_cli("rule", "cml002").out
    assert onnxlint_cli("rule", "CML").code == 2


def test_onnx_runtime_never_enters_our_own_process_and_help_needs_no_onnx():
    script = f"""
import sys, onnxlint, onnxlint.cli
assert "onnx" not in sys.modules
assert onnxlint.fix({str(DETECTOR)!r}, ep="coreml", dims={{"batch": 1}}).verified
assert "onnxruntime" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_no_message_is_lost_without_docstrings():
    path = save("g (float[2,4] x) => (float[2,4] y) { a = Tanh(x) b = Sum(a, x) y = Tanh(b) }")
    for arguments in (
        ["fix", path, "--ep", "coreml"],
        ["rules"],
        ["rule", "CML002"],
        ["rule", "pin-dims"],
        ["fix", "--help"],
        ["--help"],
    ):
        done = subprocess.run(
            [sys.executable, "-OO", "-m", "onnxlint", *arguments], capture_output=True, text=True, check=True
        )
        usual = subprocess.run(
            [sys.executable, "-m", "onnxlint", *arguments], capture_output=True, text=True, check=True
        )
        assert done.stdout == usual.stdout
