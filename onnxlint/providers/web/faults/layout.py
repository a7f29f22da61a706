"""Faults of the ops that move elements."""

from onnxlint.facts import Facts
from onnxlint.facts.operands import integers
from onnxlint.model.graph import Node
from onnxlint.providers.web.faults.table import JSEP, NATIVE, Sometimes, dims, is_given, rank

_PROMISED_BUFFERS = 8
"""For one shader. JSEP never asks a device for more."""
_MOST_BUFFERS = 16
"""That Chromium gives one shader on any device."""
_SMALL_SIZE, _USUAL_SIZE = 4, 2**20
"""They stand for a size that is not known."""
_LONGEST_VECTOR = 4
"""A shader keeps longer shapes in another way, which some do not expect."""


@JSEP.add("wrong", "Split")
def split_without_sizes(facts: Facts, node: Node) -> str | None:
    if is_given(node, 1) or "split" in node.attributes:
        return None
    axis, shape = node.attribute("axis", 0), facts.types.shape(node.input(0))
    if axis < 0:
        return "without the sizes of its parts, the kernel cannot take a negative axis"
    if shape is None or axis >= len(shape) or shape[axis] is None:
        return "without the sizes of its parts, the kernel needs an axis of a static size"
    return None


@JSEP.add("shader", "Split")
def split_into_many(facts: Facts, node: Node) -> str | None:
    if len(node.outputs) >= _PROMISED_BUFFERS:
        return f"its {len(node.outputs)} outputs and its input need more than a shader's 8 buffers"
    return None


@NATIVE.add("run", "Split")
def split_beyond_device(facts: Facts, node: Node) -> str | Sometimes | None:
    because = f"its {len(node.outputs)} outputs need more buffers than one shader may have"
    if len(node.outputs) >= _MOST_BUFFERS:
        return because
    if len(node.outputs) >= _PROMISED_BUFFERS:
        return Sometimes(because, "on devices with few buffers")
    return None


@JSEP.add("run", "Split")
def split_with_empty_part(facts: Facts, node: Node) -> str | None:
    are_empty = {0 in (facts.shapes.of(value) or ()) for value in node.outputs}
    return "one of its parts has no elements" if len(are_empty) == 2 else None


@JSEP.add("shader", "Pad")
def pad_wraps(facts: Facts, node: Node) -> str | None:
    return "the shader for mode=wrap does not compile" if node.attribute("mode") == "wrap" else None


@JSEP.add("wrong", "Pad")
def pad_axes(facts: Facts, node: Node) -> str | None:
    if not is_given(node, 3):
        return None
    if facts.types.dtype(node.input(3)) == "int32":
        return "its kernel reads only int64 axes"
    if min(integers(facts, node, "axes", 3) or [0]) < 0:
        return "its kernel takes no negative axis"
    return None


@JSEP.add("wrong", "Slice")
def slice_backwards(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "with a negative step, its kernel always starts at the last element and never reaches the first"
    starts, ends = integers(facts, node, "starts", 1), integers(facts, node, "ends", 2)
    steps, sizes = integers(facts, node, "steps", 4) or [], dims(facts, node)
    axes = integers(facts, node, "axes", 3) or list(range(len(steps)))
    if min(steps, default=1) > 0:
        return None
    if starts is None or ends is None:
        return Sometimes(because, "for most starts and ends")
    found = None
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        size = sizes[axis] if -len(sizes) <= axis < len(sizes) else None
        tried = [size] if size else [_SMALL_SIZE, _USUAL_SIZE]
        misread = [step < 0 and _is_misread(each, slice(start, end, step)) for each in tried]
        if all(misread):
            return because
        if any(misread):
            found = Sometimes(because, "at some input sizes")
    return found


def _is_misread(size: int, part: slice) -> bool:
    wanted = range(size)[part]
    count = len(range(wanted.start, max(wanted.stop, 0), part.step))
    return wanted != range(size)[:: part.step][:count]


@JSEP.add("run", "Slice")
def slice_of_nothing(facts: Facts, node: Node) -> str | None:
    starts, ends = integers(facts, node, "starts", 1) or [], integers(facts, node, "ends", 2) or []
    axes, steps = integers(facts, node, "axes", 3), integers(facts, node, "steps", 4)
    sizes = [size or _USUAL_SIZE for size in dims(facts, node)]
    if axes is None or steps is None or not sizes:
        return None
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        if step and -len(sizes) <= axis < len(sizes):
            first, last, _ = slice(start, end, step).indices(sizes[axis])
            if (max(last, 0) - max(first, 0)) / step <= -1:
                return "it starts beyond its end, and the kernel makes a negative size of that"
    return None


@JSEP.add("wrong", "Slice")
def slice_axes(facts: Facts, node: Node) -> str | None:
    axes, count = integers(facts, node, "axes", 3), rank(facts, node)
    if axes is None or not count:
        return None
    if not axes:
        lengths = dims(facts, node, 1) or [len(node.attribute("starts", [])) or None]
        if lengths[0] in (None, count):
            return None
        return "without axes, its kernel needs a start for every dim"
    from_front = [axis % count for axis in axes]
    return "its kernel takes the axes for sorted" if from_front != sorted(from_front) else None


@JSEP.add("shader", "GatherElements", "GatherND")
def gather_at_high_rank(facts: Facts, node: Node) -> str | None:
    if rank(facts, node) > _LONGEST_VECTOR:
        return f"its shader does not compile for data of more than {_LONGEST_VECTOR} dims"
    return None


@JSEP.add("shader", "Gather")
def gather_by_deep_indices(facts: Facts, node: Node) -> str | None:
    if rank(facts, node, 1) > _LONGEST_VECTOR:
        return f"its shader does not compile for indices of more than {_LONGEST_VECTOR} dims"
    return None


@JSEP.add("run", "GatherND")
def gathers_share_a_shader(facts: Facts, node: Node) -> str | None:
    def key(gather: Node) -> tuple[str | None, int]:
        return facts.types.dtype(gather.input(0)), rank(facts, gather)

    def result_rank(gather: Node) -> int:
        return len(facts.shapes.of(gather.output()) or ())

    first = next(other for other in facts.nodes_of("GatherND") if key(other) == key(node))
    if result_rank(first) != result_rank(node):
        return "it gets the shader of another GatherND, whose result has another rank"
    return None


@JSEP.add("run", "Conv", "ConvTranspose", "Gemm", "LayerNormalization", "DequantizeLinear", "Slice")
@NATIVE.add("run", "Conv", "ConvTranspose")
def unnamed_input(facts: Facts, node: Node) -> str | None:
    if node.inputs and not is_given(node, len(node.inputs) - 1):
        return "its last input has an empty name, which the kernel does not take for left out"
    return None


@JSEP.add("run", "Pad", "Slice")
def unnamed_axes(facts: Facts, node: Node) -> str | None:
    if len(node.inputs) > 3 and not is_given(node, 3):
        return "its axes have an empty name, which the kernel does not take for left out"
    return None
