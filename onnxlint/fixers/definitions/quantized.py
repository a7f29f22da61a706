"""Definitions of the quantized ops, in plain arithmetic."""

import math

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers import Bound
from onnxlint.fixers.definitions.table import DEFINITIONS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.quantized import QLINEAR
from onnxlint.fixers.site import CONTRIB, Site
from onnxlint.model.tensors import Array

_STEPS = {name: dtypes.INTEGERS[name] for name in ("int8", "uint8", "int16", "uint16")}
_ROUND_SINCE = 11
_FUSED = [op_type for op_type in QLINEAR if op_type not in ("QLinearConv", "QLinearMatMul")]


def _spread(site: Site, position: int) -> str:
    """A scale or zero point, in a shape that broadcasts to the data."""
    name, dims, block = site.inputs[position], site.dims(position), site.get("block_size", 0)
    name = (
        name
        if site.facts.types.dtype(site.node.input(position)) in dtypes.FLOATS
        else site.cast(name, "float")
    )
    if dims in ([], [1]):
        return site.reshape(name, [])
    axis = site.axis(1)
    if not block:
        require(
            len(dims) == 1 and (dims[0] is None or site.dims()[axis] in (None, dims[0])),
            "one scale for each place on the axis",
        )
        return site.reshape(name, [-1, *[1] * (site.rank - 1 - axis)])
    size = site.dims()[axis]
    require(
        size and len(dims) == site.rank and dims[axis] == math.ceil(size / block),
        "one scale for each block of a static axis",
    )
    return site.op("Gather", name, site.constant(np.arange(size or 0) // block, "int64"), axis=axis)


@DEFINITIONS.add("DequantizeLinear")
@form("Cast, Sub and Mul")
def dequantize_by_arithmetic(site: Site) -> str:
    """Precondition: a float32 scale and result, and known ranks. An int32 has no zero point."""
    require(
        site.facts.types.dtype(site.node.input(1)) == site.facts.types.dtype(site.node.output()) == "float",
        "a float32 scale and result",
    )
    require(site.dtype != "int32" or not site.has(2), "no zero point for int32")
    steps = site.cast(site.x, "float")
    return site.op("Mul", site.op("Sub", steps, _spread(site, 2)) if site.has(2) else steps, _spread(site, 1))


@DEFINITIONS.add("QuantizeLinear")
@form("Div, Round, Add and Clip")
def quantize_by_arithmetic(site: Site) -> str:
    """Precondition: from float32 to integers of 8 or 16 bits, and known ranks."""
    result = site.facts.types.dtype(site.node.output()) or ""
    require(
        site.dtype == site.facts.types.dtype(site.node.input(1)) == "float" and not site.get("precision"),
        "a float32 input and scale, and no precision",
    )
    require(result in _STEPS and site.opset >= _ROUND_SINCE, "a result of 8 or 16 bits, and opset 11")
    steps = site.op("Round", site.op("Div", site.x, _spread(site, 1)))
    steps = site.op("Add", steps, _spread(site, 2)) if site.has(2) else steps
    return site.cast(site.clip(steps, "float", *_STEPS[result]), result)


@DEFINITIONS.add(*_FUSED, domains=(CONTRIB,))
@form(
    "the float op between DequantizeLinear and QuantizeLinear, which may round the other way",
    bound=Bound(absolute=1),
)
def in_float(site: Site) -> str:
    """Precondition: channels first."""
    op_type, operands, result = QLINEAR[site.node.op_type]
    require(not site.get("channels_last") and site.opset >= 10, "channels first, and opset 10")
    inputs = [*site.inputs, ""]
    floats = [site.op("DequantizeLinear", *filter(None, inputs[at : at + 3])) for at in operands]
    made = site.same_op(*floats, op_type=op_type, channels_last=None)
    return site.op("QuantizeLinear", made, inputs[result], inputs[result + 1] or site.number(0))


@DEFINITIONS.add("MatMulNBits", domains=(CONTRIB,))
@form("a MatMul whose weights take a byte each in the file, and are floats once it is loaded")
def with_unpacked_weights(site: Site) -> str:
    """Precondition: constant weights of 2, 4 or 8 bits and packed zero points, no g_idx and no
    accuracy_level.
    """
    inner, width, bits, block = site.get("K"), site.get("N"), site.get("bits", 4), site.get("block_size")
    require(
        bits in (2, 4, 8) and block and site.is_float and not site.has(4),
        "blocks of 2, 4 or 8 bits, floats, and no g_idx",
    )
    require(site.get("accuracy_level", 0) <= 1, "an accuracy_level that rounds no input")
    blocks = math.ceil(inner / block)
    steps = unpacked(site, 1, width, bits, blocks * block).reshape(width, blocks, block)
    zeros = (
        unpacked(site, 3, width, bits, blocks) if site.has(3) else np.full((width, blocks), 2 ** (bits - 1))
    )
    whole = [site.cast(site.constant(each, "uint8"), site.dtype) for each in (steps, zeros[..., None])]
    weights = site.op("Mul", site.op("Sub", *whole), site.reshape(site.inputs[2], [width, blocks, 1]))
    weights = site.slice(site.reshape(weights, [width, -1]), 1, 0, inner)
    product = site.op("MatMul", site.x, site.op("Transpose", weights, perm=[1, 0]))
    return site.op("Add", product, site.inputs[5]) if site.has(5) else product


def unpacked(site: Site, position: int, rows: int, bits: int, count: int) -> Array:
    """Each row holds `count` numbers, the first in the lowest bits of a byte."""
    packed = site.facts.constants.array(site.node.input(position), math.inf)
    if packed is None or packed.dtype != np.uint8 or packed.size != rows * math.ceil(count * bits / 8):
        raise NotApplicable("constant bytes, as many as the layout has")
    parts = packed.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
    return np.asarray(parts.reshape(rows, -1)[:, :count] & (2**bits - 1))
