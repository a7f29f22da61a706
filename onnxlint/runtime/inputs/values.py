"""Seeded values for a model's inputs, at given sizes."""

import math
import re
import zlib
from typing import Any

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.model.dims import fed_inputs, input_dims
from onnxlint.model.graph import Value
from onnxlint.model.tensors import Array
from onnxlint.runtime.inputs.operands import Bounds, Operands
from onnxlint.runtime.inputs.sizes import AxisSizes, past_length
from onnxlint.runtime.session import Feeds
from onnxlint.text import quote

_MOST_ELEMENTS = 2**28
_UNDECLARED_SIZE = 3


class NoInputs(UsageError):
    """Inputs of this kind cannot be made up."""


def feeds_at(facts: Facts, sizes: AxisSizes, seed: int, *, signed: bool) -> Feeds:
    """Without `signed`, no number is negative."""
    maker = _Maker(facts, sizes, seed, signed)
    return {
        info.name: maker.make(facts.graph.values[info.name]) for info in fed_inputs(facts.model.proto.graph)
    }


class _Maker:
    def __init__(self, facts: Facts, sizes: AxisSizes, seed: int, signed: bool) -> None:
        self._facts, self._sizes, self._seed, self._signed = facts, sizes, seed, signed
        self._dims = {dim: sizes[dim.axes[0]] for dim in input_dims(facts.model.proto.graph)}

    def make(self, value: Value) -> Any:
        proto, is_sequence = self._facts.types.of(value), False
        while proto is not None and proto.WhichOneof("value") in ("sequence_type", "optional_type"):
            is_sequence |= proto.HasField("sequence_type")
            proto = getattr(proto, proto.WhichOneof("value") or "").elem_type
        name = dtypes.type_name(proto)
        if name is None:
            raise NoInputs(f"no values can be made up for input {quote(value.name)}, which is no tensor")
        shape = self._shape(value, shape_of(proto))
        if math.prod(shape) > _MOST_ELEMENTS:
            raise NoInputs(
                f"input {quote(value.name)} is too large to make up at {list(shape)}; give --inputs"
            )
        random = np.random.default_rng([self._seed, zlib.crc32(value.name.encode())])
        if name == "string":
            array = np.asarray(random.choice(["one", "two", "three"], shape), object)
        else:
            numbers = self._numbers(value, name, shape, random)
            array = dtypes.convert(np.broadcast_to(numbers, shape), dtypes.carrier(name))
        return [array, array] if is_sequence else array

    def _shape(self, value: Value, declared: tuple[int | None, ...] | None) -> tuple[int, ...]:
        if declared is None:
            return (_UNDECLARED_SIZE,)
        return tuple(
            self._sizes.get((value.name, axis), _UNDECLARED_SIZE) if size is None else size
            for axis, size in enumerate(declared)
        )

    def _numbers(self, value: Value, name: str, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        if name == "bool":
            return self._flags(value, shape, random)
        operands = Operands(self._facts, self._dims, value, shape)
        if (exact := operands.exact()) is not None:
            return exact
        is_float = "float" in name or name == "double"
        bounds = operands.bounds()
        if is_float and (
            bounds is None or all(reader.node.is_op("Div", "Mod") for reader in operands.readers)
        ):
            return self._floats(shape, random)
        if (setting := self._tested_for(operands, shape)) is not None:
            return setting
        if bounds:
            return self._within(value, bounds, shape, random)
        return self._integers(value, name, shape, random)

    def _flags(self, value: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        if _is_called(value, "mask"):
            return np.array(True)
        return np.asarray(random.integers(0, 2, shape) if math.prod(shape) > 1 else self._seed % 2)

    def _floats(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        # A few numbers on their own are mostly settings, such as a speed or a scale.
        is_setting = math.prod(shape) <= 4 and len(shape) <= 1 and len(self._facts.graph.inputs) > 1
        if is_setting or not self._signed:
            return np.asarray(random.uniform(0.5, 1.5, shape))
        return np.asarray(random.standard_normal(shape))

    def _tested_for(self, operands: Operands, shape: tuple[int, ...]) -> Array | None:
        """For a setting, such as a sample rate, the number that the graph compares it with."""
        for node, position, offset in operands.readers:
            other = self._facts.constants.array(node.input(1 - position)) if node.is_op("Equal") else None
            if other is not None and other.size == 1 == math.prod(shape):
                return np.asarray(other.reshape(()) - offset)
        return None

    def _within(
        self, value: Value, bounds: Bounds, shape: tuple[int, ...], random: np.random.Generator
    ) -> Array:
        if shape and _is_called(value, "position"):
            return np.asarray(np.clip(self._positions(shape), bounds.low, bounds.high))
        return np.asarray(random.integers(bounds.low, bounds.high, shape, endpoint=True))

    def _integers(
        self, value: Value, name: str, shape: tuple[int, ...], random: np.random.Generator
    ) -> Array:
        if _is_called(value, "mask"):
            return np.array(1)
        if shape and _is_called(value, "position"):
            return self._positions(shape)
        if len(shape) <= 1 and _is_called(value, r"len(gth)?s?(\b|_)"):
            return np.array(
                past_length(self._facts, self._dims) if _is_called(value, "past") else self._length()
            )
        is_byte = name in ("int8", "uint8")
        return np.asarray(random.integers(0 if self._signed else 1, 128 if is_byte else 5, shape))

    def _positions(self, shape: tuple[int, ...]) -> Array:
        return np.arange(shape[-1]) + past_length(self._facts, self._dims)

    def _length(self) -> int:
        """The length of the first input that looks like a batch of sequences."""
        for value in self._facts.graph.inputs:
            declared = self._facts.types.shape(value) or ()
            if len(declared) >= 2 and value.initializer is None:
                axis = next((at for at in range(1, len(declared)) if declared[at] is None), 1)
                return self._shape(value, declared)[axis]
        return 1


def _is_called(value: Value, pattern: str) -> bool:
    return bool(re.search(pattern, value.name, re.IGNORECASE))
