"""Give an operand or a result another element type. Shared by the fixers that repair types."""

import math
from collections.abc import Iterable
from itertools import product

import numpy as np
from onnx import GraphProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.constants import SMALL
from onnxlint.facts.ranges import Range
from onnxlint.facts.types import Result
from onnxlint.fixers import Bound
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array, overwrite

_LARGEST_READ = 2**24
# How far one op moves its results when its operands, of ordinary size, are rounded to the type.
_ROUNDING = {"double": 1e-12, "float": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}


def is_lossless(facts: Facts, value: Value, destination: str) -> bool:
    """Whether every number that `value` can hold survives conversion."""
    source = facts.types.dtype(value) or ""
    if dtypes.widens(source, destination):
        return True
    if (array := _numbers(facts, value)) is not None:
        return dtypes.holds_exactly(array, destination)
    cast = value.producer if value.producer and value.producer.is_op("Cast") else None
    before = facts.types.certain_dtype(cast.input(0)) if cast else None
    if before is not None and dtypes.widens(before, source) and dtypes.widens(before, destination):
        return True
    is_numeric = source in dtypes.INTEGERS and destination in dtypes.BY_WIDTH
    return is_numeric and whole_numbers(destination).covers(facts.ranges.of(value))


def whole_numbers(name: str) -> Range:
    """The run of whole numbers that the type holds without a gap."""
    if name in dtypes.INTEGERS:
        return Range(*dtypes.INTEGERS[name])
    largest = 2 ** dtypes.FLOATS[name][0]
    return Range(-largest, largest)


def stays_finite(facts: Facts, value: Value, destination: str) -> bool:
    """Whether no finite number that `value` can hold is infinite in this float type."""
    largest = dtypes.largest_float(destination)
    if dtypes.widens(facts.types.dtype(value) or "", destination):
        return True
    if (array := _numbers(facts, value)) is not None:
        numbers = array.astype(float)
        return bool((np.abs(numbers[np.isfinite(numbers)]) <= largest).all())
    return Range(-largest, largest).covers(facts.ranges.of(value))


def result_fits(facts: Facts, node: Node, name: str) -> bool:
    """For arithmetic on whole numbers that the type holds: whether it holds every result too."""
    room, first, second = whole_numbers(name), facts.ranges.of(node.input(0)), facts.ranges.of(node.input(1))
    if node.is_op("Div", "Mod"):
        # Only the lowest integer divided by -1 leaves the type.
        return name in dtypes.INTEGERS and (first.low > room.low or not second.covers(Range(-1, -1)))
    if node.is_op("Add"):
        ends = [first.low + second.low, first.high + second.high]
    elif node.is_op("Sub"):
        ends = [first.low - second.high, first.high - second.low]
    elif node.is_op("Mul"):
        ends = [one * other for one, other in product(first, second)]
    elif node.is_op("Neg"):
        ends = [-end for end in first]
    elif node.is_op("Abs"):
        ends = [abs(end) for end in first]
    else:
        return False
    return all(room.low <= end <= room.high for end in ends)


def bound_of(losses: Iterable[tuple[str, str]]) -> Bound:
    """For conversions, each from one type to another, whose values are within the range of both."""
    absolute = relative = 0.0
    for source, destination in losses:
        if destination in dtypes.FLOATS:
            relative = max(relative, _ROUNDING[destination])
            absolute = max(absolute, _ROUNDING[destination])
        elif source in dtypes.FLOATS:
            absolute = 1.0  # the fraction is cut off
    return Bound(absolute, relative)


def is_shown_not_to_fit(facts: Facts, value: Value, destination: str) -> bool:
    """Whether `value` is a constant that conversion would spoil, and not merely round."""
    array = _numbers(facts, value)
    if array is None or dtypes.holds_exactly(array, destination):
        return False
    if destination not in dtypes.FLOATS or facts.types.dtype(value) not in dtypes.FLOATS:
        return True
    # One tiny weight among many may vanish, but not an epsilon.
    if array.size == 1:
        return not only_rounds(facts, value, destination)
    return not stays_finite(facts, value, destination)


def only_rounds(facts: Facts, value: Value, destination: str) -> bool:
    """Whether `value` is a constant that keeps its magnitudes in a float type: none overflows or vanishes."""
    array = _numbers(facts, value)
    if array is None or destination not in dtypes.FLOATS:
        return False
    rounded = dtypes.convert(array, destination).astype(float)
    return bool(np.allclose(rounded, array.astype(float), rtol=1e-2, atol=0, equal_nan=True))


def retypes_constant(facts: Facts, value: Value, destination: str) -> bool:
    """Whether `converted` stores a new constant. Widened weights would fill the file, so they get a Cast."""
    tensor = facts.constants.tensor(value)
    if tensor is None or value.argument or _numbers(facts, value) is None:
        return False
    is_narrower = not dtypes.widens(facts.types.dtype(value) or "", destination)
    return math.prod(tensor.dims) <= SMALL or (is_narrower and len(value.uses) == 1)


def converted(facts: Facts, editor: Editor, place: Node, value: Value, destination: str) -> str:
    """The name of `value` in another type, made available before `place`."""
    hint = f"{value.name}_{destination}"
    if not retypes_constant(facts, value, destination):
        return editor.add(place, "Cast", [value.name], hint, to=dtypes.number_of(destination))
    array = _numbers(facts, value)
    assert array is not None
    return replaced_constant(editor, place, value, dtypes.convert(array, destination), hint)


def replaced_constant(editor: Editor, place: Node, value: Value, array: Array, hint: str) -> str:
    """New contents for a constant that `place` reads: under the old name, unless others read it too."""
    attribute = value.producer.attributes.get("value") if value.producer else None
    is_own = value.producer and attribute is not None and not value.producer.proto.attribute[0].ref_attr_name
    tensor = attribute.t if attribute is not None and is_own else value.initializer
    if tensor is None or len(value.uses) > 1 or value.is_output or value.is_input:
        return editor.constant(place, array, hint)
    overwrite(tensor, array)
    editor.forget_annotations([value])
    return value.name


def convert_returned(editor: Editor, slot: Result, value: Value, destination: str) -> None:
    to = dtypes.number_of(destination)
    name = editor.add(slot.scope, "Cast", [value.name], f"{value.name}_{destination}", to=to)
    editor.set_result(slot.scope, slot.position, name)
    if isinstance(slot.scope.proto, GraphProto):
        slot.scope.proto.output[slot.position].type.tensor_type.elem_type = to


def convert_result(editor: Editor, value: Value, computed_in: str, destination: str) -> None:
    """The node that makes `value` now computes in another type; its readers get `destination`."""
    node = value.producer
    assert node is not None
    inner = editor.rename_output(node, node.outputs.index(value), f"{value.name}_{computed_in}")
    editor.add(node, "Cast", [inner], value.name, outputs=[value.name], to=dtypes.number_of(destination))


def _numbers(facts: Facts, value: Value) -> Array | None:
    return (
        facts.constants.array(value, _LARGEST_READ) if facts.types.dtype(value) in dtypes.BY_WIDTH else None
    )
