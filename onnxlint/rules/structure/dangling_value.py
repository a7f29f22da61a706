from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import did_you_mean, quote

EXPLANATION = explain(
    finds="""
    A node reads a tensor that nothing defines, or an output is never made.
    """,
    why="""
    Removing or renaming a node leaves such an edge behind. ONNX Runtime refuses to load the model, even if
    the reader's result is never used.
    """,
    fix_safety="""
    There is no fixer. Connect the reader to the tensor that was meant, or remove it. The finding gives a
    defined name that is near.
    """,
)

_MOST_HINTS = 10  # each compares the name with every other


def check(subject: Subject) -> Iterator[Problem]:
    for scope in subject.facts.graph.scopes():
        for number, value in enumerate(value for value in scope.values.values() if value.is_dangling):
            reader = value.uses[0].node if value.uses else None
            defined = (name for name, other in scope.values.items() if not other.is_dangling)
            hint = did_you_mean(value.name, defined, cutoff=0.8) if number < _MOST_HINTS else ""
            what = (
                f"{reader} reads {quote(value.name)}" if reader else f"the graph returns {quote(value.name)}"
            )
            yield Problem(
                f"{what}, which nothing defines, so the model does not load",
                reader,
                value.name,
                because=f"it is no input, no initializer and no node's output{hint}",
                cause=None if number < _MOST_HINTS else "many",
            )


RULE = Rule("STR002", "dangling-value", Severity.ERROR, EXPLANATION, check, is_universal=True, effect="load")
