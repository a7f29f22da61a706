"""What symbolic inference knows about one value."""

import logging
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from onnxlint.model.tensors import Array

for library in ("onnx_ir", "onnx_shape_inference"):
    logging.getLogger(library).addHandler(logging.NullHandler())

Dim = int | ir.SymbolicDim
SymbolicShape = tuple[Dim, ...]
Outline = Sequence[Dim | None] | None
"""A shape with None for a size that is unknown, or None for an unknown rank."""

SYMBOL = re.compile(r"\b(?:in|_d)\d+\b")
"""`in0` is an input dim, and `_d0` a size that inference could not derive."""


@dataclass(frozen=True, eq=False)
class Known:
    shape: SymbolicShape | None = None
    array: Array | None = None
    """The elements of a small value that is the same in every run."""
    sizes: tuple[Dim, ...] | None = None
    """The elements of a value that holds sizes, where some of them are dynamic."""

    @cached_property
    def static(self) -> tuple[int, ...] | None:
        sizes = tuple(dim for dim in self.shape or () if isinstance(dim, int))
        return sizes if self.shape is not None and len(sizes) == len(self.shape) else None

    @cached_property
    def is_symbolic(self) -> bool:
        """Whether a size or an element is known only as an expression."""
        return self.sizes is not None or (self.shape is not None and self.static is None)

    @property
    def as_usual(self) -> "Known":
        """With the numbers that are expected and not proven; itself where there are none."""
        if not self.is_symbolic:
            return self
        shape = None if self.shape is None else tuple(map(usual, self.shape))
        sizes = None if self.sizes is None else tuple(map(usual, self.sizes))
        return self if (shape, sizes) == (self.shape, self.sizes) else Known(shape, self.array, sizes)

    @property
    def elements(self) -> list[Dim] | None:
        """The elements of a value that holds sizes, some of which may be dynamic."""
        if self.array is not None and self.array.ndim <= 1 and self.array.dtype.kind in "iu":
            return list(self.array.ravel().tolist())
        return None if self.sizes is None else list(self.sizes)

    @cached_property
    def axis_of_symbol(self) -> dict[str, int]:
        """The first axis in which each symbol of the shape appears."""
        axes: dict[str, int] = {}
        for axis, dim in enumerate(self.shape or ()):
            for name in () if isinstance(dim, int) else SYMBOL.findall(str(dim)):
                axes.setdefault(name, axis)
        return axes

    @property
    def symbols(self) -> set[str]:
        return {
            *self.axis_of_symbol,
            *(name for size in self.sizes or () for name in SYMBOL.findall(str(size))),
        }

    @cached_property
    def expressions(self) -> str:
        """The shape and the sizes, in a form that is quick to compare."""
        return repr((self.shape, self.sizes))

    @cached_property
    def content(self) -> Hashable:
        if self.array is None:
            return None
        return self.array.dtype, repr(
            self.array.tolist()
        ) if self.array.dtype.hasobject else self.array.tobytes()


UNKNOWN = Known()


def of_array(array: Array) -> Known:
    return Known(tuple(array.shape), array)


def unproven(dim: Dim) -> ir.SymbolicDim:
    """A number that is expected and not proven is written as an expression, so no one relies on it."""
    return ir.SymbolicDim(str(dim)) if isinstance(dim, int) else dim


def usual(dim: Dim) -> Dim:
    """The number, where an expression is only that. It serves a warning or a guess, never a safe repair."""
    if isinstance(dim, int) or not (dim.value or "").removeprefix("-").isdecimal():
        return dim
    return int(str(dim))
