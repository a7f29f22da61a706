"""Lay out block-quantized weights anew. They are read only when the repair is applied."""

import math
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from onnxlint.errors import ModelError
from onnxlint.facts.contracts.terms import Operand
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands.changes import Change, Misfit
from onnxlint.fixers.preconditions import NotApplicable
from onnxlint.model.tensors import Array

_WEIGHTS, _SCALES, _ZERO_POINTS, _BIAS = 1, 2, 3, 5
_LARGEST_BLOCK = 256
_IS_CONSISTENT = (
    "bits in (2, 4, 8) and not g_idx and block_size * bits % 8 == 0"
    " and B.size == N * blocks * block_bytes and scales.size == N * blocks"
    " and (not zero_points"
    " or zero_points.size == N * (zero_point_bytes if zero_points.dtype == 'uint8' else blocks))"
)


class _Layout(NamedTuple):
    rows: int
    blocks: int
    block_size: int
    bits: int

    @classmethod
    def of(cls, misfit: Misfit) -> "_Layout":
        return cls(*(misfit.terms[name] for name in ("N", "blocks", "block_size", "bits")))


def pack_zero_points(misfit: Misfit) -> Change:
    """For zero points that take a byte each."""
    if not misfit.terms.decide("bits in (2, 4) and zero_points.size == N * blocks"):
        raise NotApplicable("one zero point of 2 or 4 bits for each block")
    layout = _Layout.of(misfit)
    values = misfit.facts.constants.array(misfit.node.input(_ZERO_POINTS), math.inf)
    if values is None or values.max(initial=0) >> layout.bits:
        raise NotApplicable("constant zero points that fit their bits")
    packed = _packed(values.reshape(layout.rows, -1), layout.bits)

    def write(build: Builder) -> None:
        build.editor.set_input(misfit.node, _ZERO_POINTS, build.constant(packed))

    after = misfit.terms.changed("zero_points", Operand(packed.shape, None, "uint8"))
    return Change(f"pack the zero points, {8 // layout.bits} to a byte", write, after)


def split_blocks(misfit: Misfit) -> Change:
    if not _can_be_read(misfit):
        raise NotApplicable("constant weights that fit their layout")
    layout = _Layout.of(misfit)
    parts, blocks = layout.block_size // _LARGEST_BLOCK, -(-misfit.terms["K"] // _LARGEST_BLOCK)

    def write(build: Builder) -> None:
        def store(position: int, array: Array) -> None:
            build.editor.set_input(misfit.node, position, build.constant(np.ascontiguousarray(array)))

        def for_each_part(array: Array) -> Array:
            return np.repeat(array.reshape(layout.rows, -1), parts, axis=1)[:, :blocks]

        store(_WEIGHTS, _read(misfit, _WEIGHTS).reshape(layout.rows, layout.blocks * parts, -1)[:, :blocks])
        store(_SCALES, for_each_part(_read(misfit, _SCALES)))
        if misfit.terms["zero_points"]:
            zero_points = for_each_part(_zero_points(misfit, layout))
            store(
                _ZERO_POINTS,
                _packed(zero_points, layout.bits) if zero_points.dtype == np.uint8 else zero_points,
            )
        build.editor.set_attribute(misfit.node, "block_size", _LARGEST_BLOCK)

    return Change(f"split each block into blocks of {_LARGEST_BLOCK}", write, None, is_safe=True)


def unpack(misfit: Misfit) -> Change:
    """The file keeps a byte for each weight, and ONNX Runtime expands them when it loads the model.

    It holds the result of every step until all are folded, so the bytes are stored ready to be scaled.
    """
    dtype = misfit.facts.types.dtype(misfit.node.input(0))
    if dtype is None or not _can_be_read(misfit):
        raise NotApplicable("a known type, and constant weights that fit their layout")
    layout, inputs = _Layout.of(misfit), misfit.node.proto.input

    def write(build: Builder) -> None:
        steps = _unpacked(_read(misfit, _WEIGHTS).reshape(layout.rows, layout.blocks, -1), layout.bits)
        zero_points = _zero_points(misfit, layout)[:, :, None]
        centred = _centred(build, steps.transpose(1, 2, 0), zero_points.transpose(1, 2, 0), dtype)
        scales = build.op("Transpose", build.reshape(inputs[_SCALES], [layout.rows, 1, -1]), perm=[2, 1, 0])
        matrix = build.reshape(build.op("Mul", centred, scales), [-1, layout.rows])
        if misfit.terms["K"] != layout.blocks * layout.block_size:
            matrix = build.slice(matrix, 0, 0, misfit.terms["K"])
        result = build.op("MatMul", inputs[0], matrix)
        build.instead(build.op("Add", result, inputs[_BIAS]) if misfit.terms["bias"] else result)

    # From level 2 the kernel may round its input, which a MatMul does not.
    is_exact = misfit.node.attribute("accuracy_level", 0) <= 1
    return Change(f"multiply by the weights in {dtype}, which takes more memory", write, None, is_exact)


def _centred(build: Builder, steps: Array, zero_points: Array, dtype: str) -> str:
    """The steps less their zero points, as floats."""
    if zero_points.dtype.kind in "iu":
        difference = steps.astype(np.int16) - zero_points
        if np.abs(difference).max(initial=0) < 2**7:
            return build.cast(build.constant(np.ascontiguousarray(difference, np.int8)), dtype)
    stored = build.cast(build.constant(np.ascontiguousarray(steps)), dtype)
    return build.op("Sub", stored, build.constant(np.ascontiguousarray(zero_points), dtype))


class _Table:
    """What a GatherBlockQuantized looks up, by row and block."""

    def __init__(self, misfit: Misfit) -> None:
        node, terms, facts = misfit.node, misfit.terms, misfit.facts
        is_table = (
            "X.rank == 2 and gather_axis == 0 and quantize_axis in (1, -1) and bits in (2, 4, 8)"
            " and scales[0] == X[0] and scales[1] * block_size == X[1] * in_byte"
        )
        dtype = facts.types.dtype(node.input(_SCALES))
        stored = [_stored(misfit, position) for position in (0, _ZERO_POINTS) if node.input(position)]
        if dtype is None or None in stored or not terms.decide(is_table):
            raise NotApplicable("a constant table of rows")
        if terms["X"].dtype not in ("uint8", "int4", "uint4"):
            raise NotApplicable("a table of integers")
        self._misfit, self.dtype = misfit, dtype
        self.rows, self.blocks = terms["scales"].dims
        self.width = self.blocks * terms["block_size"]

    def steps(self) -> Array:
        return self._as_bytes(0).reshape(self.rows, self.blocks, -1)

    def zero_points(self) -> Array:
        terms = self._misfit.terms
        if terms["zero_points"]:
            return np.ascontiguousarray(self._as_bytes(_ZERO_POINTS)[:, : self.blocks, None])
        return np.array(1 << (terms["bits"] - 1) if terms["X"].dtype == "uint8" else 0, np.uint8)

    def scales(self, build: Builder) -> str:
        return build.reshape(build.node.proto.input[_SCALES], [self.rows, self.blocks, 1])

    def _as_bytes(self, position: int) -> Array:
        array, terms = _read(self._misfit, position).reshape(self.rows, -1), self._misfit.terms
        return _unpacked(array, terms["bits"]) if terms["X"].dtype == "uint8" else array.astype(np.int8)


def gather_unpacked(misfit: Misfit) -> Change:
    """For a GatherBlockQuantized. The file keeps a byte for each weight, and so does the session."""
    table, terms = _Table(misfit), misfit.terms
    if terms["indices"].shape is None:
        raise NotApplicable("indices of a known rank")

    def write(build: Builder) -> None:
        def picked(name: str) -> str:
            return build.op("Gather", name, misfit.node.proto.input[1])

        steps = build.cast(picked(build.constant(table.steps())), table.dtype)
        zero_points = build.constant(table.zero_points())
        zero_points = build.cast(picked(zero_points) if terms["zero_points"] else zero_points, table.dtype)
        values = build.op("Mul", build.op("Sub", steps, zero_points), picked(table.scales(build)))
        # A 0 keeps the size of an axis of the indices, even of an empty one.
        build.instead(build.reshape(values, [0] * terms["indices"].rank + [table.width]))

    return Change("gather from a table of bytes, which takes more memory", write, None, is_safe=True)


def gather_floats(misfit: Misfit) -> Change:
    """The same from a table that ONNX Runtime expands to floats when it loads the model."""
    table = _Table(misfit)

    def write(build: Builder) -> None:
        centred = _centred(build, table.steps(), table.zero_points(), table.dtype)
        floats = build.reshape(build.op("Mul", centred, table.scales(build)), [table.rows, table.width])
        build.instead(build.op("Gather", floats, misfit.node.proto.input[1]))

    return Change(f"gather from a table in {table.dtype}, which takes more memory", write, None, is_safe=True)


def _stored(misfit: Misfit, position: int) -> TensorProto | None:
    """An embedding that is tied to the last layer reads its weights through a Reshape."""
    value = misfit.node.input(position)
    if reshape := misfit.facts.flow.producer(value, "Reshape"):
        value = reshape.input(0)
    return misfit.facts.constants.tensor(value)


def _can_be_read(misfit: Misfit) -> bool:
    stored = filter(None, misfit.node.inputs[_WEIGHTS : _ZERO_POINTS + 1])
    are_constant = all(misfit.facts.constants.tensor(value) is not None for value in stored)
    return are_constant and bool(misfit.terms.decide(_IS_CONSISTENT))


def _read(misfit: Misfit, position: int) -> Array:
    array = misfit.facts.constants.read(_stored(misfit, position), math.inf)
    if array is None:
        raise ModelError(f"cannot read the weights of {misfit.node}")
    return array


def _zero_points(misfit: Misfit, layout: _Layout) -> Array:
    """One for each block."""
    if not misfit.terms["zero_points"]:
        return np.full((layout.rows, layout.blocks), 1 << (layout.bits - 1), np.uint8)
    given = _read(misfit, _ZERO_POINTS).reshape(layout.rows, -1)
    return _unpacked(given, layout.bits)[:, : layout.blocks] if given.dtype == np.uint8 else given


def _unpacked(packed: Array, bits: int) -> Array:
    """Along the last axis, with the lowest bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    values: Array = (packed[..., None] >> shifts) & np.uint8((1 << bits) - 1)
    return values.reshape(*packed.shape[:-1], -1)


def _packed(rows: Array, bits: int) -> Array:
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % len(shifts))])
    packed: Array = np.bitwise_or.reduce(padded.reshape(len(rows), -1, len(shifts)) << shifts, axis=2)
    return packed
