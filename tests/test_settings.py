from pathlib import Path

import pytest
from support import DETECTOR, codes, dense, onnxlint_cli, save

import onnxlint

MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { [smaller] y = Min(b, a) }"


def settings(text, name="onnxlint.toml"):
    Path(name).write_text(text, encoding="utf-8")


def test_targets_come_from_pyproject_in_a_folder_above(monkeypatch):
    settings('[[tool.onnxlint.targets]]\nep = "coreml"\nort = "1.18"', "pyproject.toml")
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    assert "CML002" in codes(onnxlint.check(DETECTOR))
    assert "CML002" not in codes(onnxlint.check(DETECTOR, ort="1.29"))
    assert codes(onnxlint.check(DETECTOR, config=False)) == []


def test_overrides_apply_to_their_models_only():
    settings('[[overrides]]\nmodels = ["legacy/*.onnx"]\nseverity = { mixed-dtype = "info" }')
    assert onnxlint.check(save(MIXED, "legacy/a.onnx")).ok
    assert not onnxlint.check(save(MIXED, "new/a.onnx")).ok


def test_ignoring_by_node_and_excluding_files():
    settings('exclude = ["vendor"]\n[[ignore-nodes]]\nnodes = ["small*"]\nrules = ["TYP"]')
    save(MIXED, "a.onnx"), save(MIXED.replace("smaller", "other"), "b.onnx"), save(MIXED, "vendor/c.onnx")
    done = onnxlint_cli("check", ".", "--format", "json")
    assert {file["path"]: len(file["findings"]) for file in done.files} == {"a.onnx": 0, "b.onnx": 1}


def test_the_narrower_selector_wins_and_flags_beat_the_file():
    path = save(MIXED)
    assert codes(onnxlint.check(path, select="TYP001", ignore="TYP")) == ["TYP001"]
    settings('ignore = ["TYP001"]')
    assert codes(onnxlint.check(path)) == []
    assert codes(onnxlint.check(path, select="TYP")) == ["TYP001"]


def test_top_level_dims_serve_the_models_that_have_them():
    settings("[dims]\nbatch = 2")
    assert onnxlint.fix(dense()).changes
    assert not onnxlint.fix(dense(batch="rows")).changes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('selct = ["TYP"]', "unknown key 'selct'; did you mean 'select'?"),
        (
            '[[targets]]\nopt_level = "basic"',
            "targets[0]: unknown key 'opt_level'; did you mean 'opt-level'?",
        ),
        ("[[targets]]\nort = 1.20", "in quotes"),
        ('[[targets]]\nep = "corml"', "did you mean 'coreml'?"),
        ('[[targets]]\nep = "coreml"\noptions = { ModelFormat = "mlp" }', "NeuralNetwork or MLProgram"),
        ('ignore = ["TPY001"]', "did you mean 'TYP001'?"),
        ("[dims]\nbatch = -1", "dims.batch: input should be greater than or equal to 0"),
        ("select = [", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(text, message):
    settings(text)
    done = onnxlint_cli("check", save(dense()))
    assert done.code == 2 and "onnxlint.toml" in done.err and message in done.err


def test_settings_with_a_bom_and_crlf():
    Path("onnxlint.toml").write_bytes(b'\xef\xbb\xbfignore = ["TYP"]\r\nfail-on = "info"\r\n')
    assert onnxlint.check(save(MIXED)).fail_on == "info"
