from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import explicit_attributes
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A ConvTranspose has neither `pads` nor `auto_pad`, and the MLProgram support check crashes on it.
    """,
    why="""
    The check reads the attribute without testing that it is there. That is undefined behaviour, so an
    occasional session survives.
    """,
    fix_safety="""
    Safe. `fix` writes out the zero pads that ONNX implies, which avoids the crash.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for failure in plan.failures:
        if failure.kind == CoreMLFailure.CONVTRANSPOSE_WITHOUT_PADS and failure.node:
            node = plan.view.original(failure.node)
            yield Problem(
                f"{plan.view.label(failure.node)} crashes session creation (SIGSEGV)",
                node,
                because=failure.message,
                repair=explicit_attributes.write_pads(subject.facts, node) if node else None,
                cause="no pads",
            )


RULE = Rule(
    "CML003",
    "convtranspose-without-pads",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(explicit_attributes.FIXER,),
    eps=("coreml",),
    effect="load",
)
