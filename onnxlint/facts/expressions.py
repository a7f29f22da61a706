"""Work out a symbolic dim at given sizes: exactly, and far faster than by substituting in sympy."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: Fraction(base) ** int(exponent),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceiling": math.ceil,
    "max": max,
    "min": min,
    "mod": operator.mod,
    "abs": abs,
}


def size_at(dim: object, symbols: Mapping[str, int]) -> int | None:
    """None where the expression has another symbol, or a function that is not known here."""
    if isinstance(dim, int):
        return dim
    try:
        return math.floor(Fraction(_value(_parsed(str(dim)), symbols)))
    except (KeyError, SyntaxError, ZeroDivisionError):
        return None


@lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _value(tree: ast.expr, symbols: Mapping[str, int]) -> Any:
    match tree:
        case ast.Name(id=name):
            return symbols[name]
        case ast.Constant(value=int() | float() as number):
            return number if isinstance(number, int) else Fraction(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, symbols)
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_value(left, symbols), _value(right, symbols))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return _FUNCTIONS[name.lower()](*(_value(argument, symbols) for argument in arguments))
    raise KeyError(tree)
