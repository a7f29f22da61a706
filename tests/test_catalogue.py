"""Every example in rules/ and fixers/ does what its name says."""

import re
from pathlib import Path
from unittest import mock

import onnx
import pytest
from generate_catalogue import NO_FIX, after_of, flags_of, is_repaired, pages
from support import ROOT, onnxlint_cli, parse

from onnxlint.known_providers import all_providers
from onnxlint.model.listing import diff
from onnxlint.model.model import Model
from onnxlint.registry import all_fixers, all_rules

LIVE = [provider.key for provider in all_providers() if provider.package or not provider.is_in_python]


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


def rule_of(example):
    return next(rule for rule in all_rules() if rule.code == example.parent.name)


@examples("rules/*/fail_*")
def test_failing_example_is_reported_and_its_fix_cures_it(example):
    rule, flags = rule_of(example), flags_of(example)
    found = [finding for finding in check(example, flags) if finding["code"] == rule.code]
    assert found
    fixes = [finding["fix"] for finding in found if finding["fix"]]
    assert bool(fixes) is is_repaired(rule, example), f"an example without a repair says {NO_FIX!r}"
    if not fixes:
        return
    extra = [re.sub("=N$", "=2", flag) for flag in fixes[0]["flags"]]
    if any(fix["safety"] == "unsafe" for fix in fixes):
        extra.append("--unsafe-fixes")
    if any(ep in flags for ep in LIVE):
        extra += ["--offline", "--browser", "none"]  # test_live_providers.py and test_live_web.py run them
    done = onnxlint_cli("fix", example, "-o", "out.onnx", *flags, *extra, "--format", "json")
    assert done.code == 0, done.out + done.err
    assert done.files[0]["verified"]
    assert rule.code not in [finding["code"] for finding in check("out.onnx", flags) if finding["fix"]]


@examples("rules/*/pass_*")
def test_passing_example_is_looked_at_and_not_reported(example, monkeypatch):
    rule = rule_of(example)
    if rule.code == "TVM003":
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/data/tvm_with_hooks"))
    method = "check_script" if example.suffix == ".py" else "check"
    spy = mock.Mock(wraps=getattr(rule, method))
    monkeypatch.setitem(vars(rule), method, spy)
    found = check(example, flags_of(example))
    assert spy.called
    own = [finding["severity"] for finding in found if finding["code"] == rule.code]
    assert set(own) <= {"info"} - {rule.severity}  # a note about other releases may remain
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
