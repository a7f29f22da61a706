from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import explicit_attributes
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, rule, spatial_rank

EXPLANATION = explain(
    finds="""
    OpenVINO gives other values than the CPU, with no error.

    - Softmax at opset 11 or 12 works on one axis, not on all the axes from that one on.
    - ConvTranspose with an `output_shape` that crops puts the padding on other sides.
    - The indices of a MaxPool ignore `storage_order`.
    - ReduceMax or ReduceMin over a Concat of two becomes their elementwise Max or Min, whatever their sizes.
    - Max, Min or Sum of one operand, from an input straight to an output, leaves that output unwritten.
    """,
    why="""
    The session loads and runs, so only a comparison with the CPU shows it.
    """,
    fix_safety="""
    Safe. `fix` runs the Softmax at rank 2, gives the ConvTranspose pads in place of its `output_shape`, and
    writes the other nodes in forms that OpenVINO gets right. There is no repair where the sizes that a form
    needs do not follow from the model's inputs.
    """,
)


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("Softmax"):
        shape, axis = facts.shapes.of(node.input(0)) or (), node.attribute("axis", 1)
        if node.opset in (11, 12) and any(size != 1 for size in shape[axis % (len(shape) or 1) + 1 :]):
            yield Fault(
                node,
                "wrong",
                f"at opset {node.opset} it spans all axes from {axis} on, and OpenVINO takes only that one",
                workarounds.softmax_at_rank_2,
            )
    for node in facts.nodes_of("ConvTranspose"):
        cropped = explicit_attributes.cropped_by_output_shape(facts, node) or []
        is_same = node.attribute("auto_pad", "").startswith("SAME")
        if any(total > 0 and (total % 2 or not is_same) for total in cropped):
            yield Fault(
                node,
                "wrong",
                "OpenVINO derives other pads from its output_shape",
                explicit_attributes.pads_for_output_shape(facts, node),
            )
    for node in facts.nodes_of("MaxPool"):
        if node.attribute("storage_order") and node.output(1) and spatial_rank(facts, node) > 1:
            yield Fault(
                node,
                "wrong",
                "OpenVINO ignores storage_order=1 for the indices",
                workarounds.max_pool_with_indices,
            )
    for node in facts.nodes_of("Max", "Min", "Sum"):
        source = facts.flow.source(node.input(0))
        if len(node.inputs) == 1 and source and source.is_input and facts.flow.is_returned(node.output()):
            yield Fault(
                node,
                "wrong",
                "it only copies an input to an output, which OpenVINO then does not write",
                workarounds.as_identity,
            )
    yield from _reductions(facts)


def _reductions(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("ReduceMax", "ReduceMin"):
        concat, given = facts.flow.producer(node.input(0), "Concat"), facts.flow.constant(node.input(1))
        axes = node.attribute("axes", [] if given is None else given.ravel().tolist())
        rank = len(facts.shapes.of(node.input(0)) or ())
        if (
            concat
            and rank
            and len(concat.inputs) == 2
            and [axis % rank for axis in axes] == [concat.attribute("axis", 0) % rank]
        ):
            shapes = {facts.shapes.of(value) for value in concat.inputs}
            common = shapes.pop() if len(shapes) == 1 else None
            if common and common[axes[0]] != 1:
                yield Fault(
                    node,
                    "wrong",
                    "OpenVINO takes the two parts of the Concat before it for single elements",
                    workarounds.reduce_elementwise,
                )


RULE = rule("OVN002", "openvino-miscomputes", EXPLANATION, "openvino", find)
