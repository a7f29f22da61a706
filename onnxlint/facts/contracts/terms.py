"""What the expressions of a contract are made of, and their values on one node."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from onnxlint.facts.contracts.clauses import Contract
from onnxlint.model.tensors import Array
from onnxlint.text import quote


class Undecided(Exception):
    """An expression hangs on something that is not proven."""


class Unknown:
    """A number that is not proven. What is computed from it is unknown too, and it decides nothing."""

    def _spread(self, *others: object) -> Any:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __pow__ = _spread
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __and__ = __rand__ = _spread
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _spread
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise Undecided

    def __repr__(self) -> str:
        return "?"


UNKNOWN = Unknown()
Size = int | Unknown


class Operand:
    """An input, or an attribute that holds a list. It is true where it is given."""

    def __init__(
        self,
        shape: Sequence[Size] | None = None,
        elements: Array | Sequence[Any] | None = None,
        dtype: str | Unknown | None = None,
        name: str | None = None,
    ) -> None:
        self.shape = None if shape is None else list(shape)
        self.elements, self.name = elements, name
        self.dtype = UNKNOWN if dtype is None else dtype

    @property
    def dims(self) -> list[Size]:
        if self.shape is None:
            raise Undecided
        return self.shape

    @property
    def rank(self) -> Size:
        return UNKNOWN if self.shape is None else len(self.shape)

    @property
    def size(self) -> Any:
        if self is ABSENT:
            return 0
        return UNKNOWN if self.shape is None else math.prod(self.shape)

    @property
    def array(self) -> Array:
        if self.elements is None:
            raise Undecided
        return np.asarray(self.elements)

    @property
    def values(self) -> list[Any]:
        return list(self.array.ravel().tolist())

    @property
    def low(self) -> Any:
        return self.array.min().item()

    @property
    def high(self) -> Any:
        return self.array.max().item()

    def __getitem__(self, axis: int) -> Size:
        if self.shape is None or not -len(self.shape) <= axis < len(self.shape):
            return UNKNOWN
        return self.shape[axis]

    def __bool__(self) -> bool:
        return self is not ABSENT

    def __eq__(self, other: object) -> NoReturn:
        raise Undecided  # an attribute that should be a number is missing, or is a list

    __hash__ = object.__hash__
    __iter__ = None  # indexing never runs out

    def __repr__(self) -> str:
        shape = "" if self.shape is None else str(self.shape)
        return shape if self.name is None else f"{quote(self.name)} {shape}".rstrip()


ABSENT = Operand()


def _ceil(count: int, size: int) -> int:
    return -(-count // size)


def differ(one: Sequence[Size], other: Sequence[Size]) -> bool:
    """Whether two shapes are proven not to be equal."""
    return len(one) != len(other) or any((a != b) is True for a, b in zip(one, other, strict=True))


def _stretches(small: Operand, large: Sequence[Size], both_ways: bool = False) -> bool:
    """Whether nothing that is proven keeps an operand from broadcasting to a shape."""
    for size, wanted in zip(reversed(small.dims), reversed(large), strict=False):
        if not (isinstance(size, int) and isinstance(wanted, int)) or (both_ways and wanted == 1):
            continue
        if size not in (1, wanted):
            return False
    return both_ways or len(small.dims) <= len(large)


def _replaced(dims: Sequence[Size], axis: int, size: Size) -> list[Size]:
    changed = list(dims)
    changed[axis] = size
    return changed


def _exceeds(sizes: Sequence[Size], limits: Sequence[Size]) -> bool:
    return any((size > limit) is True for size, limit in zip(sizes, limits, strict=False))


def _needed_sizes(indices: Operand) -> list[int]:
    """For each axis that these tuples of indices address, the least size that has them all."""
    tuples = indices.array.reshape(-1, indices.array.shape[-1])
    return list(np.maximum(tuples.max(axis=0) + 1, -tuples.min(axis=0)).tolist())


def _room(data: Operand, kernel: Sequence[Size], pads: Operand, dilations: Operand) -> list[int]:
    """By how much each padded axis of known size is longer than the window on it."""
    count = len(kernel)
    padding = pads.values if pads else [0] * (2 * count)
    steps = dilations.values if dilations else [1] * count
    spare = [
        data[2 + axis] + padding[axis] + padding[count + axis] - (kernel[axis] - 1) * steps[axis] - 1
        for axis in range(count)
    ]
    return [size for size in spare if isinstance(size, int)]


def _clashing_labels(equation: str, operands: Sequence[Operand]) -> list[str]:
    """The letters of an Einsum that stand for several sizes. A size of 1 broadcasts."""
    sizes: dict[str, set[int]] = {}
    for term, operand in zip(equation.replace(" ", "").split("->")[0].split(","), operands, strict=True):
        before, _, after = term.partition("...")
        axes = [*enumerate(before), *enumerate(after, -len(after))]
        for axis, label in axes:
            if isinstance(size := operand[axis], int) and size != 1:
                sizes.setdefault(label, set()).add(size)
    return [label for label, found in sizes.items() if len(found) > 1]


def _lengths(operands: Sequence[Operand], axes: Operand) -> list[int]:
    """The distinct sizes of the operands, each on its own axis, or on axis 0."""
    pairs = zip(operands, axes.values if axes else [0] * len(operands), strict=True)
    return sorted({size for operand, axis in pairs if isinstance(size := operand[axis], int)})


_BUILT_IN: dict[str, object] = {
    "_": UNKNOWN,
    "ceil": _ceil,
    "differ": differ,
    "stretches": _stretches,
    "replaced": _replaced,
    "exceeds": _exceeds,
    "lengths": _lengths,
    "clashing_labels": _clashing_labels,
    "ranks": lambda operands: {len(each.shape) for each in operands if each.shape is not None},
    "room": _room,
    "needed_sizes": _needed_sizes,
    "known": lambda sizes: [size for size in sizes if size is not UNKNOWN],
    "picked": lambda items, positions: [items[position] for position in positions],
    "prod": math.prod,
    **{
        function.__name__: function
        for function in (len, min, max, sum, set, sorted, range, list, map, abs, any, bool)
    },
}


_GLOBALS: dict[str, object] = {}  # every name is found in the terms


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression, "<contract>", "eval")


class Terms(dict[str, Any]):
    """The value of each name on one node."""

    def __init__(self, contract: Contract, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.contract, self.given = contract, given

    def __missing__(self, name: str) -> Any:
        if name in self.contract.terms:
            self[name] = self.value(self.contract.terms[name])
            return self[name]
        return self.contract.defaults.get(name, _BUILT_IN.get(name, ABSENT))

    def value(self, expression: str) -> Any:
        """The expression is always one from the table. A model only ever supplies values."""
        try:
            return eval(_compiled(expression), _GLOBALS, self)
        except (Undecided, ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
            return UNKNOWN  # also for a malformed node, which other rules report

    def decide(self, condition: str) -> bool | None:
        value = self.value(condition)
        return None if value is UNKNOWN else bool(value)

    def changed(self, name: str, value: object) -> Terms:
        return Terms(self.contract, {**self.given, name: value})
