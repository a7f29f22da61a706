"""The one step that applies repairs, and who is blamed when that fails."""

import ast
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, onnxlint_cli, parse, save

import onnxlint
from onnxlint import registry
from onnxlint.errors import ModelError
from onnxlint.fixers import BuiltInFixer, Fixer, Repair, insert_casts
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.builtin import FIXERS
from onnxlint.model.model import Model
from onnxlint.rules import Problem, Rule

TANH = "g (float[2] x) => (float[2] y) { y = Tanh(x) }"
MIXED = "g (float[2] x, float16[2] h) => (float[2] y) { y = Add(x, h) }"


def raising(error):
    def apply(editor):
        raise error

    return apply


def install_plugin(monkeypatch, apply):
    fixer = Fixer("swap", "Swaps an op.")

    def check(subject):
        yield Problem("swap it", repair=Repair(fixer, "swap the Tanh", apply))

    rules = (
        *registry.all_rules(),
        Rule("ZZ001", "swap", onnxlint.Severity.WARNING, "Finds.", check, fixers=(fixer,)),
    )
    monkeypatch.setattr(registry, "all_rules", lambda: rules)


@pytest.mark.parametrize("error", [KeyError("perm"), FileNotFoundError("table.json")])
def test_an_exception_in_a_plugins_fixer_is_the_plugins_fault(monkeypatch, error):
    install_plugin(monkeypatch, raising(error))
    done = onnxlint_cli("fix", save(TANH), "--select", "ZZ")
    assert done.code == 2
    assert (
        f"a fault in a plugin: the fixer 'swap' failed to swap the Tanh: {type(error).__name__}" in done.err
    )
    assert "fault in onnxlint" not in done.err
    assert not Path("model.fixed.onnx").exists()
    with pytest.raises(onnxlint.OnnxlintError) as raised:
        onnxlint.fix(parse(TANH), select="ZZ")
    assert raised.value.__cause__ is error


def test_an_edit_of_a_plugin_that_fails_only_when_completed_is_its_fault_too(monkeypatch):
    install_plugin(monkeypatch, lambda editor: editor.sort("not a scope"))
    with pytest.raises(onnxlint.OnnxlintError, match="a fault in a plugin: the fixer 'swap' left edits"):
        onnxlint.fix(parse(TANH), select="ZZ")


def test_an_exception_in_a_built_in_fixer_is_our_fault_and_names_it(monkeypatch):
    unify = insert_casts.unify
    monkeypatch.setattr(
        insert_casts, "unify", lambda *given: replace(unify(*given), apply=raising(KeyError("to")))
    )
    monkeypatch.delenv("ONNXLINT_TRACEBACK")
    done = onnxlint_cli("fix", save(MIXED))
    assert done.code == 2
    assert "a fault in onnxlint" in done.err and "the fixer 'insert-casts' failed to cast 'h'" in done.err


@pytest.mark.parametrize("fixer", [Fixer("swap", ""), BuiltInFixer("swap", "")])
def test_an_unreadable_model_is_no_fixers_fault(fixer):
    with pytest.raises(ModelError, match="the weights are gone") as raised:
        apply_repairs(
            Model(parse(TANH)), [Repair(fixer, "swap", raising(ModelError("the weights are gone")))]
        )
    assert raised.value.__notes__ == ["raised in the fixer 'swap'"]


def test_only_one_step_applies_a_repair():
    callers = set()
    for path in ROOT.glob("onnxlint/**/*.py"):
        text = path.read_text(encoding="utf-8")
        if "onnxlint.fixers" not in text or ".apply(" not in text:
            continue
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "apply":
                callers.add(path.name)
    assert callers == {"applying.py"}


def test_every_fixer_in_the_source_is_listed_as_built_in():
    sources = [path.read_text(encoding="utf-8") for path in ROOT.glob("onnxlint/fixers/**/*.py")]
    assert len(set(FIXERS)) == sum(text.count("\nFIXER = ") for text in sources)
    assert all(isinstance(fixer, BuiltInFixer) for fixer in FIXERS)
