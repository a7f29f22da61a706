"""Element types by the names that ONNX's text format gives them, and which conversions lose nothing."""

import math
import re

import numpy as np
from onnx import TensorProto, TypeProto, helper

from onnxlint.model.tensors import Array

_NAMES = {number: name.lower() for name, number in TensorProto.DataType.items() if number}
_NUMBERS = {name: number for number, name in _NAMES.items()}

# Significand bits and exponent bits.
FLOATS = {"float16": (11, 5), "bfloat16": (8, 8), "float": (24, 8), "double": (53, 11)}
# Lowest and highest value.
INTEGERS = {"bool": (0, 1)}
INTEGERS |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
INTEGERS |= {f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)}
BY_WIDTH = (*sorted(INTEGERS, key=lambda name: INTEGERS[name][1] - INTEGERS[name][0]), *FLOATS)
"""The types that Cast converts between, narrowest first."""


def name_of(number: int) -> str | None:
    return _NAMES.get(number)


def number_of(name: str) -> int:
    return _NUMBERS[name]


def is_element_type(name: str) -> bool:
    return name in _NUMBERS


def numpy_type(name: str) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(_NUMBERS[name])


def short_name(schema_name: str) -> str:
    """'float' for the 'tensor(float)' of a schema."""
    return schema_name[len("tensor(") : -1] if schema_name.startswith("tensor(") else schema_name


def type_name(proto: TypeProto | None) -> str | None:
    """'float' for a tensor, and the schemas' spelling for the rest, as in 'seq(tensor(float))'."""
    if proto is None:
        return None
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        return name_of(proto.tensor_type.elem_type)
    if kind in ("sequence_type", "optional_type") and (inner := type_name(getattr(proto, kind).elem_type)):
        inner = f"tensor({inner})" if is_element_type(inner) else inner
        return f"seq({inner})" if kind == "sequence_type" else f"optional({inner})"
    return None


def widens(source: str, destination: str) -> bool:
    """Whether every value of `source` is also one of `destination`."""
    if source in INTEGERS and destination in INTEGERS:
        return (
            INTEGERS[destination][0] <= INTEGERS[source][0]
            and INTEGERS[source][1] <= INTEGERS[destination][1]
        )
    if source in INTEGERS and destination in FLOATS:
        return bool(max(map(abs, INTEGERS[source])) <= 2 ** FLOATS[destination][0])
    if source in FLOATS and destination in FLOATS:
        return all(have <= get for have, get in zip(FLOATS[source], FLOATS[destination], strict=True))
    return source == destination


def largest_float(name: str) -> float:
    significand, exponent = FLOATS[name]
    return math.ldexp(2 - math.ldexp(1, 1 - significand), 2 ** (exponent - 1) - 1)


def convert(values: Array, destination: str) -> Array:
    with np.errstate(all="ignore"):
        return values.astype(numpy_type(destination))


def holds_exactly(values: Array, destination: str) -> bool:
    """Whether these very values survive conversion."""
    if destination not in FLOATS and destination not in INTEGERS:
        return False
    converted = convert(values, destination)
    with np.errstate(all="ignore"):
        # The way back catches rounding; the comparison as doubles catches a sign that wrapped both ways.
        pairs = (converted.astype(values.dtype), values), (converted.astype(float), values.astype(float))
        return all(((one == other) | ((one != one) & (other != other))).all() for one, other in pairs)


def carrier(name: str) -> str:
    """The type in which values cross to a session: ONNX Runtime takes only numpy's own from Python."""
    if name in INTEGERS or name in ("float16", "float", "double", "string") or not is_element_type(name):
        return name
    return "int32" if "int" in name else "float"


def bytes_of(name: str | None, count: int) -> int | None:
    """The size of so many elements; None for strings and what is no tensor."""
    if name is None or name == "string" or not is_element_type(name):
        return None
    packed = re.match(r"u?int([24])$|float([46])e", name)
    return -(-count * int(packed[1] or packed[2]) // 8) if packed else count * numpy_type(name).itemsize
