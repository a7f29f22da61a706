"""Pools."""

import math

from onnxlint.facts import Facts
from onnxlint.facts.operands import integers
from onnxlint.facts.windows import Axis, axes_of
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms import pooling
from onnxlint.fixers.kernel_forms.table import first_of
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.sizes import on_some_axis, shifted_windows
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_POOLS = pooling.POOLS
_AVERAGE = first_of(pooling.with_plain_windows, pooling.average_of_padded)


@fault(
    *_POOLS, load=EVERY_RELEASE, repair=first_of(rewrite_for_kernel.pad_before, pooling.with_plain_windows)
)
def _pads_reach_kernel(facts: Facts, node: Node) -> str | None:
    kernel, pads = node.attribute("kernel_shape", []), node.attribute("pads", [])
    if any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False)):
        return f"its pads {pads} must be smaller than its kernel {kernel}"
    return None


@fault(*_POOLS, run=EVERY_RELEASE)
def _four_dims(facts: Facts, node: Node) -> str | None:
    return "the kernel pools over at most 3 dims" if len(node.attribute("kernel_shape", [])) > 3 else None


@fault(*_POOLS, wrong=span(fixed=21), repair=pooling.with_plain_windows)
def _window_in_padding(facts: Facts, node: Node) -> str | Sometimes | None:
    if not node.attribute("ceil_mode"):
        return None
    because = "with ceil_mode=1 it adds a window that starts after the input, and holds none of its elements"
    return on_some_axis(axes_of(facts, node), lambda axis: axis.has_window_in_padding, because)


def _overhang(facts: Facts, node: Node) -> str | Sometimes | None:
    if not (node.attribute("ceil_mode") and node.attribute("count_include_pad")):
        return None
    because = (
        "with ceil_mode=1 and count_include_pad=1 it also counts what the last window has past the padding"
    )
    return on_some_axis(axes_of(facts, node), lambda axis: axis.reach > axis.pads[1], because)


@fault("AveragePool", wrong=span(fixed=29), repair=_AVERAGE)
def _overhang_before_opset_19(facts: Facts, node: Node) -> str | Sometimes | None:
    return _overhang(facts, node) if node.opset < 19 else None


@fault("AveragePool", wrong=span(fixed=21), repair=_AVERAGE)
def _overhang_from_opset_19(facts: Facts, node: Node) -> str | Sometimes | None:
    return _overhang(facts, node) if node.opset >= 19 else None


@fault("AveragePool", wrong=span(21, 25), repair=_AVERAGE)
def _pads_of_another_axis(facts: Facts, node: Node) -> str | Sometimes | None:
    axes = axes_of(facts, node) if node.opset >= 19 and node.attribute("count_include_pad") else []
    if len(axes) not in (2, 3):
        return None
    pads = [axis.examples()[0].pads for axis in axes]
    # In place of the end pads of the first two axes, it reads the second pad of its list, and the fourth.
    mistaken = [(axes[0], pads[1][0])]
    if len(axes) == 3:
        mistaken.append((axes[1], pads[0][1]))
    because = "with count_include_pad=1 it takes the end padding of one axis from another"
    for number, (axis, used) in enumerate(mistaken):

        def is_hit(each: Axis, used: int = used) -> bool:
            return each.taps_within(each.pads[0], used)[-1] != each.taps_within(*each.pads)[-1]

        if found := on_some_axis([axis], is_hit, because, first=2 + number):
            return found
    return None


def _same_axes(facts: Facts, node: Node) -> list[Axis]:
    return axes_of(facts, node) if node.attribute("auto_pad", "").startswith("SAME") else []


@fault(*_POOLS, wrong=EVERY_RELEASE, repair=pooling.with_plain_windows)
def _same_with_dilations(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "it works out SAME padding as if the kernel had no dilation"
    return on_some_axis(
        _same_axes(facts, node), lambda a: a.extent > a.kernel and a.same_padding > 0, because
    )


def _is_vectorized(facts: Facts, node: Node) -> bool:
    """Whether the pool goes to MLAS, and not to the plain loops."""
    if node.op_type == "AveragePool":
        return node.opset < 19
    is_plain = not node.output(1) and not node.attribute("storage_order")
    is_dilated = max(node.attribute("dilations", [1]), default=1) > 1
    is_float = facts.types.dtype(node.input(0)) in ("float", "float16")
    return node.op_type == "MaxPool" and is_plain and is_float and not is_dilated


@fault("MaxPool", "AveragePool", run=span(30), repair=pooling.with_plain_windows)
def _negative_padding(facts: Facts, node: Node) -> str | Sometimes | None:
    axes = _same_axes(facts, node)
    because = (
        "its strides skip the last elements, so SAME padding comes out negative, which the kernel refuses"
    )
    return on_some_axis(axes, lambda a: a.same_padding < 0, because) if _is_vectorized(facts, node) else None


@fault(*_POOLS, wrong=EVERY_RELEASE, repair=pooling.with_plain_windows)
def _shifted_windows(facts: Facts, node: Node) -> str | Sometimes | None:
    return shifted_windows(_same_axes(facts, node))


@fault("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", run=EVERY_RELEASE, repair=pooling.as_reduction)
@fault("MaxUnpool", run=EVERY_RELEASE, repair=pooling.unpool_by_scatter)
def _rank_above_5(facts: Facts, node: Node) -> str | None:
    return "the kernel pools over at most 3 dims" if len(facts.shapes.of(node.input(0)) or ()) > 5 else None


@fault("MaxUnpool", run=EVERY_RELEASE, repair=pooling.unpool_by_scatter)
def _small_output_shape(facts: Facts, node: Node) -> str | None:
    wanted, axes = integers(facts, node, "", 2), axes_of(facts, node)
    if not wanted or len(wanted) != len(axes) + 2 or not all(axis.size for axis in axes):
        return None
    full = [((axis.size or 0) - 1) * axis.stride + axis.kernel - sum(axis.given_pads) for axis in axes]
    if math.prod(wanted[2:]) < math.prod(full):
        return f"its output_shape {wanted[2:]} is smaller than the {full} that its windows cover"
    return None
