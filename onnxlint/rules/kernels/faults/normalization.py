"""Normalizations."""

from onnxlint.facts import Facts
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms.any_op import in_float
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


@fault("LRN", load=EVERY_RELEASE)
def _even_size(facts: Facts, node: Node) -> str | None:
    return "its size must be odd" if node.attribute("size", 1) % 2 == 0 else None


@fault("LRN", "InstanceNormalization", run=EVERY_RELEASE, repair=rewrite_for_kernel.at_rank_4)
def _rank(facts: Facts, node: Node) -> str | None:
    shape = facts.shapes.of(node.input(0))
    if shape is not None and (len(shape) != 4 if node.op_type == "LRN" else len(shape) < 3):
        return f"the kernel does not take rank {len(shape)}"
    return None


@fault("LayerNormalization", load=span(fixed=17), repair=in_float)
def _half_layer_norm(facts: Facts, node: Node) -> str | None:
    if facts.types.dtype(node.input(0)) == "float16" and node.opset >= 18:
        return "in float16 it is replaced by a definition that is not valid from opset 18"
    return None
