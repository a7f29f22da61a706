from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.provenance import describe_type_source
from onnxlint.facts.types import Operand, Result
from onnxlint.findings import Severity
from onnxlint.fixers import insert_casts
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    The branches of an If return different types, or a Loop or Scan changes the type of what it carries.
    """,
    why="""
    ONNX Runtime refuses to load the model, even if the odd branch would never run.
    """,
    fix_safety="""
    `fix` brings the values to one type with Casts. That is safe where every conversion is lossless, and
    otherwise needs `--unsafe-fixes`.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for conflict in facts.types.conflicts:
        if conflict.parameter is not None:
            continue
        node = conflict.node
        names = listing(dict.fromkeys([*(o.dtype for o in conflict.operands), *(conflict.allowed or ())]))
        what = (
            f"the branches of {node} return {names}"
            if node.is_op("If")
            else f"{node} carries a value as {names}"
        )
        yield Problem(
            f"{what}, so the model does not load",
            node,
            because="; ".join(_describe(facts, operand) for operand in conflict.operands),
            repair=insert_casts.unify(facts, conflict, subject.target.release),
        )


def _describe(facts: Facts, operand: Operand) -> str:
    role = f"{operand.slot.scope.role} returns" if isinstance(operand.slot, Result) else "it starts from"
    return f"{role} {quote(operand.value.name)}, which is {describe_type_source(facts, operand.value)}"


RULE = Rule(
    "TYP003",
    "subgraph-type-mismatch",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(insert_casts.FIXER,),
    effect="load",
)
