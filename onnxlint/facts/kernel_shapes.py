"""Standard ops for which the inference libraries guess, or say something else than ONNX Runtime's kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from onnxlint.facts.expressions import size_at, slice_range
from onnxlint.facts.known import SYMBOL, UNKNOWN, Dim, Known, Outline, SymbolicShape, unproven
from onnxlint.model.graph import Node

_ORDINARY_SIZE = 256


@dataclass(frozen=True)
class Op:
    """One output of a node."""

    node: Node
    inputs: Sequence[Known | None]
    """None for one that is left out."""
    position: int
    inferred: SymbolicShape | None

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int) -> Known:
        return (self.inputs[position] or UNKNOWN) if self.has(position) else UNKNOWN

    def numbers(self, name: str, position: int) -> list[int] | None:
        """An operand that is an attribute in some opsets and an input in others. Empty if left out."""
        if not self.has(position):
            given = self.node.attribute(name, [])
            return given if isinstance(given, list) else None
        array = self.input(position).array
        return None if array is None or array.dtype.kind not in "iu" else array.ravel().tolist()

    def rank_only(self) -> Outline:
        data = self.input(0).shape
        return None if data is None else [None] * len(data)


def _squeeze(op: Op) -> Outline:
    data, axes = op.input(0), op.numbers("axes", 1)
    if axes:
        return op.inferred
    if axes is None:
        count = math.prod(op.input(1).static or (0,))
        return [None] * (len(data.shape) - count) if data.shape and count else None
    # It drops every size of 1, and a dynamic size may be one.
    return None if data.static is None else [size for size in data.static if size != 1]


def _like_data(op: Op) -> Outline:
    return op.input(0).shape


def _expand(op: Op) -> Outline:
    return None if op.input(0).shape is None else op.inferred


def _split(op: Op) -> Outline:
    data = op.input(0).shape
    if data is None or op.numbers("split", 1) is not None:
        return op.inferred
    dims: list[Dim | None] = list(data)
    sizes = op.input(1).elements
    dims[op.node.attribute("axis", 0)] = sizes[op.position] if sizes else None
    return dims


def _pad(op: Op) -> Outline:
    return op.rank_only() if op.numbers("axes", 3) is None else op.inferred


def _nonzero(op: Op) -> Outline:
    data = op.input(0).shape
    if data is None:
        return [None, None]
    return op.inferred if data else [1, None]


def _range(op: Op) -> Outline:
    arrays = [op.input(position).array for position in range(3)]
    if any(array is None for array in arrays):
        # The library takes a dynamic operand for positive.
        return [None] if not op.inferred or isinstance(op.inferred[0], int) else op.inferred
    start, limit, step = (array.flat[0] for array in arrays if array is not None)
    count = max(math.ceil((float(limit) - float(start)) / float(step)), 0)
    return [count] if op.inferred in (None, (count,)) else [unproven(count)]


def _cuts(op: Op) -> dict[int, tuple[Dim | None, Dim | None, int | None]] | None:
    """The start, end and step of a Slice, by axis."""
    rank, axes, steps = len(op.input(0).shape or ()), op.numbers("axes", 3), op.numbers("steps", 4)
    starts = op.input(1).elements if op.has(1) else op.numbers("starts", 1)
    ends = op.input(2).elements if op.has(2) else op.numbers("ends", 2)
    if axes == [] and (lengths := (len(starts),) if starts is not None else op.input(1).static):
        axes = list(range(min(lengths[0], rank)))
    if not axes:
        return None
    if steps == []:
        steps = [1] * len(axes)
    return {
        range(rank)[axis]: (
            starts[at] if starts else None,
            ends[at] if ends else None,
            steps[at] if steps else None,
        )
        for at, axis in enumerate(axes)
    }


def _taken(size: Dim, start: Dim | None, end: Dim | None, step: int | None) -> range | None:
    if not (isinstance(size, int) and isinstance(start, int) and isinstance(end, int) and step):
        return None
    return slice_range(size, start, end, step)


def _slice(op: Op) -> Outline:
    data = op.input(0).shape
    if data is None or (cuts := _cuts(op)) is None:
        return op.rank_only()
    dims: list[Dim | None] = list(data)
    for axis, cut in cuts.items():
        if (taken := _taken(data[axis], *cut)) is not None:
            dims[axis] = len(taken)
        elif op.inferred and cut[2] and not isinstance(op.inferred[axis], int) and not _counts_back(cut[1]):
            dims[axis] = op.inferred[axis]
        else:
            dims[axis] = None  # the library takes the data for long enough
    return dims


def _counts_back(end: Dim | None) -> bool:
    """Whether a dynamic end is negative at ordinary sizes. The library takes it for positive."""
    if end is None or isinstance(end, int):
        return False
    return (size_at(end, dict.fromkeys(SYMBOL.findall(str(end)), _ORDINARY_SIZE)) or 0) < 0


def sliced_elements(op: Op) -> list[Dim] | None:
    """For a Slice of a list of sizes."""
    elements = op.input(0).elements
    try:
        cuts = _cuts(op) if elements is not None else None
    except (IndexError, TypeError):
        return None
    if elements is None or cuts is None or (taken := _taken(len(elements), *cuts[0])) is None:
        return None
    return [elements[index] for index in taken]


def _resize(op: Op) -> Outline:
    data, node = op.input(0).shape, op.node
    if data is None or op.inferred is None or len(op.inferred) != len(data):
        return op.inferred
    axes = [range(len(data))[axis] for axis in node.attribute("axes", range(len(data)))]
    dims: list[Dim | None] = list(op.inferred)
    if op.has(3) and op.input(3).static != (0,):
        if node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch":
            return dims
        return [unproven(dim) if axis in axes else dim for axis, dim in enumerate(op.inferred)]
    scales = node.attribute("scales", op.input(2 if op.has(2) else 1).array)
    if scales is None:
        return [None if axis in axes else size for axis, size in enumerate(data)]
    for axis, scale in zip(axes, scales, strict=True):
        if isinstance(size := data[axis], int):
            # The kernel multiplies in float32.
            dims[axis] = math.floor(np.float32(scale) * np.float32(size))
    return dims


def _pool(op: Op) -> Outline:
    data, node = op.input(0).shape, op.node
    if data is None or op.inferred is None:
        return op.inferred
    kernel, mode = node.attribute("kernel_shape"), node.attribute("auto_pad", "NOTSET")
    count = len(kernel)
    strides, dilations = (node.attribute(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.attribute("pads") or [0] * 2 * count
    dims: list[Dim | None] = list(op.inferred)
    for at, size in enumerate(data[2:]):
        if not isinstance(size, int):
            continue
        stride, before, padding = strides[at], pads[at], pads[at] + pads[at + count]
        if mode == "VALID":
            before = padding = 0
        elif mode.startswith("SAME"):
            padding = (math.ceil(size / stride) - 1) * stride + kernel[at] - size  # with no dilation
            before = math.trunc((padding + 1) / 2 if mode == "SAME_LOWER" else padding / 2)
        steps = (size + padding - dilations[at] * (kernel[at] - 1) - 1) / stride
        # Releases differ on a last window that starts in the padding, and on one larger than the input.
        if node.attribute("ceil_mode"):
            old = math.ceil(steps) + 1
            new = old - 1 if (old - 1) * stride >= size + before else old
        else:
            old, new = math.trunc(steps + 1), math.trunc(steps) + 1
        dims[at + 2] = new if new == old else unproven(max(new, 0))
    return dims


def _conv_transpose(op: Op) -> Outline:
    is_same = op.node.attribute("auto_pad", "").startswith("SAME")
    if op.inferred is None or not (is_same and any(op.node.attribute("output_padding", []))):
        return op.inferred
    return [*op.inferred[:2], *[None] * (len(op.inferred) - 2)]


def _prelu(op: Op) -> Outline:
    """The kernel also broadcasts the data to the slope."""
    data, slope = op.input(0).shape, op.input(1).shape
    if data is None or slope is None or len(slope) > len(data):
        return None
    padded = (1,) * (len(data) - len(slope)) + slope
    return [other if size == 1 else size for size, other in zip(data, padded, strict=True)]


def _selection(op: Op) -> Outline:
    """Compress and Unique, which flatten their input unless they have an axis."""
    data, axis = op.input(0).shape, op.node.attribute("axis")
    if axis is None or op.position > 0:
        return op.inferred
    if data is None:
        return None
    if op.inferred is not None and len(op.inferred) == len(data):
        return op.inferred
    dims: list[Dim | None] = list(data)
    dims[axis] = None
    return dims


def _standard_attention(op: Op) -> Outline:
    """The library takes an operand of unknown rank for absent, and onnx an unknown size for 0."""
    operands = [op.input(position) for position in (0, 1, 2, 4, 5) if op.has(position)]
    if op.inferred is None or any(known.shape is None for known in operands):
        return None
    if op.position == 3 and any(known.static is None for known in operands):
        return [*op.inferred[:-1], None]
    return [None if dim == 0 else dim for dim in op.inferred]


def _mel_weight_matrix(op: Op) -> Outline:
    """The library swaps the axes."""
    return op.inferred if op.input(0).array is not None and op.input(1).array is not None else [None, None]


CORRECTIONS: dict[str, Callable[[Op], Outline]] = {
    "Squeeze": _squeeze,
    "Expand": _expand,
    "Split": _split,
    "Pad": _pad,
    "NonZero": _nonzero,
    "Range": _range,
    "Slice": _slice,
    "Resize": _resize,
    "Upsample": _resize,
    "ConvTranspose": _conv_transpose,
    "PRelu": _prelu,
    "Compress": _selection,
    "Unique": _selection,
    "Attention": _standard_attention,
    "MelWeightMatrix": _mel_weight_matrix,
    "GroupNormalization": _like_data,
    "MeanVarianceNormalization": _like_data,
    "MaxPool": _pool,
    "AveragePool": _pool,
    "LpPool": _pool,
}
