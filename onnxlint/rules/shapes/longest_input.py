from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.model.dims import describe_dims
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The model runs only up to some size of an input dim, mostly the length of its table of positions.
    """,
    why="""
    That is by design, and worth knowing: a longer input fails with an error about broadcasting that does not
    name the table.
    """,
    fix_safety="""
    There is no fixer. Truncate inputs to the size that the finding gives.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    limits = subject.facts.limits if subject.facts.shapes.input_symbols else []
    for limit in sorted((limit for limit in limits if limit.kind == "at_most"), key=lambda limit: limit.size):
        node = limit.demand.node
        yield Problem(
            f"{node} fails if {describe_dims(limit.dims)} is above {limit.size}", node, cause=limit.dims
        )


RULE = Rule("SHP004", "longest-input", Severity.INFO, EXPLANATION, check, is_universal=True, vagueness=2)
