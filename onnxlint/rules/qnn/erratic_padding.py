from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers.explicit_attributes import kernel_of
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A padded window gives wrong values on QNN at some sizes, by no rule that is known.
    """,
    why="""
    In the x86-64 simulator of the HTP backend that was seen for AveragePool with explicit pads, and for a
    Conv whose input is smaller than its kernel. Most such nodes are fine, so this is a note.
    """,
    fix_safety="""
    There is no fixer. `--probe` tells whether this node is wrong.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node in facts.nodes_of("AveragePool", "Conv"):
        sizes = (facts.shapes.static(node.input(0)) or ())[2:]
        is_small = any(
            size < length for size, length in zip(sizes, kernel_of(facts, node) or (), strict=False)
        )
        if sizes and any(node.attribute("pads", [])) and (node.op_type == "AveragePool" or is_small):
            message = f"{node} is of a kind that QNN gets wrong at some sizes"
            yield Problem(
                message, node, advice="run with --probe to see whether this one is", cause=node.op_type
            )


RULE = Rule("QNN005", "qnn-erratic-padding", Severity.INFO, EXPLANATION, check, eps=("qnn",))
