from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers.equivalents import workarounds
from onnxlint.rules.explanation import explain
from onnxlint.rules.provider_fault import Fault, is_float, rule, spatial_rank

EXPLANATION = explain(
    finds="""
    The WebGPU provider takes a node whose kernel then refuses it, so every run fails.

    - Conv over more than three dims, or over three with groups; ConvTranspose over more than two.
    - MaxPool with an indices output or `storage_order=1`.
    - Resize with `antialias=1`.
    - Split into more parts than a shader has buffers. WebGPU promises 8 buffers, so more than 7 parts depend
      on the device; more than 15 failed on SwiftShader.
    """,
    why="""
    The session is created, so nothing shows until the first run.
    """,
    fix_safety="""
    Safe. `fix` builds the node from ops that the provider does handle, such as a 3-D convolution from 2-D
    ones and a wide Split from Slices. There is no repair where the sizes that a form needs do not follow from
    the model's inputs.
    """,
)

_MOST_PARTS = 15


def find(facts: Facts) -> Iterator[Fault]:
    for node in facts.nodes_of("Conv", "ConvTranspose", "MaxPool", "Resize", "Split"):
        if not is_float(facts, node):
            continue
        if node.is_op("Conv", "ConvTranspose"):
            most = 3 if node.op_type == "Conv" and node.attribute("group", 1) == 1 else 2
            if spatial_rank(facts, node) > most:
                yield Fault(
                    node,
                    "run",
                    f"with these groups, its kernel convolves over at most {most} dims",
                    workarounds.convolution_by_slices,
                )
        elif node.is_op("MaxPool") and (node.output(1) or node.attribute("storage_order")):
            yield Fault(
                node,
                "run",
                "its kernel has no indices and no storage_order",
                workarounds.max_pool_with_indices,
            )
        elif node.is_op("Resize") and node.attribute("antialias"):
            yield Fault(node, "run", "its kernel has no antialias", workarounds.resize_by_matrices)
        elif node.is_op("Split") and len(node.outputs) > _MOST_PARTS:
            yield Fault(
                node,
                "run",
                f"its {len(node.outputs)} outputs need more buffers than one shader may have",
                workarounds.split_as_slices,
            )


RULE = rule("WEB001", "webgpu-not-implemented", EXPLANATION, "webgpu", find)
