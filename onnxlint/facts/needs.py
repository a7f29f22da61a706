"""What the kernel of each op needs of the sizes of its operands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Literal, NamedTuple

from onnxlint.facts.arithmetic import Formula, written
from onnxlint.facts.formulas import Formulas, SizeFormulas, reshape_target
from onnxlint.facts.shapes import BROADCASTING_OPS, Shapes
from onnxlint.model.graph import Node, Value

Relation = Literal["equal", "broadcast", "multiple", "at_least", "at_most"]
POOLS = ("MaxPool", "AveragePool", "LpPool")
CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv", "ConvTranspose")

_MOST_VIEWS = 8
_MOST_OPERANDS = 8


class Need(NamedTuple):
    """The product of `left` must stand in this relation to the product of `right`."""

    relation: Relation
    left: Sequence[Formula | None]
    right: Sequence[Formula | None]
    axis: int | None = None
    is_of_features: bool = False
    """Whether weights fix this size, as they do the number of channels."""


class _Operands:
    def __init__(self, node: Node, shapes: Shapes, formulas: SizeFormulas) -> None:
        self.node, self.shapes, self.formulas = node, shapes, formulas

    def shape(self, position: int) -> Formulas:
        """Empty where it is unknown."""
        return self.formulas.shape(self.node.input(position)) or []

    def elements(self, position: int, attribute: str = "") -> Formulas:
        """Of an input, or of the attribute that it was in earlier opsets. Empty where they are unknown."""
        if self.node.input(position) is None:
            given = self.node.attribute(attribute, [])
            return given if isinstance(given, list) else [given]
        return self.formulas.elements(self.node.input(position)) or []

    @property
    def result(self) -> Formulas:
        return self.formulas.shape(self.node.output()) or []


def needs(node: Node, shapes: Shapes, formulas: SizeFormulas) -> list[Need]:
    find = None if node.domain or node.body else _NEEDS.get(node.op_type)
    found: list[Need] = []
    # An operand may be of unknown rank, or the node malformed, which other rules report.
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        found.extend(find(_Operands(node, shapes, formulas)) if find else ())
    return found


def _stretching(one: Formulas, other: Formulas) -> Iterator[Need]:
    for axis in range(-min(len(one), len(other)), 0):
        if one[axis] != other[axis] and 1 not in (one[axis], other[axis]):
            yield Need("broadcast", [one[axis]], [other[axis]], axis)


def _alike(one: Formulas, other: Formulas) -> Iterator[Need]:
    if len(one) == len(other):
        yield from (Need("equal", [size], [other[axis]], axis) for axis, size in enumerate(one))


def _broadcast(op: _Operands) -> Iterator[Need]:
    shapes = [op.shape(position) for position in range(min(len(op.node.inputs), _MOST_OPERANDS))]
    for one, other in combinations(shapes, 2):
        yield from _stretching(one, other)


def _expand(op: _Operands) -> Iterator[Need]:
    yield from _stretching(op.shape(0), op.elements(1))


def _concat(op: _Operands) -> Iterator[Need]:
    first, *others = filter(None, map(op.shape, range(len(op.node.inputs))))
    joined = op.node.attribute("axis", 0) % len(first)
    for other in others:
        yield from (need for need in _alike(first, other) if need.axis != joined)


def _matmul(op: _Operands) -> Iterator[Need]:
    first, second = op.shape(0), op.shape(3 if op.node.is_op("QLinearMatMul") else 1)
    yield Need("equal", [first[-1]], [second[-min(len(second), 2)]])
    yield from _stretching([*first[:-2], 1, 1], [*second[:-2], 1, 1])


def _gemm(op: _Operands) -> Iterator[Need]:
    inner = op.shape(0)[0 if op.node.attribute("transA", 0) else 1]
    yield Need("equal", [inner], [op.shape(1)[1 if op.node.attribute("transB", 0) else 0]])
    yield from _stretching(op.result, op.shape(2))


def _einsum(op: _Operands) -> Iterator[Need]:
    terms = op.node.attribute("equation", "").replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str, Formula | None] = {}
    for position, term in enumerate(terms):
        shape, (head, _, tail) = op.shape(position), term.partition("...")
        named = [*zip(head, shape, strict=False), *zip(tail[::-1], shape[::-1], strict=False)]
        for letter, size in named:
            if size != 1:
                yield Need("broadcast", [sizes.setdefault(letter, size)], [size])


def _convolution(op: _Operands) -> Iterator[Need]:
    data, weights = op.shape(0), op.shape(3 if op.node.is_op("QLinearConv") else 1)
    if len(data) == len(weights) > 2:
        channels = (
            weights[:1] if op.node.is_op("ConvTranspose") else [weights[1], op.node.attribute("group", 1)]
        )
        yield Need("equal", [data[1]], channels, 1, is_of_features=True)
        yield from _windows(op)


def _windows(op: _Operands) -> Iterator[Need]:
    yield from (Need("at_least", [size], [1]) for size in op.result[2:])


def _per_channel(op: _Operands) -> Iterator[Need]:
    yield Need("equal", [op.shape(0)[1]], [op.shape(1)[0]], 1, is_of_features=True)


def _layer_normalization(op: _Operands) -> Iterator[Need]:
    for need in _stretching(op.shape(0), op.shape(1)):
        if isinstance(need.right[0], int):
            yield need._replace(relation="equal", is_of_features=len(op.shape(1)) == 1)


def _recurrent(op: _Operands) -> Iterator[Need]:
    data, batch_axis = op.shape(0), 0 if op.node.attribute("layout", 0) else 1
    yield Need("equal", [data[2]], [op.shape(1)[2]], 2, is_of_features=True)
    if lengths := op.shape(4):
        yield Need("equal", [data[batch_axis]], lengths)
    for state in filter(None, (op.shape(5), op.shape(6))):
        yield Need("equal", [data[batch_axis]], [state[batch_axis]], batch_axis)


def _reshape(op: _Operands) -> Iterator[Need]:
    source, target = op.formulas.shape(op.node.input(0)), op.formulas.elements(op.node.input(1))
    if source is not None and target is not None:
        rest = [size for size in reshape_target(op.node, source, target) if size != -1]
        yield Need("equal" if len(rest) == len(target) else "multiple", source, rest)


def _split(op: _Operands) -> Iterator[Need]:
    axis = op.node.attribute("axis", 0)
    if parts := op.elements(1, "split"):
        yield Need("equal", [op.shape(0)[axis]], [_total(parts)], axis)
    elif op.node.input(1) is None and op.node.opset < 18:
        yield Need("multiple", [op.shape(0)[axis]], [len(op.node.outputs)], axis)


def _split_to_sequence(op: _Operands) -> Iterator[Need]:
    axis, parts = op.node.attribute("axis", 0), op.elements(1)
    if op.shape(1):
        yield Need("equal", [op.shape(0)[axis]], [_total(parts)], axis)


def _sequence_at(op: _Operands) -> Iterator[Need]:
    """Of the equal parts that a tensor was split into."""
    sequence, reach = op.node.input(0), _reach(op)
    split = sequence.producer if sequence else None
    if split is None or not split.is_op("SplitToSequence") or reach is None:
        return
    whole, axis = _Operands(split, op.shapes, op.formulas), split.attribute("axis", 0)
    if not whole.shape(1):
        [each] = whole.elements(1) if split.input(1) else [1]
        yield Need("at_least", [whole.shape(0)[axis]], [written("{} * {} + 1", reach - 1, each)], axis)


def _total(parts: Formulas) -> Formula | None:
    return written(" + ".join(["{}"] * len(parts)), *parts) if parts else None


def _squeeze(op: _Operands) -> Iterator[Need]:
    for axis in op.elements(1, "axes"):
        if isinstance(axis, int):
            yield Need("equal", [op.shape(0)[axis]], [1], axis)


def _top_k(op: _Operands) -> Iterator[Need]:
    axis = op.node.attribute("axis", -1)
    yield Need("at_least", [op.shape(0)[axis]], [op.elements(1, "k")[0]], axis)


def _reach(op: _Operands, column: int | None = None) -> int | None:
    """How long an axis must be for constant indices; `column` is of those that have one for each axis."""
    indices = op.shapes.array(op.node.input(1))
    if indices is None or not indices.size:
        return None
    own = indices if column is None else indices[..., column]
    return max(int(own.max()) + 1, -int(own.min()))


def _gather(op: _Operands) -> Iterator[Need]:
    axis = op.node.attribute("axis", 0)
    size = op.shape(0)[axis]
    if not isinstance(size, int) and (reach := _reach(op)):
        yield Need("at_least", [size], [reach], axis)
    elif isinstance(size, int) and (counting := _counting(op.node.input(1))):
        start, step = (op.shapes.array(counting.input(position)) for position in (0, 2))
        length = op.formulas.shape(counting.output())
        if start is not None and step is not None and length and step.tolist() == 1:
            yield Need("at_most", length, [size - int(start.item())])


def _counting(indices: Value | None) -> Node | None:
    """The Range that the indices are."""
    for _ in range(_MOST_VIEWS):
        if indices is None or (node := indices.producer) is None:
            return None
        if node.is_op("Range"):
            return node
        indices = node.input(0) if node.is_op("Unsqueeze", "Reshape", "Expand", "Identity", "Cast") else None
    return None


def _by_elements(op: _Operands) -> Iterator[Need]:
    data, indices = op.shape(0), op.shape(1)
    indexed = op.node.attribute("axis", 0) % len(data)
    for axis, size in enumerate(data):
        yield Need("at_least", [size], [_reach(op) if axis == indexed else indices[axis]], axis)
    yield from _alike(indices, op.shape(2))


def _by_tuples(op: _Operands) -> Iterator[Need]:
    data, indices, first = op.shape(0), op.shape(1), op.node.attribute("batch_dims", 0)
    if not data or not isinstance(depth := indices[-1], int):
        return
    for column in range(depth):
        yield Need("at_least", [data[first + column]], [_reach(op, column)], first + column)
    if op.node.is_op("ScatterND"):
        yield from _alike(op.shape(2), [*indices[:-1], *data[depth:]])


def _pad(op: _Operands) -> Iterator[Need]:
    data, pads = op.shape(0), op.elements(1, "pads")
    axes = op.elements(3) if op.node.input(3) else range(len(data))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if not isinstance(axis, int) or before == after == 0:
            continue
        if op.node.attribute("mode") == "reflect":
            yield Need("at_least", [data[axis]], [written("max({}, {}) + 1", before, after)], axis)
        elif isinstance(before, int) and isinstance(after, int) and before + after < 0:
            yield Need("at_least", [data[axis]], [-before - after], axis)


def _resize(op: _Operands) -> Iterator[Need]:
    """The kernel does not interpolate between the samples of a batch."""
    sizes, interpolates = op.elements(3), op.node.attribute("mode", "nearest") != "nearest"
    if interpolates and len(sizes) == len(op.shape(0)) > 3 and "axes" not in op.node.attributes:
        yield Need("equal", op.shape(0)[:1], sizes[:1], 0)


def _space_to_depth(op: _Operands) -> Iterator[Need]:
    yield from (Need("multiple", [size], [op.node.attribute("blocksize")]) for size in op.shape(0)[2:])


def _stft(op: _Operands) -> Iterator[Need]:
    yield Need("at_least", [op.shape(0)[1]], [(op.elements(3) or op.shape(2))[0]], 1)


def _same_first_axis(first: int, second: int) -> Callable[[_Operands], Iterator[Need]]:
    def find(op: _Operands) -> Iterator[Need]:
        yield Need("equal", [op.shape(first)[0]], [op.shape(second)[0]], 0)

    return find


def _suppression(op: _Operands) -> Iterator[Need]:
    boxes, scores = op.shape(0), op.shape(1)
    yield from _alike(boxes[:2], [scores[0], scores[2]])


def _something_to_choose(op: _Operands) -> Iterator[Need]:
    axis = op.node.attribute("axis", 0)
    yield Need("at_least", [op.shape(0)[axis]], [1], axis)


_NEEDS: dict[str, Callable[[_Operands], Iterator[Need]]] = {
    **dict.fromkeys((*BROADCASTING_OPS, "PRelu", "BitwiseAnd", "BitwiseOr", "BitwiseXor"), _broadcast),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul"), _matmul),
    **dict.fromkeys(CONVOLUTIONS, _convolution),
    **dict.fromkeys(POOLS, _windows),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _per_channel),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_normalization),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    **dict.fromkeys(("GatherElements", "ScatterElements", "Scatter"), _by_elements),
    **dict.fromkeys(("GatherND", "ScatterND"), _by_tuples),
    **dict.fromkeys(("ArgMax", "ArgMin"), _something_to_choose),
    "Concat": _concat,
    "Einsum": _einsum,
    "Expand": _expand,
    "Gather": _gather,
    "Gemm": _gemm,
    "GridSample": _same_first_axis(0, 1),
    "NonMaxSuppression": _suppression,
    "Pad": _pad,
    "Reshape": _reshape,
    "Resize": _resize,
    "RoiAlign": _same_first_axis(1, 2),
    "STFT": _stft,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "SequenceAt": _sequence_at,
    "Squeeze": _squeeze,
    "TopK": _top_k,
}
