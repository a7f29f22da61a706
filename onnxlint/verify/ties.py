"""Tell a near tie that half precision has flipped from a result that is wrong.

An op that chooses (an index, true or false, a whole number) has no small errors: the least rounding of an
operand may change its result outright. So such a result is judged by the operands behind it.
"""

from collections.abc import Callable, Mapping

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

_RELATIVE_ERROR = 2.0**-8  # of rounding to bfloat16, the coarser of the two 16-bit types
_SMALLEST_NORMAL = 2.0**-14  # of float16; a provider may flush smaller values to zero
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Cast": np.trunc,
}


def is_flipped_tie(facts: Facts, name: str, got: Array, control: Mapping[str, Array]) -> bool:
    """Whether rounding the operands to 16 bits explains each element in which tensor `name` is not right.

    `control` has the right values of the inputs and of the tensors. `got` was computed from those.
    """
    result, wanted = facts.graph.values[name], control[name]
    node = result.producer
    if node is None or node.domain or (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    operand = _floats(facts, node.input(0), control)
    if operand is None:
        return False
    with np.errstate(all="ignore"):
        if node.is_op("ArgMax", "ArgMin") or (node.is_op("TopK") and result is node.output(1)):
            return _picks_near_ties(node, operand, got, wanted)
        if node.is_op(*_COMPARISONS):
            other = _floats(facts, node.input(1), control)
            return other is not None and bool(np.all((got == wanted) | _are_near(operand, other)))
        if node.op_type in _TO_WHOLE and (not node.is_op("Cast") or got.dtype.kind in "iu"):
            return _crosses_near_steps(_TO_WHOLE[node.op_type], operand, got, wanted)
    return False


def is_exact(array: Array) -> Array:
    """For each element, whether it is a small whole number or half, which every float type holds exactly."""
    return np.asarray((array * 2 == np.round(array * 2)) & (np.abs(array) < 64))


def _floats(facts: Facts, operand: Value | None, control: Mapping[str, Array]) -> Array | None:
    """Its values as doubles. None for integers, which a provider has no right to round."""
    if operand is None:
        return None
    array = control.get(operand.name)
    if array is None:
        array = facts.constants.array(operand, limit=np.inf)
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        return None
    return array.astype(float)


def _rounding_error(array: Array) -> Array:
    """How far each element may move when it is rounded to 16 bits."""
    error = np.maximum(np.abs(array) * _RELATIVE_ERROR, _SMALLEST_NORMAL)
    return np.where(is_exact(array) | ~np.isfinite(array), 0, error)


def _are_near(one: Array, other: Array) -> Array:
    """A tie of exact values, such as the zeros of a mask, is not near: it must go as the standard says."""
    return np.asarray(np.abs(one - other) < _rounding_error(one) + _rounding_error(other))


def _picks_near_ties(node: Node, operand: Array, got: Array, wanted: Array) -> bool:
    """Whether each index points to a value that is all but equal to the one at the right index."""
    axis = node.attribute("axis", -1 if node.is_op("TopK") else 0)
    if got.ndim < operand.ndim:
        got, wanted = np.expand_dims(got, axis), np.expand_dims(wanted, axis)
    is_in_range = np.all((got >= 0) & (got < operand.shape[axis]))
    has_repeats = np.any(np.diff(np.sort(got, axis), axis=axis) == 0)
    if not is_in_range or has_repeats:
        return False
    picked = np.take_along_axis(operand, got, axis)
    right = np.take_along_axis(operand, wanted, axis)
    return bool(np.all((got == wanted) | _are_near(picked, right)))


def _crosses_near_steps(
    to_whole: Callable[[Array], Array], operand: Array, got: Array, wanted: Array
) -> bool:
    """Whether each wrong result is the next whole number, and its operand lies at the step to that."""
    whole = np.round(got.astype(float))  # QNN returns 3 as 3.0000002
    if not np.allclose(got, whole, rtol=_RELATIVE_ERROR, atol=0):
        return False
    error = _rounding_error(operand)
    is_in_reach = (to_whole(operand - error) <= whole) & (whole <= to_whole(operand + error))
    is_next = np.abs(whole - wanted) == 1
    has_fraction = operand != np.round(operand)  # a count or an index in a float must stay as it is
    return bool(np.all((whole == wanted) | (is_in_reach & is_next & has_fraction)))
