from collections.abc import Iterator
from dataclasses import replace

from onnxlint.findings import Severity
from onnxlint.fixers import rewrite_for_provider
from onnxlint.fixers.equivalents.ranks import pool_rounding_up
from onnxlint.fixers.explicit_attributes import window_counts
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A pool with `ceil_mode=1` has a last window that would start in the padding.
    """,
    why="""
    ONNX Runtime's CPU provider leaves that window out, as PyTorch does. OpenVINO and QNN keep it, so their
    result is one row and column larger.
    """,
    fix_safety="""
    Safe. `fix` pads explicitly, without `ceil_mode`, which gives the CPU's result.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for node in subject.facts.nodes_of("MaxPool", "AveragePool"):
        if any(count.rounded_up > count.kept for count in window_counts(subject.facts, node)):
            repair = rewrite_for_provider.rewritten(subject.facts, node, pool_rounding_up)
            yield Problem(
                f"{node} gives a larger result on {subject.target.provider.title} than on the CPU",
                node,
                because="with ceil_mode=1 its last window starts in the padding, and only the CPU "
                "leaves that out",
                repair=repair and replace(repair, is_miscomputed=True),
                cause="window",
            )


RULE = Rule(
    "EP006",
    "window-in-padding",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(rewrite_for_provider.FIXER,),
    eps=("openvino", "qnn"),
    vagueness=2,
)
