from collections.abc import Iterator

from onnxlint.facts.objections import misdeclared_slices, misleading_annotations
from onnxlint.facts.types import shape_of
from onnxlint.findings import Severity
from onnxlint.fixers import correct_annotations
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    Shape inference believes a stale annotation, and then refuses a node that would run.
    """,
    why="""
    Editing a graph, or making its sizes dynamic, leaves old shapes in `value_info` and in subgraphs. Where
    ONNX Runtime cannot infer a shape it takes the declared one, and a later node does not fit that. The model
    does not load.
    """,
    fix_safety="""
    Safe. `fix` drops the declared shapes that mislead inference.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node, objection, stale in misleading_annotations(facts, subject.target.release):
        yield _problem(node, stale, objection)
    for node, formal, fed in misdeclared_slices(facts):
        yield _problem(node, [formal], f"its body gets {_spelled(fed)} there")


def _problem(node: Node, stale: list[Value], because: str) -> Problem:
    first = stale[0]
    declared = _spelled(shape_of(first.declared) or ())
    return Problem(
        f"{quote(first.name)} is declared as {declared}, which {node} does not take, "
        "so the model does not load",
        node,
        first.name,
        because=because,
        repair=correct_annotations.forget_ranks(stale),
        cause=first,
    )


def _spelled(shape: tuple[int | None, ...]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


RULE = Rule(
    "TYP008",
    "refused-annotation",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(correct_annotations.FIXER,),
    vagueness=1,
    effect="load",
)
