"""Work out a symbolic dim at given sizes: exactly, and far faster than by substituting in sympy."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

TO_THE_END = (2**31 - 1, 2**63 - 1)
"""What exporters write as the end of a Slice that has none."""

_Compiled = Callable[[Mapping[str, int]], Any]


def slice_range(size: int, start: int, end: int, step: int) -> range:
    """The indices that a Slice takes of an axis."""
    if size <= 0:
        return range(0)
    first = start + size if start < 0 else start
    last = end + size if end < 0 else end
    if step > 0:
        return range(max(first, 0), size if end in TO_THE_END else min(last, size), step)
    return range(min(max(first, 0), size - 1), -1 if end in TO_THE_END else max(last, -1), step)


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
    # The rest is for `formulas`; sympy writes none of these.
    "trunc": math.trunc,
    "round": round,
    "sqrt": lambda number: Fraction(math.sqrt(number)),
    "single": lambda number: Fraction(float(np.float32(float(number)))),
    "equal": lambda one, other: int(one == other),
    "less": lambda one, other: int(one < other),
    "where": lambda condition, one, other: one if condition else other,
    "stretched": lambda one, other: other if one == 1 else one,
    "sliced": lambda size, start, end, step: len(slice_range(size, start, end, step)),
}


def size_at(dim: object, symbols: Mapping[str, int]) -> int | None:
    """None where the expression has another symbol, or a function that is not known here."""
    if isinstance(dim, int):
        return dim
    try:
        size: int = math.floor(_compiled(str(dim))(symbols))
    except (KeyError, SyntaxError, ArithmeticError, TypeError, ValueError):
        return None
    return size


@lru_cache(maxsize=4096)
def factors_of(expression: str) -> tuple[int | str, ...]:
    """The whole numbers and expressions that it is the plain product of."""
    try:
        pending = [ast.parse(expression, mode="eval").body]
    except SyntaxError:
        return (expression,)
    factors: list[int | str] = []
    while pending:
        match pending.pop():
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                pending += [right, left]
            case ast.Constant(value=int() as number):
                factors.append(number)
            case ast.BinOp(op=ast.Div()) | ast.Constant():
                return (expression,)  # this factor need not be whole
            case tree:
                factors.append(ast.unparse(tree))
    return tuple(factors)


@lru_cache(maxsize=4096)
def _compiled(text: str) -> _Compiled:
    return _compile(ast.parse(text, mode="eval").body)


def _compile(tree: ast.expr) -> _Compiled:
    match tree:
        case ast.Name(id=name):
            return operator.itemgetter(name)
        case ast.Constant(value=int() | float() as number):
            exact = number if isinstance(number, int) else Fraction(number)
            return lambda symbols: exact
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            positive = _compile(operand)
            return lambda symbols: -positive(symbols)
        case ast.BinOp(left=left, op=op, right=right):
            combine, first, second = _OPERATORS[type(op)], _compile(left), _compile(right)
            return lambda symbols: combine(first(symbols), second(symbols))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            function, parts = _FUNCTIONS[name.lower()], [_compile(argument) for argument in arguments]
            return lambda symbols: function(*[part(symbols) for part in parts])
    raise KeyError(tree)
