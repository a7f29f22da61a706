"""Quantized ops."""

import numpy as np

from onnxlint.facts import dtypes

from ..builder import Builder, Tensor
from ..choices import Unfit
from .table import IMAGES, operator
from .windows import convolution

BYTES = ("uint8", "int8")
_MIDDLES = {"uint8": 128, "uint16": 32768, "uint4": 8}


def quantized_types(g: Builder) -> tuple[str, ...]:
    return (*BYTES, "int8", "uint16", "int16", "int4", "uint4") if g.opset >= 21 else BYTES


def zero_point(g: Builder, name: str, dtype: str, shape: tuple[int, ...] = ()) -> Tensor | None:
    middle = _MIDDLES.get(dtype, 0)
    lowest = 0 if middle else -_MIDDLES[f"u{dtype}"]
    form = g.pick(f"{name} zero point", ("middle", "shifted", "lowest", "absent"), 0.4)
    if form == "absent":
        return None
    value = {"middle": middle, "shifted": middle + 3, "lowest": lowest}[form]
    spread = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3 if form == "shifted" else np.zeros(shape)
    return g.constant(f"{name} zero", value + spread, dtype)


def scale(g: Builder, name: str, size: float, shape: tuple[int, ...] = (), dtype: str = "float") -> Tensor:
    spread = np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3
    return g.constant(f"{name} scale", size * (1 - spread / 4), dtype)


@operator("QuantizeLinear DequantizeLinear", weight=5)
def linear(g: Builder, op: str, x: Tensor) -> Tensor:
    form = g.pick("granularity", ("tensor", "one element", "axis", "axis", "block"))
    axis = g.axis(x.rank, 1) if form in ("axis", "block") else None
    block = g.pick("block_size", (2, 3, 16)) if form == "block" else None
    shape: tuple[int, ...] = (1,) if form == "one element" else ()
    if axis is not None:
        shape = (x.shape[axis],)
    if axis is not None and block:
        shape = tuple(-(-size // block) if a == axis % x.rank else size for a, size in enumerate(x.shape))
    dtype = g.pick("quantized type", quantized_types(g))
    real = x.dtype if op == "QuantizeLinear" else g.rarely("type of scale", ("float", "float16"))
    if op == "DequantizeLinear" and "4" in dtype:
        x = g.constant("w", g.random("w").integers(0, 8, x.shape), dtype)
    elif op == "DequantizeLinear":
        x = g.input("q", x.shape, dtype)
    if real not in ("float", "float16"):
        raise Unfit("the scale is a float")
    step = scale(g, "x", 0.125, shape, real)
    result = g.op(op, x, step, zero_point(g, "x", dtype, shape), axis=axis, block_size=block)
    if op == "QuantizeLinear":
        g.slack = max(g.slack, 1)
        return g.op("Cast", result, to=dtypes.number_of("float")) if "4" in result.dtype else result
    return result


@operator("DynamicQuantizeLinear")
def dynamic(g: Builder, op: str, x: Tensor) -> Tensor:
    g.slack = max(g.slack, 1)
    return g.op(op, x, outputs=3)


@operator("MatMulInteger QLinearMatMul", (2, 3, 4), 3)
@operator("ConvInteger QLinearConv", IMAGES, 4)
def product(g: Builder, op: str, x: Tensor) -> Tensor:
    if x.dtype not in BYTES:
        raise Unfit("the input is not quantized")
    if "Conv" in op:
        shape, attributes = convolution(g, op, x)
        channels = shape[0]
    else:
        channels = g.size("columns", 3)
        shape, attributes = (*(x.shape[:-2] if g.flag("batched", 0.3) else ()), x.shape[-1], channels), {}
    dtype = g.pick("type of w", BYTES)
    # Small weights, as sums of two full products saturate on processors without VNNI.
    w = g.weight("w", shape, dtype)
    per_channel = (channels,) if g.flag("per channel", 0.3) else ()
    x_zero, w_zero = zero_point(g, "x", x.dtype), zero_point(g, "w", dtype, per_channel)
    if "Integer" in op:
        return g.op(op, x, w, x_zero, w_zero, **attributes)
    g.slack = max(g.slack, 1)
    operands = [x, scale(g, "x", 0.1), x_zero, w, scale(g, "w", 0.01, per_channel), w_zero]
    operands += [scale(g, "y", 0.5), zero_point(g, "y", x.dtype)]
    if "Conv" in op and g.flag("with bias"):
        operands.append(g.constant("bias", 1000 * g.values("bias", (channels,), "int32"), "int32"))
    return g.op(op, *operands, **attributes)
