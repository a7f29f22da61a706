from collections.abc import Iterator

from onnxlint.fixers import explicit_attributes
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule, taken
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A pool in an MLProgram has both SAME padding and `ceil_mode=1`, and users report that it does not compile.
    """,
    why="""
    Core ML says "ceil_mode must be False when pad_type is equal to same". Paddle2ONNX writes such pools.
    """,
    fix_safety="""
    Safe. SAME padding rounds up by itself, so `fix` writes explicit pads without `ceil_mode`, which compute
    the same. There is no repair where the sizes that the pads depend on are dynamic, or where ONNX Runtime
    and the standard read SAME differently.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for node, original in taken(subject, "MaxPool", "AveragePool", ml_program=True):
        if node.attribute("ceil_mode") and node.attribute("auto_pad", "").startswith("SAME"):
            yield Problem(
                f"{subject.plan.view.label(node)} has SAME padding and ceil_mode, and may not compile",
                original,
                because='users report "ceil_mode must be False when pad_type is equal to same"',
                repair=explicit_attributes.write_pads(subject.facts, original) if original else None,
                cause="ceil_mode",
            )


RULE = rule("CML008", "same-with-ceil-mode", EXPLANATION, check, explicit_attributes.FIXER)
