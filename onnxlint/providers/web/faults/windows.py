"""Faults of the convolutions and pools."""

from onnxlint.facts import Facts
from onnxlint.facts.windows import Axis, axes_of
from onnxlint.model.graph import Node
from onnxlint.providers.web.faults.table import JSEP, NATIVE, Sometimes, is_read, rank

_CONVS = ("Conv", "FusedConv")
_POOLS = ("MaxPool", "AveragePool")
_GLOBAL_POOLS = ("GlobalMaxPool", "GlobalAveragePool")


@JSEP.add("run", *_CONVS)
def no_kernel_shape(facts: Facts, node: Node) -> str | None:
    if "kernel_shape" in node.attributes:
        return None
    missing = [name for name in ("dilations", "strides") if name not in node.attributes]
    if "pads" not in node.attributes and rank(facts, node, 1) not in (0, 4):
        missing.append("pads")
    if missing:
        return f"it has no kernel_shape, and without that the kernel has no default for {missing[0]}"
    return None


@JSEP.add("run", *_CONVS)
@NATIVE.add("run", *_CONVS)
def convolution_over_many_dims(facts: Facts, node: Node) -> str | None:
    return "its kernel convolves over at most 3 dims" if rank(facts, node, 1) > 5 else None


@JSEP.add("wrong", *_CONVS)
@NATIVE.add("run", *_CONVS)
def grouped_volume(facts: Facts, node: Node) -> str | None:
    if rank(facts, node, 1) == 5 and node.attribute("group", 1) > 1:
        return "over 3 dims its kernel has no groups"
    return None


@JSEP.add("wrong", *_CONVS)
def uneven_volume(facts: Facts, node: Node) -> str | None:
    if rank(facts, node, 1) != 5:
        return None
    axes = axes_of(facts, node)
    if any(axis.dilation > 1 and axis.kernel > 1 for axis in axes):
        return "over 3 dims its kernel ignores the dilations"
    pads = {pad for axis in axes for each in axis.examples() for pad in each.pads}
    if len(pads) > 1:
        return "over 3 dims its kernel is right only with the same padding on every side"
    return None


@JSEP.add("run", "ConvTranspose")
def transposed_volume(facts: Facts, node: Node) -> str | None:
    return "its kernel convolves over at most 2 dims" if rank(facts, node, 1) > 4 else None


@NATIVE.add("run", "ConvTranspose")
def transposed_over_many_dims(facts: Facts, node: Node) -> str | None:
    return "its kernel convolves over at most 3 dims" if rank(facts, node, 1) > 5 else None


@JSEP.add("wrong", "ConvTranspose")
def uneven_crop(facts: Facts, node: Node) -> str | None:
    axes = axes_of(facts, node)
    extras = node.attribute("output_padding") or [0] * len(axes)
    wanted = node.attribute("output_shape") or [None] * len(axes)
    if len(axes) not in (1, 2):
        return None
    if "output_shape" in node.attributes and len(wanted) != 2:
        return "its kernel takes an output_shape only of 2 spatial dims"
    for axis, extra, size in zip(axes, extras, wanted, strict=False):
        if size is not None:
            if _is_shifted_by_output_shape(axis, extra, size):
                return "its kernel ignores the cropping that an output_shape implies"
        elif axis.is_same:
            total = axis.extent - axis.stride
            if extra or total < 0 or (total % 2 and axis.auto_pad == "SAME_LOWER"):
                return "its kernel pads for SAME in another way than the standard"
        elif sum(axis.given_pads) // 2 != axis.given_pads[0]:
            return "its kernel takes the mean of an axis's two pads for the first"
    return None


def _is_shifted_by_output_shape(axis: Axis, extra: int, size: int) -> bool:
    if axis.size is None:
        return True
    full = (axis.size - 1) * axis.stride + axis.extent
    total = max(full + extra - size, 0)
    before = total // 2 if axis.auto_pad == "SAME_UPPER" else total - total // 2
    in_kernel = full - size if axis.is_same else sum(axis.given_pads)
    return in_kernel // 2 != before


@JSEP.add("run", *_POOLS, *_GLOBAL_POOLS)
def pool_of_volume(facts: Facts, node: Node) -> str | None:
    return "its kernel pools over at most 2 dims" if rank(facts, node) > 4 else None


@JSEP.add("run", *_POOLS)
def pool_rounds_up(facts: Facts, node: Node) -> str | None:
    return "its kernel has no ceil_mode" if node.attribute("ceil_mode") else None


@JSEP.add("wrong", *_POOLS)
def dilated_pool(facts: Facts, node: Node) -> str | None:
    if any(axis.dilation > 1 and (axis.kernel > 1 or axis.is_same) for axis in axes_of(facts, node)):
        return "its kernel ignores the dilations"
    return None


@NATIVE.add("run", "MaxPool")
def listed_indices(facts: Facts, node: Node) -> str | None:
    if node.output(1) and not is_read(node.output(1)):
        return "its kernel refuses an output for the indices, even one that nothing reads"
    return None


@JSEP.add("run", "MaxPool")
@NATIVE.add("run", "MaxPool")
def pool_indices(facts: Facts, node: Node) -> str | None:
    if is_read(node.output(1)) or node.attribute("storage_order"):
        return "its kernel has no indices and no storage_order"
    return None


@JSEP.add("wrong", *_CONVS, *_POOLS)
def negative_same_padding(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "its strides skip the last elements, and the kernel then shifts its windows"
    for axis in axes_of(facts, node):
        if not axis.is_same:
            continue
        shifted = [_is_shifted(each) for each in axis.examples()]
        if all(shifted):
            return because
        if any(shifted):
            return Sometimes(because, "at some input sizes")
    return None


def _is_shifted(axis: Axis) -> bool:
    """The kernel rounds half of a negative padding down, and the CPU's rounds it towards 0."""
    halved = axis.same_padding + 1 if axis.auto_pad == "SAME_LOWER" else axis.same_padding
    return halved < 0 and halved % 2 == 1
