from collections.abc import Iterator
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers.explicit_attributes import pads_of, window_counts
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, is_float, rule, spatial_rank

EXPLANATION = explain(
    finds="""
    QNN gives wrong values at the border of an AveragePool or ConvTranspose.

    - AveragePool with `auto_pad=SAME_*`, which may also crash, or with a partial window from `ceil_mode`.
    - ConvTranspose whose `output_padding` is more than its padding at that end.
    """,
    why="""
    The values are wrong with no error. That was seen in the x86-64 simulator of the HTP backend; a device may
    differ.
    """,
    fix_safety="""
    There is no fixer. `--probe` compares the results with the CPU's.
    """,
)

_WHERE = "at least in the HTP simulator"


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("AveragePool", "ConvTranspose"):
        if (
            not is_float(facts, node)
            or facts.shapes.static(node.input(0)) is None
            or spatial_rank(facts, node) != 2
        ):
            continue
        pads = pads_of(facts, node) or []
        if node.op_type == "ConvTranspose":
            if any(
                extra > end
                for extra, end in zip(node.attribute("output_padding", []), pads[2:], strict=False)
            ):
                yield Fault(node, "wrong", "its output_padding is more than its padding", condition=_WHERE)
        elif node.attribute("auto_pad", "").startswith("SAME") and any(pads):
            yield Fault(node, "wrong", "it mishandles SAME padding", condition=_WHERE)
        elif any(count.kept > count.rounded_down for count in window_counts(facts, node)):
            yield Fault(
                node, "wrong", "it averages the partial last window of ceil_mode=1 wrongly", condition=_WHERE
            )


RULE = replace(rule("QNN004", "qnn-borders", EXPLANATION, "qnn", find), fixers=())
