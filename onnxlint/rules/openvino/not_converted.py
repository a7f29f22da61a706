from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, rule, spatial_rank

EXPLANATION = explain(
    finds="""
    The OpenVINO provider takes a node that OpenVINO then cannot convert, so the model does not load.

    That holds for convolutions over more than three spatial dims, for ScatterND with a `reduction`, and for a
    Resize that changes the batch together with later dims.
    """,
    why="""
    The model is valid, but no session with this provider can be created for it.
    """,
    fix_safety="""
    Safe. `fix` builds the convolution from ones over fewer dims, and the ScatterND from ScatterElements,
    where the sizes that those need follow from the model's inputs. The Resize has no repair.
    """,
)


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("Conv", "ConvTranspose"):
        if spatial_rank(facts, node) > 3:
            yield Fault(
                node, "load", "OpenVINO convolves over at most 3 dims", workarounds.convolution_by_slices
            )
    for node in facts.nodes_of("ScatterND"):
        if node.attribute("reduction", "none") != "none":
            yield Fault(
                node, "load", "OpenVINO's ScatterND has no reduction", workarounds.scatter_by_elements
            )
    for node in facts.nodes_of("Resize"):
        before, after = facts.shapes.static(node.input(0)) or (), facts.shapes.static(node.output()) or ()
        if (
            len(before) == len(after) == 4
            and before[0] != after[0]
            and before[2] != after[2]
            and before[3] != after[3]
        ):
            yield Fault(node, "load", "OpenVINO resizes only spatial dims")


RULE = rule("OVN001", "openvino-cannot-convert", EXPLANATION, "openvino", find)
