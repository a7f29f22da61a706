from collections.abc import Iterator

from onnxlint.fixers import explicit_attributes
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule, taken
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A Conv or pool in an MLProgram has no `pads`, and users report that Core ML does not compile it.
    """,
    why="""
    Without the attribute, or with `auto_pad=VALID`, the provider leaves out the `pad` input, and the compiler
    says "Required param 'pad' is missing" (coremltools#2127).
    """,
    fix_safety="""
    Safe. `fix` writes zero pads, which say the same, and compile.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for node, original in taken(subject, "Conv", "FusedConv", "MaxPool", "AveragePool", ml_program=True):
        mode = node.attribute("auto_pad") or "NOTSET"
        if mode == "VALID" or (mode == "NOTSET" and "pads" not in node.attributes):
            yield Problem(
                f"{subject.plan.view.label(node)} has no pads, and may not compile",
                original,
                because="users report \"Required param 'pad' is missing\" from Core ML's compiler",
                repair=explicit_attributes.write_pads(subject.facts, original) if original else None,
                cause="pads",
            )


RULE = rule("CML007", "window-without-pads", EXPLANATION, check, explicit_attributes.FIXER)
