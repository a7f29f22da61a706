"""Single ops, with valid operands and every attribute that their schemas have."""

from ..cases import Generator
from . import elementwise, indexing, layers, layout, quantized, windows
from .table import OPERATORS

__all__ = ["OPERATORS", "elementwise", "generators", "indexing", "layers", "layout", "quantized", "windows"]


def generators() -> list[Generator]:
    return [Generator(op.name, op.alone, op.weight, is_pattern=False) for op in OPERATORS.values()]
