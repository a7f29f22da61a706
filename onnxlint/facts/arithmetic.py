"""Do what an op does to a small tensor of sizes, with formulas for its elements."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from onnxlint.facts.expressions import size_at, slice_range
from onnxlint.facts.known import SYMBOL
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array

Formula = int | str
"""A whole number, or an expression for `size_at`."""

_LONGEST = 600  # each step may repeat its operands, so that formulas grow exponentially
_VIEWS = ("Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_TEMPLATES = {
    "Add": "({0} + {1})",
    "Sub": "({0} - {1})",
    "Mul": "({0} * {1})",
    "Div": "({0} / {1})",
    "Mod": "mod({0}, {1})",
    "Min": "min({0}, {1})",
    "Max": "max({0}, {1})",
    "Neg": "(-{0})",
    "Abs": "abs({0})",
    "Floor": "floor({0})",
    "Ceil": "ceiling({0})",
    "Round": "round({0})",
    "Sqrt": "sqrt({0})",
    "Reciprocal": "(1 / {0})",
    "Equal": "equal({0}, {1})",
    "Less": "less({0}, {1})",
    "Greater": "less({1}, {0})",
    "LessOrEqual": "(1 - less({1}, {0}))",
    "GreaterOrEqual": "(1 - less({0}, {1}))",
    "Not": "(1 - {0})",
    "And": "min({0}, {1})",
    "Or": "max({0}, {1})",
    "Where": "where({0}, {1}, {2})",
    "Cast": "{0}",
}
_REDUCTIONS = {"ReduceProd": "Mul", "ReduceSum": "Add", "ReduceMin": "Min", "ReduceMax": "Max"}
_EXACT_TYPES = ("int64", "int32", "bool", "float", "double")
OPS = frozenset(
    [*_VIEWS, *_TEMPLATES, *_REDUCTIONS, "Clip", "Concat", "Gather", "Slice", "Transpose", "Expand"]
)


def written(template: str, *parts: Formula | None, is_whole: bool = True) -> Formula | None:
    """The template with these parts in it; a number where it has no symbol. None if a part is unknown."""
    if None in parts:
        return None
    text = template.format(*map(enclosed, parts))
    if is_whole and not SYMBOL.search(text):
        return size_at(text, {})
    return text if len(text) <= _LONGEST else None


def enclosed(part: Formula | None) -> str:
    text = str(part)
    return text if text.isalnum() or SYMBOL.fullmatch(text) else f"({text})"


def product(factors: Sequence[Formula | None]) -> Formula | None:
    return written(" * ".join(["{}"] * len(factors)) or "1", *factors)


def of_numbers(array: Array) -> Array | None:
    if array.dtype.kind not in "iubf" or not np.isfinite(array).all():
        return None
    elements = [int(number) if number == int(number) else repr(number) for number in array.ravel().tolist()]
    return np.array(elements, object).reshape(array.shape)


def apply(
    node: Node, operands: Sequence[Array | None], dtype: str | None, shape: Sequence[int]
) -> Array | None:
    """The result of one of `OPS`, which has this type and shape. Unknown elements are None."""
    if dtype not in _EXACT_TYPES or node.attribute("fmod", 0):
        return None
    try:
        return np.asarray(_result(node, operands, dtype, shape), object).reshape(shape)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None  # an operand is unknown, or the node is malformed


def _result(node: Node, operands: Sequence[Array | None], dtype: str, shape: Sequence[int]) -> object:
    data = operands[0]
    given = [operand for operand in operands if operand is not None]
    if data is None:
        raise ValueError
    if node.is_op(*_VIEWS):
        return data
    if node.is_op("Expand"):
        return np.broadcast_to(data, shape)
    if node.is_op("Transpose"):
        return data.transpose(node.attribute("perm"))
    if node.op_type in _REDUCTIONS and math.prod(shape) == 1:
        return reduce(_elementwise(_REDUCTIONS[node.op_type], dtype), data.flat)
    if len(given) != sum(value is not None for value in node.inputs):
        raise ValueError
    if node.is_op("Concat"):
        return np.concatenate(given, node.attribute("axis", 0))
    if node.is_op("Gather"):
        return data.take(given[1].astype(np.int64), node.attribute("axis", 0))
    if node.is_op("Slice"):
        for axis, start, end, step in cuts(node, operands):
            data = data.take(list(slice_range(data.shape[axis], int(start), int(end), int(step))), axis)
        return data
    if node.is_op("Clip") and not node.attributes:
        for op_type, bound in zip(("Max", "Min"), operands[1:], strict=False):
            data = data if bound is None else np.frompyfunc(_elementwise(op_type, dtype), 2, 1)(data, bound)
        return data
    if node.is_op("Min", "Max"):
        return reduce(np.frompyfunc(_elementwise(node.op_type, dtype), 2, 1), given)
    return np.frompyfunc(_elementwise(node.op_type, dtype), len(given), 1)(*given)


def cuts(node: Node, operands: Sequence[Array | None]) -> list[tuple[int, Formula, Formula, Formula]]:
    """The axis, start, end and step of each cut of a Slice. Raises ValueError if an operand is unknown."""
    lists = []
    for position, name in enumerate(("starts", "ends", "axes", "steps"), 1):
        if node.input(position) is None:
            lists.append(node.attribute(name))
        elif (operand := operands[position]) is not None:
            lists.append(operand.ravel().tolist())
        else:
            raise ValueError
    starts, ends, axes, steps = lists
    axes = [int(axis) for axis in axes or range(len(starts))]
    return list(zip(axes, starts, ends, steps or [1] * len(starts), strict=True))


def _elementwise(op_type: str, dtype: str) -> Callable[..., Formula | None]:
    template, is_whole = _TEMPLATES[op_type], dtype not in ("float", "double")
    if dtype == "bool" and op_type == "Cast":
        template = "(1 - equal({0}, 0))"
    elif is_whole and op_type in ("Cast", "Div"):
        template = f"trunc({template})"
    elif dtype == "float":
        template = f"single({template})"

    def compute(*parts: Formula | None) -> Formula | None:
        if op_type == "Where" and isinstance(parts[0], int):
            return parts[1] if parts[0] else parts[2]
        # Exporters look for -1 among the sizes of an expand, which no dynamic size is.
        if op_type == "Equal" and parts[1] == -1 and isinstance(parts[0], str):
            return 0
        if op_type == "Cast" and is_whole and SYMBOL.fullmatch(str(parts[0])) and dtype != "bool":
            return parts[0]
        return written(template, *parts, is_whole=is_whole)

    return compute
