"""Every example in rules/ and fixers/ does what its name says."""

from pathlib import Path

import onnx
import pytest
from generate_catalogue import after_of, flags_of, pages
from support import ROOT, onnxlint_cli, parse

from onnxlint.known_providers import all_providers
from onnxlint.model.listing import diff
from onnxlint.model.model import Model
from onnxlint.registry import all_fixers, all_rules

LIVE = [provider.key for provider in all_providers() if provider.package]


def examples(pattern):
    """Those for another release or build are slow, since it must be installed."""
    params = []
    for path in sorted(ROOT.glob(pattern)):
        marks = [pytest.mark.slow] if {"--ort", *LIVE}.intersection(flags_of(path)) else []
        params.append(pytest.param(path, id=f"{path.parent.name}/{path.name}", marks=marks))
    return pytest.mark.parametrize("example", params)


def check(path, flags):
    flags = [Path(path).parent / flag if flag.endswith(".toml") else flag for flag in flags]
    done = onnxlint_cli("check", path, *flags, "--format", "json")
    assert done.code != 2, done.err
    return done.findings


def test_every_rule_and_fixer_has_examples():
    assert {path.parent.name for path in ROOT.glob("rules/*/fail_*")} == {rule.code for rule in all_rules()}
    assert {path.parent.name for path in ROOT.glob("rules/*/pass_*")} == {rule.code for rule in all_rules()}
    assert {path.parent.name for path in ROOT.glob("fixers/*/*.before.*")} == {f.name for f in all_fixers()}


def test_pages_are_current():
    stale = [str(path) for path, page in pages().items() if path.read_text(encoding="utf-8") != page]
    assert not stale, "run scripts/generate_catalogue.py"


@examples("rules/*/fail_*")
def test_failing_example_is_reported_and_its_fix_cures_it(example):
    code, flags = example.parent.name, flags_of(example)
    found = [finding for finding in check(example, flags) if finding["code"] == code]
    assert found
    if all(finding["fix"] and not finding["fix"]["flags"] for finding in found):
        unsafe = ["--unsafe-fixes"] * any(finding["fix"]["safety"] == "unsafe" for finding in found)
        offline = ["--offline"] * any(ep in flags for ep in LIVE)  # test_live_providers.py installs them
        done = onnxlint_cli("fix", example, "-o", "out.onnx", *flags, *offline, *unsafe, "--format", "json")
        assert done.code == 0, done.out + done.err
        assert done.files[0]["verified"]
        assert code not in [finding["code"] for finding in check("out.onnx", flags) if finding["fix"]]


@examples("rules/*/pass_*")
def test_passing_example_is_not_reported(example):
    found = check(example, flags_of(example))
    is_note_rule = next(rule for rule in all_rules() if rule.code == example.parent.name).severity == "info"
    assert not [
        f for f in found if f["code"] == example.parent.name and (is_note_rule or f["severity"] != "info")
    ]
    assert not [finding for finding in found if finding["severity"] == "error"]


@examples("fixers/*/*.before.onnxtxt")
def test_fixer_gives_the_recorded_result_and_then_rests(example):
    flags = [*flags_of(example), "--format", "json"]
    [report] = onnxlint_cli("fix", example, "-o", "out.onnx", *flags).files
    assert report["verified"]
    assert example.parent.name in [change["fixer"] for change in report["changes"]]
    recorded = parse(after_of(example).read_text(encoding="utf-8"))
    reprinted = parse(onnx.printer.to_text(onnx.load("out.onnx")))
    assert diff(Model(recorded), Model(reprinted), ("recorded", "now")) == ""
    [again] = onnxlint_cli("fix", "out.onnx", *[flag for flag in flags if flag != "--simplify"]).files
    assert (again["changes"], again["failure"]) == ([], None)
