"""Third-party rules and fixers, and the tester for them."""

import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from support import ROOT, ops, parse, save

from onnxlint.plugin import Problem, Repair, with_graphsurgeon
from onnxlint.testing import check_rule

PLUGIN = ROOT / "examples" / "plugin"
TWICE = parse(
    "g (float[2,2,2] x) => (float[2,2,2] y) { t = Transpose<perm = [1, 0, 2]>(x) y = Transpose<perm = [0, 2, 1]>(t) }"
)
ONCE = parse("g (float[2,3] x) => (float[3,2] y) { y = Transpose<perm = [1, 0]>(x) }")


@pytest.fixture
def plugin(monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN)
    return __import__("double_transpose")


def with_entry_points(groups, *arguments):
    """Run onnxlint beside the metadata that an installer would write."""
    folder = Path("site/example-1.dist-info")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text("Name: example\nVersion: 1\n")
    sections = (
        f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in points.items())
        for group, points in groups.items()
    )
    (folder / "entry_points.txt").write_text("".join(sections))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(PLUGIN), str(folder.parent.absolute())])}
    command = [sys.executable, "-m", "onnxlint", *arguments, "--no-cache"]
    return subprocess.run(command, capture_output=True, text=True, check=False, env=environment)


def test_the_example_plugin_finds_and_repairs_and_keeps_the_metadata():
    groups = tomllib.loads((PLUGIN / "pyproject.toml").read_text(encoding="utf-8"))["project"]["entry-points"]
    model = onnx.ModelProto.FromString(TWICE.SerializeToString())
    onnx.helper.set_model_props(model, {"alphabet": "abc"})
    save(model)
    assert "EXA001" in with_entry_points(groups, "check", "model.onnx", "--select", "EXA").stdout
    assert "verified" in with_entry_points(groups, "fix", "model.onnx").stdout
    fixed = onnx.load("model.fixed.onnx")
    assert (ops(fixed), fixed.metadata_props) == (["Transpose"], model.metadata_props)


@pytest.mark.parametrize(
    ("value", "cause"), [("absent:RULE", "does not load"), ("double_transpose:FIXER", "is no Rule")]
)
def test_a_broken_plugin_is_named(value, cause):
    done = with_entry_points({"onnxlint.rules": {"broken": value}}, "check", str(save(ONCE)))
    assert (done.returncode, value in done.stderr, cause in done.stderr) == (2, True, True)


def test_the_tester_passes_the_example(plugin):
    check_rule(plugin.RULE, failing=[TWICE], passing=[ONCE])


@pytest.mark.parametrize(
    ("failing", "passing", "cause"),
    [
        ([ONCE], [ONCE], "does not report"),
        ([TWICE], [TWICE], "reports passing"),
        ([TWICE], [], "at least one"),
    ],
)
def test_the_tester_fails_a_rule_that_disagrees_with_its_examples(plugin, failing, passing, cause):
    with pytest.raises(AssertionError, match=cause):
        check_rule(plugin.RULE, failing=failing, passing=passing)


def test_the_tester_fails_a_repair_that_changes_the_values(plugin):
    def drop_the_first(graph):
        graph.nodes[1].inputs[0] = graph.inputs[0]
        graph.cleanup()

    def check(subject):
        for problem in plugin.check(subject):
            yield Problem(
                problem.message,
                problem.node,
                repair=Repair(plugin.FIXER, "drop", with_graphsurgeon(drop_the_first)),
            )

    with pytest.raises(AssertionError, match="not verified"):
        check_rule(replace(plugin.RULE, check=check), failing=[TWICE], passing=[ONCE])
