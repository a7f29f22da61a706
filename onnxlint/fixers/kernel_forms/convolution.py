"""Forms of the convolutions."""

import math

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.windows import Axis, axes_of
from onnxlint.fixers import Bound
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.pooling import plain_pads
from onnxlint.fixers.kernel_forms.table import LOSES_INFINITY, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

_MOST_PLACES = 2**20


@kernel_form("Conv", "ConvInteger", "QLinearConv")
@form("the same op with explicit pads")
def with_explicit_pads(site: Site) -> str:
    """Precondition: SAME padding, of which the part at the start is the same for every size."""
    axes = axes_of(site.facts, site.node, weights=3 if site.node.op_type == "QLinearConv" else 1)
    require(axes and axes[0].is_same, "SAME padding")
    return site.same_op(*site.inputs, auto_pad=None, pads=plain_pads(axes))


@kernel_form("Conv")
@form("a Conv whose weights have zeros in place of the dilations", caveat=LOSES_INFINITY, bound=Bound())
def with_spread_weights(site: Site) -> str:
    """Precondition: a static kernel."""
    axes, weights = axes_of(site.facts, site.node), site.inputs[1]
    require(any(axis.dilation > 1 for axis in axes) and site.opset >= 11, "a dilation, and opset 11")
    zero = dtypes.convert(np.array(0), site.dtype)
    weights = site.pad(weights, [0] * (len(axes) + 4) + [1] * len(axes), zero)
    for at, axis in enumerate(axes, 2):
        places = np.full(axis.extent, axis.kernel)
        places[:: axis.dilation] = range(axis.kernel)
        weights = site.op("Gather", weights, site.ints(places.tolist()), axis=at)
    return site.same_op(site.x, weights, *site.inputs[2:], dilations=None, kernel_shape=None)


@kernel_form("ConvTranspose")
@form("a ConvTranspose that only crops, and a Pad for what goes beyond its full result")
def transposed_with_plain_pads(site: Site) -> str:
    """Precondition: a known kernel, and for an output_shape, static spatial sizes."""
    axes = axes_of(site.facts, site.node)
    rank = len(axes)
    extras, wanted = site.get("output_padding") or [0] * rank, site.get("output_shape") or [None] * rank
    require(
        axes and len(extras) == rank and len(wanted) >= rank, "a known kernel, and attributes of its rank"
    )
    crops = [crops_of(*each) for each in zip(axes, extras, wanted[-rank:], strict=True)]
    pads = [crop[0] for crop in crops] + [crop[1] for crop in crops]
    plain = dict.fromkeys(("auto_pad", "output_padding", "output_shape"))
    if min(pads) >= 0:
        return site.same_op(*site.inputs, pads=pads, **plain)
    result = site.same_op(*site.inputs[:2], pads=[max(pad, 0) for pad in pads], **plain)
    added = [max(-pad, 0) for pad in pads]
    result = site.pad(
        result, [0, 0, *added[:rank], 0, 0, *added[rank:]], dtypes.convert(np.array(0), site.dtype)
    )
    return site.op("Add", result, site.reshape(site.inputs[2], [-1, *[1] * rank])) if site.has(2) else result


def crops_of(axis: Axis, extra: int, wanted: int | None) -> tuple[int, int]:
    """What each end loses of the full result. It gains zeros where that is negative."""
    if wanted is None and not axis.is_same:
        return axis.given_pads[0], axis.given_pads[1] - extra
    total = extra + axis.extent - axis.stride
    if wanted is not None:
        require(axis.size, "static spatial sizes")
        total += (axis.size or 0) * axis.stride - wanted
    before = total // 2 if axis.auto_pad == "SAME_UPPER" else total - total // 2
    if wanted is not None:
        before = max(before, 0)  # an output_shape grows at the end
    return before, total - before - extra


@kernel_form("Col2Im")
@form("ScatterElements")
def columns_by_scatter(site: Site) -> str:
    """Precondition: a constant image_shape and block_shape, and static sizes of the columns."""
    sizes, block = site.array(1), site.array(2)
    rank, (rows, count) = len(sizes), (site.dims()[1:] + [None] * 2)[:2]
    require(rows and count and math.prod(block) * count <= _MOST_PLACES, "columns of static, moderate sizes")
    strides, dilations = (np.array(site.get(name, [1] * rank)) for name in ("strides", "dilations"))
    starts, ends = np.reshape(site.get("pads", [0] * 2 * rank), (2, rank))
    counts = (sizes + starts + ends - (block - 1) * dilations - 1) // strides + 1
    require(counts.min() > 0 and math.prod(counts) == count, "as many columns as blocks")
    taps, corners = (np.indices(shape.tolist()).reshape(rank, -1).T for shape in (block, counts))
    places = (taps[:, None] * dilations + corners * strides - starts).reshape(-1, rank)
    # What falls in the padding goes to one more place at the end, which is then cut off.
    total, is_inside = int(math.prod(sizes)), ((places >= 0) & (places < sizes)).all(axis=1)
    indices = np.where(is_inside, np.ravel_multi_index(tuple(places.T), sizes, mode="clip"), total)
    channels = int((rows or 0) // math.prod(block))
    updates = site.reshape(site.x, [0, channels, len(indices)])
    shape = site.op("Shape", updates)
    image_shape = site.op("Concat", site.slice(shape, 0, 0, 2), site.ints([total + 1]), axis=0)
    operands = (
        site.op("Expand", site.number(0), image_shape),
        site.op("Expand", site.ints(indices.tolist()), shape),
    )
    flat = site.op("ScatterElements", *operands, updates, axis=2, reduction="add")
    return site.reshape(site.slice(flat, 2, 0, total), [0, 0, *sizes.tolist()])
