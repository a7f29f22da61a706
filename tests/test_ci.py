"""Budgets, baselines, the settings' schema and the formats for CI."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import sarif_om
from support import ROOT, onnxlint_cli, save

from onnxlint.store.baseline import FORMAT_VERSION

SPLIT = ROOT / "rules/EP007/fail_two_partitions.onnxtxt"
MIXED = "g (int32[4] a, int64[4] b) => (int64[4] y) { [smaller] y = Min(b, a) }"
SCRIPT = "import onnxruntime\nonnxruntime.InferenceSession('m', providers=['CudaExecutionProvider'])\n"
BASELINE = ["--baseline", "accepted.json"]


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("max-partitions = 1", 1),
        ("max-partitions = 2", 0),
        ("min-compute-share = 0.99", 1),
        ("min-compute-share = 0.5", 0),
        ('max-partitions = 1\n[[overrides]]\nmodels = ["fail_*"]\nmax-partitions = 2', 0),
        ("min-compute-share = 90", 2),
    ],
)
def test_budgets(settings, code):
    Path("onnxlint.toml").write_text(settings)
    done = onnxlint_cli("check", SPLIT, "--ep", "coreml")
    assert (done.code, "EP007" in done.out) == (code, code == 1)


def test_a_budget_that_cannot_be_checked_says_so():
    Path("onnxlint.toml").write_text("max-partitions = 1")
    assert "budget was not checked" in onnxlint_cli("check", SPLIT, "--ep", "tensorrt").out


def test_the_schema_is_current_and_knows_the_documented_settings():
    schema = json.loads((ROOT / "onnxlint.schema.json").read_text(encoding="utf-8"))
    assert schema == json.loads(onnxlint_cli("schema").out), "run: onnxlint schema > onnxlint.schema.json"
    example = (ROOT / "docs/settings.md").read_text(encoding="utf-8").split("```toml")[1].split("```")[0]
    jsonschema.validate(tomllib.loads(example), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"max-partition": 1}, schema)


def test_a_baseline_survives_a_new_export_and_fails_on_new_findings():
    save(MIXED)
    assert onnxlint_cli("check", "model.onnx", *BASELINE, "--update-baseline").code == 0
    save("g (int32[8] p, int64[8] q) => (int64[8] z) { n = Neg(q) [node_17] z = Min(n, p) }")
    done = onnxlint_cli("check", "model.onnx", *BASELINE)
    assert (done.code, "baseline" in done.out) == (0, True)
    for second in ("Min(m, a)", "Max(m, a)"):
        save(f"g (int32[4] a, int64[4] b) => (int64[4] y) {{ m = Min(b, a) y = {second} }}")
        assert onnxlint_cli("check", "model.onnx", *BASELINE).code == 1


def test_a_baseline_is_for_one_file_and_provider_from_any_folder(monkeypatch):
    save(MIXED, "models/a.onnx"), save(MIXED, "models/b.onnx")
    Path("onnxlint.toml").write_text('baseline = "accepted.json"')
    onnxlint_cli("check", "models/a.onnx", "--update-baseline")
    monkeypatch.chdir("models")
    assert [onnxlint_cli("check", name).code for name in ("a.onnx", "b.onnx")] == [0, 1]
    assert onnxlint_cli("check", "a.onnx", "--ep", "qnn").code == 1
    onnxlint_cli("check", "b.onnx", "--update-baseline")
    assert onnxlint_cli("check", ".").code == 0


def test_a_baseline_of_format_1_still_opens():
    save(MIXED), Path("app.py").write_text(SCRIPT)
    shutil.copy(ROOT / "tests/data/baseline_v1.json", "accepted.json")
    assert [onnxlint_cli("check", ".", *flags).code for flags in ([], BASELINE)] == [1, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "not a baseline"),
        ("[]", "not a baseline"),
        (f'{{"format_version": {FORMAT_VERSION + 1}}}', "newer"),
    ],
)
def test_a_bad_baseline_is_named_and_not_overwritten(content, cause):
    Path("accepted.json").write_text(content)
    done = onnxlint_cli("check", save(MIXED), *BASELINE, "--update-baseline")
    assert (done.code, cause in done.err, Path("accepted.json").read_text()) == (2, True, content)


@pytest.fixture
def project(monkeypatch):
    Path(".git").mkdir()
    save(MIXED, "my models/a,b.onnx")
    Path("my models/app.py").write_text(SCRIPT)
    Path("my models/empty.onnx").touch()
    monkeypatch.chdir("my models")


SARIF_CLASSES = {
    "runs": "Run", "driver": "ToolComponent", "rules": "ReportingDescriptor", "help": "MultiformatMessageString",
    "shortDescription": "MultiformatMessageString", "defaultConfiguration": "ReportingConfiguration",
    "toolExecutionNotifications": "Notification",
}  # fmt: skip


def build_sarif(item, kind):
    """With the classes that are generated from the schema, which refuse unknown and missing properties."""
    if isinstance(item, list):
        return [build_sarif(each, kind) for each in item]
    if not isinstance(item, dict) or kind == "partialFingerprints":
        return item
    made = getattr(sarif_om, SARIF_CLASSES.get(kind, kind[0].upper() + kind[1:].removesuffix("s")))
    names = {field.metadata["schema_property_name"]: field.name for field in made.__attrs_attrs__}
    return made(**{names[key]: build_sarif(value, key) for key, value in item.items()})


def test_sarif(project):
    done = onnxlint_cli("check", ".", "--format", "sarif")
    log = json.loads(done.out)
    assert build_sarif(log, "SarifLog").version == "2.1.0"
    [run] = log["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places] == [
        ("my%20models/a%2Cb.onnx", 1),
        ("my%20models/app.py", 2),
    ]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == {r["ruleId"] for r in run["results"]}
    assert (done.code, run["invocations"][0]["executionSuccessful"]) == (2, False)
    save(MIXED.replace("smaller", "renamed"), "a,b.onnx")
    again = json.loads(onnxlint_cli("check", "a,b.onnx", "--format", "sarif").out)["runs"][0]["results"][0]
    assert again["partialFingerprints"] == run["results"][0]["partialFingerprints"]


def test_github_annotations(project):
    heads = [
        line.split("::")[1] for line in onnxlint_cli("check", ".", "--format", "github").out.splitlines()
    ]
    assert heads[0] == "error file=my models/a%2Cb.onnx,title=TYP001 mixed-dtype"
    assert "file=my models/app.py,line=2,col=" in heads[1]
    assert heads[2] == "error file=my models/empty.onnx,title=onnxlint"


def test_markdown(project):
    text = onnxlint_cli("check", ".", "--format", "markdown").out
    assert (
        "### `a,b.onnx`" in text and "- **error TYP001**" in text and "**not checked** `empty.onnx`" in text
    )


def test_no_color_wins(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in onnxlint_cli("check", save(MIXED)).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in onnxlint_cli("check", "model.onnx").out


@pytest.mark.parametrize(
    ("typed", "wanted"), [("par", "partitions"), ("check --base", "--baseline"), ("check --ep cor", "coreml")]
)
def test_shell_completion(typed, wanted):
    asked = {
        "_ONNXLINT_COMPLETE": "complete_bash",
        "COMP_WORDS": f"onnxlint {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert subprocess.check_output(
        [sys.executable, "-m", "onnxlint"], env=os.environ | asked, text=True
    ).split() == [wanted]


@pytest.mark.parametrize(
    ("changed", "code"),
    [("onnxlint.toml", 1), ("accepted.json", 1), ("pyproject.toml", 0), ("labels.json", 0)],
)
def test_changed_settings_or_baseline_stand_for_every_file(changed, code):
    save("g (int32[4] a, int64[4] b) => (int64[4] y) { y = Min(b, a) }", "models/mixed.onnx")
    Path("onnxlint.toml").write_text('baseline = "accepted.json"')
    Path("accepted.json").write_text('{"format_version": 1, "files": {}}')
    Path("pyproject.toml").touch()
    Path("labels.json").write_text("[]")
    done = onnxlint_cli("check", "--changed", "--static", changed)
    assert (done.code, "TYP001" in done.out) == (code, code == 1)
