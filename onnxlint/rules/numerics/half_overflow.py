from collections.abc import Iterator

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.findings import Severity
from onnxlint.fixers import guard_values
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.numerics.half_constants import final_uses, half_constants
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A constant is infinite in float16, whose largest value is 65504, and that turns into NaN.
    """,
    why="""
    Attention masks are the usual case: -1e9 becomes minus infinity, and `0 * inf` is NaN, as is the Softmax
    of a row that is masked throughout.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` clamps the constant to 10000, which leaves room for sums. That is unsafe,
    since it changes other results a little.
    """,
)

_ARITHMETIC = ("Add", "Sub", "Sum", "Div", "Where", "MatMul", "Gemm")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for value, stored, numbers in half_constants(facts):
        infinite = np.isinf(dtypes.convert(numbers, "float16"))
        if not infinite.any():
            continue
        overflows = infinite & np.isfinite(numbers)
        # A written infinity is meant, and harmless unless it is multiplied.
        harmful = ("Mul", *_ARITHMETIC) if overflows.any() else ("Mul",)
        reader = next((use.node for use in final_uses(facts, value, "Neg") if use.node.is_op(*harmful)), None)
        if reader is None:
            continue
        worst = numbers[overflows if overflows.any() else infinite].flat[0]
        result = (
            "NaN where its other operand is 0"
            if reader.is_op("Mul")
            else "infinity, and NaN where two of those meet"
        )
        yield Problem(
            f"constant {quote(stored.name)} is infinite in float16, so {reader} gives {result}",
            value.producer or reader,
            stored.name,
            because=f"it holds {worst:g}, and float16 ends at 65504",
            repair=guard_values.clamp(value, stored, numbers),
            cause=float(worst),
        )


RULE = Rule(
    "NUM002",
    "half-overflow",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(guard_values.FIXER,),
    is_universal=True,
    vagueness=2,
)
