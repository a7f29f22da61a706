"""Third-party rules and fixers, and the tester for them."""

from dataclasses import replace

import onnx
import pytest
from installing import entry_points_of, with_entry_points
from support import ROOT, onnxlint_cli, ops, parse, save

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


def test_the_example_plugin_finds_and_repairs_and_keeps_the_metadata():
    groups = entry_points_of(PLUGIN)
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


RULES = {"onnxlint.rules": {"rule": "third_party:RULE"}}
EVERY_NODE = """
def check(subject):
    for node in subject.facts.nodes:
        yield Problem("found", node)
"""


def rule_with(arguments, check=EVERY_NODE):
    return f"{check}\nRULE = Rule('ABC001', 'abc', {arguments})"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            "Severity.ERROR, 'x', check, eps=('coreeml',)",
            "unknown execution provider 'coreeml'; did you mean 'coreml'",
        ),
        ("'fatal', 'x', check", "needs a Severity"),
        ("Severity.ERROR, check", "needs a text as the explanation"),
        ("Severity.ERROR, 'x'", "needs a function"),
        ("Severity.ERROR, 'x', check, fixers=Fixer('f', None)", "needs a tuple of Fixers"),
        ("Severity.ERROR, 'x', check, fixers=('f',)", "needs a tuple of Fixers"),
    ],
)
def test_a_rule_that_could_not_work_is_refused_on_load(install, arguments, cause):
    install(RULES, rule_with(arguments))
    done = onnxlint_cli("check", save(ONCE), "--static")
    assert done.code == 2
    assert "the plugin 'third_party:RULE'" in done.err
    assert cause in done.err


@pytest.mark.parametrize("eps", ["('CPU',)", "['CPUExecutionProvider']", "'cpu'"])
def test_a_rule_names_its_providers_as_the_flag_does(install, eps):
    install(RULES, rule_with(f"'error', 'x', check, eps={eps}"))
    flags = [save(ONCE), "--static", "--select", "ABC"]
    assert onnxlint_cli("check", *flags).code == 1
    assert onnxlint_cli("check", *flags, "--ep", "xnnpack").code == 0


def test_the_repair_of_a_rule_that_names_no_fixers_is_made(install):
    install(
        RULES,
        "from double_transpose import check\nRULE = Rule('ABC001', 'abc', Severity.WARNING, 'x', check)",
    )
    assert onnxlint_cli("fix", save(TWICE)).code == 0
    assert ops(onnx.load("model.fixed.onnx")) == ["Transpose"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("yield Problem(subject.nodes)", "the plugin 'third_party:RULE' failed (AttributeError"),
        ("yield Problem(subject.facts.types.dtype(1, 2))", "in third_party.py, line 3"),
        ("yield 'found'", "the rule ABC001 must yield Problems, not a str"),
        ("yield Problem('found', 'a name')", "the rule ABC001 needs a Node"),
    ],
)
def test_a_fault_in_a_rule_is_the_plugins(install, monkeypatch, body, cause):
    monkeypatch.delenv("ONNXLINT_TRACEBACK")
    install(RULES, rule_with("Severity.ERROR, 'x', check", f"def check(subject):\n    {body}"))
    done = onnxlint_cli("check", save(ONCE), "--static")
    assert done.code == 2
    assert cause in done.err
    assert "fault in onnxlint" not in done.err
