from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import compute_in_float
from onnxlint.providers.coreml.advice import FLOAT16_CURES, refused_for_float16
from onnxlint.providers.coreml.setup import GUARD_FIXED_IN, Setup
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural

EXPLANATION = explain(
    finds="""
    ONNX Runtime 1.22 and 1.23 refuse float16 in an MLProgram, so a float16 model runs on the CPU.

    Where the refused nodes have under 1% of the compute, this is only a note.
    """,
    why="""
    The code that takes float16 is compiled only if the SDK is one for macOS and for iOS at once
    (onnxruntime#26443), so the released builds lack it. Only Cast, Shape, Slice and the instance, layer and
    group normalizations are still taken. The session loads, and only its log says that little is on CoreML.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` makes the model compute in float32. That is unsafe, since the model may rely
    on the rounding or the overflow of float16. By hand, use a float32 model, or 1.24.1 or later; 1.21 works
    too.
    """,
)

_NOTABLE_SHARE = 0.01


def check(subject: Subject) -> Iterator[Problem]:
    if not Setup.of(subject.target).has_faulty_guard:
        return
    plan = subject.plan
    if refused := refused_for_float16(plan):
        share = plan.share_of(refused)
        yield Problem(
            f"this release refuses float16 in an MLProgram, which keeps {plural(len(refused), 'node')} "
            f"with {share:.0%} of the compute off CoreML",
            plan.view.original(refused[0]),
            because="ONNX Runtime 1.22 and 1.23 were built without the provider's float16 support",
            advice=FLOAT16_CURES,
            repair=compute_in_float.widen(subject.facts),
            fixed_in=str(GUARD_FIXED_IN),
            severity=Severity.INFO if share < _NOTABLE_SHARE else None,
        )


RULE = Rule(
    "CML013",
    "float16-refused",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(compute_in_float.FIXER,),
    eps=("coreml",),
)
