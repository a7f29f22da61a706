from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import cast_around, explicit_attributes, rewrite_for_kernel
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels import faults

EXPLANATION = explain(
    finds="""
    The CPU kernel of this release computes the node wrongly, and says nothing.

    Examples: an AveragePool that counts what its last window has outside the padding, a reflecting Pad that
    reads outside its tensor, an int64 Min that compares only the low halves. Where only some inputs show the
    fault, it is a warning that names them.
    """,
    why="""
    The values are wrong at every optimization level, so a comparison of levels does not show it.
    """,
    fix_safety="""
    `fix` builds the node from ops that the kernels get right, such as a wide Pad from a Gather and an int64
    Min from Less and Where. Most forms are safe. One in which an infinity may become NaN needs
    `--unsafe-fixes`. Some nodes have no such form.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    return faults.problems(subject, "wrong")


RULE = Rule(
    "KRN006",
    "kernel-wrong-values",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(rewrite_for_kernel.FIXER, explicit_attributes.FIXER, cast_around.FIXER),
    vagueness=2,
    effect="wrong",
)
