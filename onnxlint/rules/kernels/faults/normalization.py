"""Normalizations."""

from onnxlint.facts import Facts
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms import layers
from onnxlint.fixers.kernel_forms.any_op import in_float
from onnxlint.fixers.kernel_forms.table import first_of
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


@fault("LRN", load=EVERY_RELEASE, repair=layers.by_convolution)
def _even_size(facts: Facts, node: Node) -> str | None:
    return "its size must be odd" if node.attribute("size", 1) % 2 == 0 else None


@fault("LRN", load=EVERY_RELEASE, repair=layers.by_convolution)
def _not_positive(facts: Facts, node: Node) -> str | None:
    is_positive = node.attribute("alpha", 1) > 0 and node.attribute("beta", 1) > 0
    return None if is_positive else "its alpha and beta must be above 0"


@fault("LRN", run=EVERY_RELEASE, repair=first_of(rewrite_for_kernel.at_rank_4, layers.by_convolution))
@fault("InstanceNormalization", run=EVERY_RELEASE, repair=rewrite_for_kernel.at_rank_4)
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


@fault("BatchNormalization", crash=span(fixed=21), repair=layers.with_one_channel)
def _no_channels(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take rank 1" if len(facts.shapes.of(node.input(0)) or ()) == 1 else None


@fault("MeanVarianceNormalization", load=span(fixed=16))
def _other_axes(facts: Facts, node: Node) -> str | None:
    if node.attribute("axes", [0, 2, 3]) in ([0, 2, 3], [0, 1, 2, 3]):
        return None
    return "the kernel takes only the axes [0, 2, 3] and [0, 1, 2, 3]"
