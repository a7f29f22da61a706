"""The table of patterns."""

from collections.abc import Callable, Sequence

from ..builder import Builder, Tensor
from ..cases import Generator
from ..operators import OPERATORS

Build = Callable[[Builder], object]
PATTERNS: list[Generator] = []


def pattern(weight: int = 6) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        PATTERNS.append(Generator(build.__name__.replace("_", "-"), build, weight, is_pattern=True))
        return build

    return register


def apply(g: Builder, op: str, x: Tensor) -> Tensor:
    return OPERATORS[op].after(g, x)


def apply_any(g: Builder, name: str, ops: str, x: Tensor) -> Tensor:
    return apply(g, g.pick(name, ops.split()), x)


def start(g: Builder, ranks: Sequence[int] = (3, 2, 4, 1), *types: str) -> Tensor:
    """The input 'x', of a float type unless others are given."""
    return g.input("x", g.shape(ranks), g.dtype(types) if types else g.dtype())
