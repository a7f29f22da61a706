"""Formulas for the sizes that symbolic inference leaves open, over input dims and counts of selections.

Inference gives up at a Min, a Div or a Where on sizes, and at most Slices of a dynamic axis. Here those are
followed, on request and without sympy. Like the expressions of `shapes`, a formula is no proof.
"""

import math
from collections.abc import Callable

import numpy as np

from onnxlint.facts import arithmetic
from onnxlint.facts.arithmetic import Formula, product, written
from onnxlint.facts.expressions import TO_THE_END
from onnxlint.facts.known import SYMBOL, Dim, Known, usual
from onnxlint.facts.shapes import NewSize, Shapes
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

COUNTING_OPS = ("NonZero", "NonMaxSuppression", "Compress", "Unique")
TOTALLING_OPS = ("ReduceSum", "ReduceMax")
Formulas = list[Formula | None]

_MOST_ELEMENTS = 32
_DEEPEST = 60
_FIRST_TOTAL = 10**9  # above the numbers that inference gives its own symbols


class SizeFormulas:
    def __init__(self, shapes: Shapes, types: Types) -> None:
        self._shapes, self._types = shapes, types
        self._of_symbol: dict[str, Formula | None] = {}
        self._of_value: dict[Value, Array | None] = {}
        self._of_shape: dict[Known, Formulas] = {}
        self._depth = 0
        self.totals: dict[str, Node] = {}
        """The symbols for single numbers that are reduced from the data and then serve as a size."""

    def of_dim(self, dim: Dim) -> Formula | None:
        if isinstance(dim := usual(dim), int):
            return dim
        text = str(dim)
        if "_d" not in text:
            return text
        if SYMBOL.fullmatch(text):
            return self._symbol(text)
        return written(SYMBOL.sub("{}", text), *map(self._symbol, SYMBOL.findall(text)))

    def shape(self, value: Value | None) -> Formulas | None:
        known = self._shapes.known(value)
        if known.shape is None:
            return None
        if known not in self._of_shape:
            self._of_shape[known] = [self.of_dim(dim) for dim in known.shape]
        return self._of_shape[known]

    def elements(self, value: Value | None) -> Formulas | None:
        """Of a small tensor that is computed from shapes and constants."""
        array = self._array(value)
        return None if array is None else list(array.ravel().tolist())

    def forget(self, dim: Dim) -> None:
        """From now on the dim has no formula."""
        self._of_shape = {}
        self._of_symbol |= {symbol: None for symbol in SYMBOL.findall(str(dim)) if symbol.startswith("_d")}

    def _symbol(self, symbol: str) -> Formula | None:
        if symbol in self._shapes.input_symbols:
            return symbol
        if symbol not in self._of_symbol:
            self._of_symbol[symbol] = None
            if self._depth < _DEEPEST:
                self._depth += 1
                self._of_symbol[symbol] = self._derive(symbol)
                self._depth -= 1
        return self._of_symbol[symbol]

    def _derive(self, symbol: str) -> Formula | None:
        if symbol in self._shapes.held:
            holder, index = self._shapes.held[symbol]
            elements = self.elements(holder)
            return elements[index] if elements else None
        source = self._shapes.symbols.get(symbol)
        if not isinstance(source, NewSize):
            return None
        node, axis = source.node, source.axis
        sizes = [str(next(iter((self._shapes.of(value) or ())[axis:]), "")) for value in node.outputs]
        if symbol not in sizes:
            return None
        if node.is_op(*COUNTING_OPS):
            return self._count(node, sizes.index(symbol), symbol)
        derive = None if node.domain else _DERIVED.get(node.op_type)
        try:
            return derive(_Axis(self, node, axis, sizes.index(symbol))) if derive else None
        except (LookupError, TypeError, ValueError):
            return None  # an operand is unknown, or the node is malformed

    def _count(self, node: Node, position: int, symbol: str) -> Formula | None:
        if node.is_op("Unique") and position == 2:
            return None  # one for each element of the input
        if node.is_op("NonZero") and self._shapes.of(node.input(0)) is None:
            shape = self._shapes.of(node.output()) or ()
            return symbol if str(shape[-1]) == symbol else None  # the other is the rank
        return symbol

    def _array(self, value: Value | None) -> Array | None:
        while value and value.argument:
            value = value.argument
        if value is None:
            return None
        if value not in self._of_value:
            self._of_value[value] = None
            shape = self._shapes.static(value)
            if shape is not None and math.prod(shape) <= _MOST_ELEMENTS and self._depth < _DEEPEST:
                self._depth += 1
                self._of_value[value] = self._compute(value, shape)
                self._depth -= 1
        return self._of_value[value]

    def _compute(self, value: Value, shape: tuple[int, ...]) -> Array | None:
        known, node = self._shapes.known(value), value.producer
        if known.array is not None:
            return arithmetic.of_numbers(known.array)
        is_open = any(str(size) in self._shapes.held for size in known.sizes or ())
        if known.sizes is not None and not (is_open and node and node.is_op(*arithmetic.OPS)):
            return np.array([self.of_dim(size) for size in known.sizes], object).reshape(shape)
        if node and node.is_op("Size") and (sizes := self.shape(node.input(0))) is not None:
            return np.array(product(sizes), object)
        if node is None or not node.is_op(*arithmetic.OPS) or not node.inputs:
            return None
        operands = [self._array(operand) for operand in node.inputs]
        if node.is_op(*TOTALLING_OPS) and operands[0] is None and math.prod(shape) == 1:
            symbol = f"_d{_FIRST_TOTAL + len(self.totals)}"
            self.totals[symbol] = node
            return np.full(shape, symbol, object)
        if node.is_op("Concat"):
            operands = [self._or_unknown(*pair) for pair in zip(operands, node.inputs, strict=True)]
        return arithmetic.apply(node, operands, self._types.dtype(value), shape)

    def _or_unknown(self, array: Array | None, value: Value | None) -> Array | None:
        shape = self._shapes.static(value)
        return np.full(shape, None, object) if array is None and shape is not None else array


class _Axis:
    """One axis of one output of a node. What is asked of it raises ValueError where it is unknown."""

    def __init__(self, formulas: SizeFormulas, node: Node, axis: int, position: int) -> None:
        self.formulas, self.node, self.axis, self.position = formulas, node, axis, position

    @property
    def data(self) -> Formulas:
        if (shape := self.formulas.shape(self.node.input(0))) is None:
            raise ValueError
        return shape

    def operand(self, position: int) -> Formulas:
        if (elements := self.formulas.elements(self.node.input(position))) is None:
            raise ValueError
        return elements

    def is_at(self, axis: int) -> bool:
        return axis % len(self.data) == self.axis


def _slice(at: _Axis) -> Formula | None:
    lists = [None, *map(at.formulas.elements, at.node.inputs[1:])]
    operands = [None if each is None else np.array(each, object) for each in lists]
    size = at.data[at.axis]
    for axis, start, end, step in arithmetic.cuts(at.node, operands):
        is_whole = start == 0 and step == 1 and end in (*TO_THE_END, size)
        if at.is_at(axis) and not is_whole:
            return written("sliced({}, {}, {}, {})", size, start, end, step)
    return size


def _expand(at: _Axis) -> Formula | None:
    data, target = at.data, at.operand(1)
    rank = max(len(data), len(target))
    own, asked = ([*[1] * (rank - len(sizes)), *sizes][at.axis] for sizes in (data, target))
    if own == 1:
        return asked
    return own if asked in (1, own) else written("stretched({}, {})", own, asked)


def reshape_target(node: Node, source: Formulas, target: Formulas) -> Formulas:
    """With each 0 replaced by the size that it copies."""
    if node.attribute("allowzero", 0):
        return target
    return [source[at] if size == 0 and at < len(source) else size for at, size in enumerate(target)]


def _reshape(at: _Axis) -> Formula | None:
    if (asked := at.operand(1)[at.axis]) not in (0, -1):
        return asked
    target = reshape_target(at.node, at.data, at.operand(1))
    if asked == 0:
        return target[at.axis]
    return written("{} // {}", product(at.data), product([size for size in target if size != -1]))


def _range(at: _Axis) -> Formula | None:
    start, limit, step = (at.operand(position)[0] for position in range(3))
    return written("max(ceiling(({} - {}) / {}), 0)", limit, start, step)


def _pad(at: _Axis) -> Formula | None:
    pads, rank = at.operand(1), len(at.data)
    if at.node.input(3) or len(pads) != 2 * rank:
        return None
    before, after = pads[at.axis], pads[at.axis + rank]
    return (
        at.data[at.axis] if before == after == 0 else written("{} + {} + {}", at.data[at.axis], before, after)
    )


def _resize(at: _Axis) -> Formula | None:
    node = at.node
    if node.attribute("axes") or node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    if node.input(3) and (sizes := at.operand(3)):
        return sizes[at.axis]
    scale = at.operand(2 if node.input(2) else 1)[at.axis]
    return at.data[at.axis] if scale == 1 else written("floor(single({} * {}))", at.data[at.axis], scale)


def _split(at: _Axis) -> Formula | None:
    return at.operand(1)[at.position] if at.is_at(at.node.attribute("axis", 0)) else at.data[at.axis]


_DERIVED: dict[str, Callable[[_Axis], Formula | None]] = {
    "Slice": _slice,
    "Expand": _expand,
    "Reshape": _reshape,
    "Range": _range,
    "Pad": _pad,
    "Resize": _resize,
    "Upsample": _resize,
    "Split": _split,
    "ConstantOfShape": lambda at: at.operand(0)[at.axis],
    "TopK": lambda at: at.operand(1)[0],
    "Tile": lambda at: product([at.data[at.axis], at.operand(1)[at.axis]]),
}
