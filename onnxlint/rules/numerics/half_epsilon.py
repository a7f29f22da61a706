from collections.abc import Iterator

from onnxlint.facts import dtypes
from onnxlint.findings import Severity
from onnxlint.fixers import guard_values
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.numerics.half_constants import final_uses, half_constants
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    An epsilon is 0 in float16, so the division or logarithm that it guards gives NaN or infinity.
    """,
    why="""
    Float16 has nothing between 0 and 6e-8. An epsilon of 1e-12 vanishes in a Cast, or was stored as 0 by the
    conversion.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` raises the epsilon to 6.1e-5, the smallest number that no hardware flushes to
    zero. That is unsafe, since it changes other results a little.
    """,
)

_GUARDED = {("Div", 1), ("Reciprocal", 0), ("Log", 0)}


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for value, stored, numbers in half_constants(facts):
        if (
            dtypes.convert(numbers, "float16").any()
            or (numbers < 0).any()
            or (numbers.size > 1 and not numbers.all())
        ):
            continue
        for guard, position in final_uses(facts, value):
            if not (guard.is_op("Add", "Sum", "Max") or (guard.is_op("Clip") and position == 1)):
                continue
            uses = final_uses(facts, guard.output(), "Sqrt")
            if guarded := next((node for node, at in uses if (node.op_type, at) in _GUARDED), None):
                yield Problem(
                    f"epsilon {quote(stored.name)} is 0 in float16, so {guarded} gives NaN or "
                    "infinity on zeros",
                    guard,
                    stored.name,
                    because=f"it holds {numbers.flat[0]:g}, and float16 has nothing between 0 and 6e-8",
                    repair=guard_values.raise_epsilon(facts, guard, position),
                    cause=float(numbers.flat[0]),
                )


RULE = Rule(
    "NUM003",
    "half-epsilon",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(guard_values.FIXER,),
    is_universal=True,
    vagueness=2,
)
