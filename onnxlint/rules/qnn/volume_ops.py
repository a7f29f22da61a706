from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, is_float, rule, spatial_rank

EXPLANATION = explain(
    finds="""
    QNN takes an op over three spatial dims that it does not handle.
    """,
    why="""
    GridSample then keeps the model from loading. A ConvTranspose with groups or `output_padding` gives wrong
    values.
    """,
    fix_safety="""
    Safe. `fix` builds the node from ops over two spatial dims. A GridSample has a repair only in linear mode,
    without reflection.
    """,
)


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("GridSample", "ConvTranspose"):
        is_taken = is_float(facts, node) and all(
            facts.shapes.static(value) is not None for value in node.reads()
        )
        if not is_taken or spatial_rank(facts, node) != 3:
            continue
        if node.op_type == "GridSample":
            yield Fault(
                node,
                "load",
                "the provider claims a 3-D GridSample and then has no builder for it",
                workarounds.grid_sample_by_planes,
            )
        elif node.attribute("group", 1) > 1 or any(node.attribute("output_padding", [])):
            yield Fault(
                node,
                "wrong",
                "in 3-D it mishandles groups and output_padding",
                workarounds.convolution_by_slices,
            )


RULE = rule("QNN002", "qnn-volume-op", EXPLANATION, "qnn", find)
