"""Seeded inputs that a model accepts, and the user's own from a file."""

import math
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto

from onnxlint.errors import UsageError
from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.model.dims import InputDim, fed_inputs, input_dims, shape_text
from onnxlint.model.graph import Use, Value
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Feeds
from onnxlint.text import listing, quote

_MOVES_DATA = (
    "Cast",
    "Identity",
    "Reshape",
    "Unsqueeze",
    "Squeeze",
    "Flatten",
    "Expand",
    "Transpose",
    "Slice",
)
_MOST_ELEMENTS = 2**28
# For each attempt: the batch, the side of an image, any other size, and whether floats may be negative.
_ATTEMPTS = ((2, 64, 12, True), (1, 96, 7, False), (1, 32, 512, True), (1, 224, 256, False), (1, 1, 1, False))


class NoInputs(UsageError):
    """Inputs of this kind cannot be made up."""


def candidate_feeds(facts: Facts, sizes: Mapping[str, int] | None = None) -> list[Feeds]:
    """Sets of inputs to try in turn, the most telling first. `sizes` fixes dims by name."""
    graph = facts.model.proto.graph
    dims, candidates = input_dims(graph), []
    for seed, (batch, side, length, signed) in enumerate(_ATTEMPTS if dims else _ATTEMPTS[:3]):
        preferred = {dim: _preferred_size(facts, dim, batch, side, length) for dim in dims}
        chosen = facts.demands.fitting(preferred) if dims else {}
        chosen |= {dim: sizes[dim.name] for dim in dims if sizes and dim.name in sizes}
        by_axis = {axis: size for dim, size in chosen.items() for axis in dim.axes}
        candidates.append(_Maker(facts, by_axis, seed, signed).feeds(graph))
    return candidates


def load_feeds(source: Path | Mapping[str, Any], graph: GraphProto) -> Feeds:
    """The user's inputs, checked against the model's."""
    given = _read_npz(source) if isinstance(source, Path) else dict(source)
    if missing := [info.name for info in fed_inputs(graph) if info.name not in given]:
        has = listing(map(quote, given), limit=10) or "nothing"
        raise UsageError(f"the inputs lack {listing(map(quote, missing), limit=10)}; they hold {has}")
    feeds = {}
    for info in (info for info in graph.input if info.name in given):
        feeds[info.name] = value = given[info.name]
        name, shape = dtypes.type_name(info.type), shape_of(info.type)
        if name not in dtypes.FLOATS and name not in dtypes.INTEGERS:
            continue
        value = np.asarray(value)
        if shape is not None and not _fits(shape, value.shape):
            raise UsageError(f"input {quote(info.name)} is {shape_text(info)}, not {list(value.shape)}")
        is_rounding = name in dtypes.FLOATS and value.dtype.kind == "f"  # numpy makes doubles by default
        if value.dtype.kind not in "fiub" or not (is_rounding or dtypes.holds_exactly(value, name)):
            raise UsageError(
                f"input {quote(info.name)} is {name}, which cannot hold these {value.dtype} values"
            )
        feeds[info.name] = dtypes.convert(value, dtypes.carrier(name))
    return feeds


def _fits(declared: tuple[int | None, ...], actual: tuple[int, ...]) -> bool:
    return len(declared) == len(actual) and all(d in (None, a) for d, a in zip(declared, actual, strict=True))


def _read_npz(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is no .npz file; write one with numpy.savez(path, NAME=array)")
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the inputs in {quote(str(path))}: {cause}") from error


def _preferred_size(facts: Facts, dim: InputDim, batch: int, side: int, length: int) -> int:
    name, axis = dim.axes[0]
    value = facts.graph.values[name]
    if axis == 2 and any(use.node.op_type == "GroupQueryAttention" for use in value.uses):
        return 0  # a prompt starts with an empty cache
    rank = len(facts.types.shape(value) or ())
    if "batch" in dim.name.lower() or (axis == 0 and rank > 1):
        return batch
    return side if rank >= 4 else length


class _Maker:
    def __init__(self, facts: Facts, sizes: Mapping[tuple[str, int], int], seed: int, signed: bool) -> None:
        self._facts, self._sizes, self._seed, self._signed = facts, sizes, seed, signed

    def feeds(self, graph: GraphProto) -> Feeds:
        return {info.name: self._make(self._facts.graph.values[info.name]) for info in fed_inputs(graph)}

    def _make(self, value: Value) -> Any:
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
            array = random.choice(["one", "two", "three"], shape)
            return [np.asarray(array, object)] * 2 if is_sequence else np.asarray(array, object)
        is_float = "float" in name or name == "double"
        values = self._floats(value, shape, random) if is_float else self._integers(value, shape, random)
        array = dtypes.convert(np.broadcast_to(values, shape), dtypes.carrier(name))
        return [array, array] if is_sequence else array

    def _shape(self, value: Value, declared: tuple[int | None, ...] | None) -> tuple[int, ...]:
        sizes = enumerate((3,) if declared is None else declared)
        return tuple(self._sizes.get((value.name, axis), 3) if size is None else size for axis, size in sizes)

    def _floats(self, value: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        if (sizes := self._sizes_for(value, shape)) is not None:
            return sizes
        # A few numbers on their own are mostly settings, such as a speed or a scale.
        is_setting = math.prod(shape) <= 4 and len(shape) <= 1 and len(self._facts.graph.inputs) > 1
        if is_setting or not self._signed:
            return np.asarray(random.uniform(0.5, 1.5, shape))
        return np.asarray(random.standard_normal(shape))

    def _integers(self, value: Value, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        if (sizes := self._sizes_for(value, shape)) is not None:
            return sizes
        limits = []
        for node, position in _final_uses(value):
            other = self._facts.constants.array(node.input(1 - position)) if position < 2 else None
            if node.op_type == "GroupQueryAttention" and position in (5, 6):
                return np.array(self._length() - (position == 5))
            if node.is_op("Equal") and other is not None and other.size == 1 == math.prod(shape):
                if self._facts.types.dtype(value) != "bool":
                    return other.reshape(())  # a setting, such as a sample rate, that the graph tests for
            elif node.is_op("Gather", "GatherElements") and position == 1:
                table = self._facts.types.shape(node.input(0)) or ()
                axis = node.attribute("axis", 0)
                limits.append((table[axis] if -len(table) <= axis < len(table) else None) or 1)
            elif node.op_type == "RotaryEmbedding" and position in (1, 3):
                limits.append(2)
        if self._facts.types.dtype(value) == "bool" and "mask" not in value.name.lower():
            return np.asarray(random.integers(0, 2, shape) if math.prod(shape) > 1 else self._seed % 2)
        if limits:
            return np.asarray(random.integers(0, min(limits), shape))
        if re.search("mask", value.name, re.IGNORECASE):
            return np.array(1)
        if len(shape) <= 1 and re.search(r"len(gth)?s?\b|len(gth)?s?_", value.name, re.IGNORECASE):
            return np.array(self._length())
        is_byte = self._facts.types.dtype(value) in ("int8", "uint8")
        return np.asarray(random.integers(0 if self._signed else 1, 128 if is_byte else 5, shape))

    def _sizes_for(self, value: Value, shape: tuple[int, ...]) -> Array | None:
        """For an input that gives a node its output shape, a shape that fits."""
        for node, position in _final_uses(value):
            if node.is_op("Squeeze", "Unsqueeze") and position == 1:
                larger = self._facts.types.shape(
                    node.output() if node.op_type == "Unsqueeze" else node.input(0)
                )
                axes = [axis for axis, size in enumerate(larger or ()) if size == 1]
                return np.resize(axes or [0], shape)
            if node.is_op("Reshape", "Expand") and position == 1 and (count := math.prod(shape)):
                wanted = self._facts.types.shape(node.output()) or ()
                fallback = [1] * (count - 1) + [-1 if node.op_type == "Reshape" else 1]
                return np.array(wanted if len(wanted) == count and None not in wanted else fallback).reshape(
                    shape
                )
        return None

    def _length(self) -> int:
        """The length of the first input that looks like a batch of sequences."""
        for value in self._facts.graph.inputs:
            declared = self._facts.types.shape(value) or ()
            if len(declared) >= 2 and value.initializer is None:
                axis = next((at for at in range(1, len(declared)) if declared[at] is None), 1)
                return self._shape(value, declared)[axis]
        return 1


def _final_uses(value: Value) -> Iterator[Use]:
    """Where the numbers in `value` end up, past nodes that only move them."""
    queue, seen = deque([value]), {value}
    while queue:
        for use in queue.popleft().uses:
            node, position = use
            is_copy = node.is_op("Max", "Concat") and len(node.inputs) == 1
            moved = node.outputs[:1] if (node.is_op(*_MOVES_DATA) and position == 0) or is_copy else []
            following = node.body.inputs[position : position + 1] if node.body else list(filter(None, moved))
            if not following:
                yield use
            queue.extend(follower for follower in following if follower not in seen)
            seen.update(following)
