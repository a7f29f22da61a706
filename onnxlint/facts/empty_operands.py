"""Which kernels do not take a tensor with a size of 0, by release."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.facts.demands import Symbols
from onnxlint.facts.expressions import size_at
from onnxlint.facts.operands import integers
from onnxlint.model.graph import Node, Value
from onnxlint.releases import Release

_MOST_STEPS = 8

Shape = Sequence[int | None]
_Picker = Callable[[Facts, Node, Sequence[Shape]], Shape]


@dataclass(frozen=True)
class Refusal:
    what: str
    sizes: _Picker
    """Those that may not be 0."""
    fixed_in: int | None = None
    crashes: bool = False


def _data(axes: slice) -> _Picker:
    return lambda facts, node, shapes: shapes[0][axes]


def _reduced(facts: Facts, node: Node, shapes: Sequence[Shape]) -> Shape:
    axes = integers(facts, node, "axes", 1)
    if axes is None or (not axes and node.attribute("noop_with_empty_axes", 0)):
        return []
    return [shapes[0][axis] for axis in axes] if axes else shapes[0]


def _padded(facts: Facts, node: Node, shapes: Sequence[Shape]) -> Shape:
    pads, data = integers(facts, node, "pads", 1), shapes[0]
    if not pads or node.attribute("mode", "constant") == "constant" or len(pads) != 2 * len(data):
        return []
    return [size for axis, size in enumerate(data) if pads[axis] > 0 or pads[axis + len(data)] > 0]


def _stretched(facts: Facts, node: Node, shapes: Sequence[Shape]) -> Shape:
    result = facts.shapes.expected(node.output()) or ()
    return [size for size, new in zip(shapes[0], result, strict=False) if isinstance(new, int) and new > 0]


def _inner(facts: Facts, node: Node, shapes: Sequence[Shape]) -> Shape:
    return [shapes[0][0 if node.attribute("transA", 0) else 1]]


def _contracted(facts: Facts, node: Node, shapes: Sequence[Shape]) -> Shape:
    return [size for shape in shapes for size in shape] if len(shapes) > 1 else []


def _along_axis(default: int) -> _Picker:
    return lambda facts, node, shapes: [shapes[0][node.attribute("axis", default)]]


_NO_AREA = Refusal("an input that is empty but for its batch", _data(slice(2, None)))
_REDUCTIONS = "Min Mean Sum Prod L1 L2 LogSum LogSumExp SumSquare".split()  # noqa: SIM905
_REFUSALS = {
    **{f"Reduce{name}": Refusal("an empty axis", _reduced, 17) for name in _REDUCTIONS},
    "ReduceMax": Refusal("an empty axis", _reduced, 21),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "MaxPool", "AveragePool"), _NO_AREA),
    "Pad": Refusal("an empty axis to copy from", _padded),
    "Resize": Refusal("an empty axis to stretch", _stretched),
    "Gemm": Refusal("an inner size of 0", _inner, 20),
    "Einsum": Refusal("an empty operand", _contracted, 25, crashes=True),
    "OneHot": Refusal("empty indices", _data(slice(None)), 27, crashes=True),
    "LpNormalization": Refusal("an empty axis", _along_axis(-1), 30, crashes=True),
    "LSTM": Refusal("an empty batch", _data(slice(1, 2)), crashes=True),
    "GRU": Refusal("an empty batch or sequence", _data(slice(2)), crashes=True),
}
OPS = tuple(_REFUSALS)


def refusal(facts: Facts, node: Node, symbols: Symbols, release: Release) -> Refusal | None:
    """For a node of one of `OPS`, at these sizes."""
    found = _REFUSALS[node.op_type]
    if found.fixed_in and release.minor >= found.fixed_in:
        return None
    if node.op_type.startswith("Reduce") and node.attribute("keepdims", 1) and release.minor < 17:
        return None  # the axis then just stays empty
    formulas = [facts.demands.formulas.shape(value) or [] for value in node.inputs]
    shapes = []
    for shape in formulas:
        shapes.append([size_at(size, symbols) for size in shape])
    try:
        return found if 0 in found.sizes(facts, node, shapes) else None
    except (IndexError, TypeError):
        return None  # the rank is unknown, or the node is malformed


def reshape_fails(facts: Facts, node: Node, symbols: Symbols, *, is_optimized: bool) -> str | None:
    """Why a Reshape fails at these sizes, if they make its input empty."""
    formulas = facts.demands.formulas
    source = [size_at(size, symbols) for size in formulas.shape(node.input(0)) or []]
    if 0 not in source:
        return None
    target = [size_at(size, symbols) for size in formulas.elements(node.input(1)) or []]
    if not target or None in source + target:
        return None
    copies = not node.attribute("allowzero", 0)
    fault, asked = _fault(source, target, copies=copies), f"it then reshapes {source} to {target}"
    folded = _folded_target(facts, node) if is_optimized else None
    if (
        folded
        and bool(other := _fault(source, folded, copies=True)) != bool(fault)
        and _is_alone(facts, node)
    ):
        fault, asked = other, f"{asked}, which the optimizer writes as {folded}"
    return f"{asked}, and {fault}" if fault else None


def _fault(source: Shape, target: Shape, *, copies: bool) -> str | None:
    if copies and 0 in target[len(source) :]:
        return "takes the 0 to mean a size of its input, which has no such axis"
    sizes = [source[axis] if size == 0 and copies else size for axis, size in enumerate(target)]
    if -1 in sizes:
        return "cannot work out the -1 beside a size of 0" if 0 in sizes and copies else None
    if 0 in target and 0 not in sizes:
        return f"takes the 0 to mean a size of its input, which gives {sizes}"
    return None


def gets_an_inferred_size(facts: Facts, node: Node) -> bool:
    """Whether the optimizer gives a Reshape a constant shape with a -1 in it."""
    return -1 in (_folded_target(facts, node) or ()) and _is_alone(facts, node)


def _is_alone(facts: Facts, reshape: Node) -> bool:
    """The optimizer leaves a shape that other nodes read too."""
    return facts.merged_flow.sole_use(facts.flow.source(reshape.input(1))) is not None


def _folded_target(facts: Facts, node: Node) -> list[int] | None:
    """The constant that ReshapeFusion makes of a Concat: 0 for each size that is copied, -1 for one other."""
    concat = facts.flow.producer(node.input(1), "Concat")
    if concat is None or node.attribute("allowzero", 0):
        return None
    target: list[int] = []
    for part in concat.inputs:
        if (numbers := facts.shapes.array(part)) is not None and not _is_measured_at_run_time(facts, part):
            target += numbers.ravel().tolist()
        elif facts.shapes.static(part) != (1,):
            return None
        else:
            target.append(0 if _is_own_size(facts, node, part, len(target)) else -1)
    return target if target.count(-1) <= 1 else None


def _is_measured_at_run_time(facts: Facts, size: Value | None) -> bool:
    """The optimizer folds the Shape of a tensor only if all of it is fixed."""
    for _ in range(_MOST_STEPS):
        if size is None or (node := size.producer) is None:
            return False
        size = node.input(0)
        if node.is_op("Shape"):
            return facts.shapes.static(size) is None
    return False


def _is_own_size(facts: Facts, reshape: Node, size: Value | None, axis: int) -> bool:
    unsqueeze = facts.flow.producer(size, "Unsqueeze")
    gather = facts.flow.producer(unsqueeze.input(0), "Gather") if unsqueeze else None
    shape = facts.flow.producer(gather.input(0), "Shape") if gather else None
    if gather is None or shape is None or facts.flow.scalar(gather.input(1)) != axis:
        return False
    own, measured = (facts.shapes.of(each.input(0)) or () for each in (reshape, shape))
    return own[axis : axis + 1] == measured[axis : axis + 1]
