"""Quantized graphs, as QuantizeLinear and DequantizeLinear around float ops, or with dynamic quantization."""

import numpy as np

from onnxlint.facts import dtypes

from ..builder import Builder, Tensor
from ..choices import Unfit
from ..operators.quantized import BYTES, quantized_types, scale, zero_point
from ..operators.windows import convolution
from .table import apply, apply_any, pattern

_STEP = 0.0437  # not a round number, so that few values lie midway between two steps
_ONE_INPUT = """MaxPool AveragePool GlobalAveragePool Reshape Transpose Squeeze Unsqueeze Flatten Slice
    Gather Split Resize Resize Expand Tile Pad Sigmoid LeakyRelu Softmax Softmax Relu Clip Abs ReduceMax
    ReduceMin DepthToSpace GatherElements Identity ArgMax TopK"""


class Quantizer:
    """Quantizes the activations of one graph, mostly all alike."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.dtype = g.pick("quantized type", quantized_types(g), 0.5)
        self.real = g.rarely("type", ("float", "float16"))
        self._sign = g.pick("sign of scales", (1, -1), 0.02)
        self._shape = g.rarely("shape of scales", ((), (1,)))
        self._shared = self._parameters("x", self.dtype, _STEP, self._shape)

    def input(self, name: str, shape: tuple[int, ...]) -> Tensor:
        return self.pair(name, self.g.input(name, shape, self.real))

    def pair(self, name: str, x: Tensor) -> Tensor:
        g = self.g
        if x.dtype != self.real:
            return x
        form = g.pick(f"steps of {name}", ("shared", "own", "own", "other type", "per axis"), 0.4)
        parameters, axis, step = self._shared, None, _STEP
        if form != "shared":
            step *= g.pick(f"{name} coarser by", (2.3, 1, 0.31))
            dtype = g.pick(f"type of {name}", quantized_types(g)) if form == "other type" else self.dtype
            axis = g.axis(x.rank, 1) if form == "per axis" else None
            parameters = self._parameters(
                name, dtype, step, self._shape if axis is None else (x.shape[axis],)
            )
        g.slack += 1.1 * step
        quantized = g.op("QuantizeLinear", x, *parameters, axis=axis)
        if g.flag(f"{name} read with other steps", 0.04):
            parameters = self._parameters(f"{name} read", quantized.dtype, step * 2, parameters[0].shape)
        return g.op("DequantizeLinear", quantized, *parameters, axis=axis)

    def weight(self, shape: tuple[int, ...], channel_axis: int) -> tuple[Tensor, tuple[int, ...]]:
        """The dequantized weight, and the shape of its scale."""
        g = self.g
        dtype = g.pick("type of w", ("int8", *quantized_types(g)), 0.4)
        axes = {"tensor": None, "channel": channel_axis, "other axis": 1 - min(channel_axis, 1)}
        axis = axes[g.pick("steps of w", ("tensor", "channel", "channel", "other axis"), 0.5)]
        per_axis = () if axis is None else (shape[axis],)
        middle = {"uint8": 128, "uint16": 32768, "uint4": 8}.get(dtype, 0)
        w = g.constant("w", g.random("w").integers(-7, 8, shape) + middle, dtype)
        if axis is not None and g.flag("negative axis of w", 0.2):
            axis -= len(shape)
        parameters = scale(g, "w", 0.031, per_axis, self.real), zero_point(g, "w", dtype, per_axis)
        return g.op("DequantizeLinear", w, *parameters, axis=axis), per_axis

    def bias(self, channels: int, per_axis: tuple[int, ...]) -> Tensor | None:
        g = self.g
        form = g.pick("bias", ("none", "quantized", "quantized", "float"))
        if form != "quantized":
            return g.weight("bias", (channels,), self.real) if form == "float" else None
        per_axis = per_axis if per_axis == (channels,) else ()
        step = scale(g, "bias", _STEP * 0.031, per_axis, self.real)
        bias = g.constant("bias", 100 * g.values("bias", (channels,), "int32"), "int32")
        return g.op("DequantizeLinear", bias, step, axis=0 if per_axis else None)

    def _parameters(
        self, name: str, dtype: str, step: float, shape: tuple[int, ...]
    ) -> tuple[Tensor, Tensor | None]:
        return scale(self.g, name, self._sign * step, shape, self.real), zero_point(
            self.g, name, dtype, shape
        )


@pattern(45)
def qdq_op(g: Builder) -> None:
    quantizer = Quantizer(g)
    x = g.input("x", g.shape((4, 3, 2)), quantizer.real)
    sides = g.pick("quantized sides", ("both", "input", "output"), 0.3)
    if sides != "output":
        x = quantizer.pair("x", x)
    if g.flag("Transpose first", 0.15):
        x = apply(g, "Transpose", x)
    y = apply_any(g, "op", _ONE_INPUT, x)
    if sides != "input":
        y = quantizer.pair("y", y)
    if g.flag("Transpose last", 0.15):
        apply(g, "Transpose", y)


@pattern(8)
def qdq_pairs(g: Builder) -> None:
    quantizer = Quantizer(g)
    y = quantizer.pair("y", quantizer.input("x", g.shape((2, 3))))
    if g.flag("third pair", 0.3):
        quantizer.pair("z", y)


@pattern(15)
def qdq_binary(g: Builder) -> None:
    quantizer = Quantizer(g)
    op = g.pick("op", ("Add", "Mul", "Concat", "Where", "MatMul", "Sub"))
    x = quantizer.input("x", g.shape((3, 2, 4, 1)))
    shapes = {"Concat": x.shape, "MatMul": (x.shape[-1], 3)}
    shape = shapes.get(op) or g.broadcast("other", x.shape)
    form = g.pick("other is", ("quantized", "x", "float constant"), 0.3)
    if form == "quantized":
        other = quantizer.input("other", shape)
    else:
        other = x if form == "x" else g.weight("other", shape, x.dtype)
    if op == "Where":
        y = g.op(op, g.input("condition", g.broadcast("condition", x.shape), "bool"), x, other)
    else:
        y = g.op(op, x, other, axis=g.axis(x.rank) if op == "Concat" else None)
    quantizer.pair("y", y)


@pattern(35)
def qdq_layer(g: Builder) -> None:
    quantizer = Quantizer(g)
    op = g.pick("op", ("Conv", "MatMul", "Gemm", "Gemm", "ConvTranspose"))
    x = quantizer.input("x", g.shape({"Gemm": (2,), "MatMul": (2, 3, 1)}.get(op, (4, 3))))
    if "Conv" in op:
        shape, attributes = convolution(g, op, x)
        channel_axis = int(op == "ConvTranspose")
    else:
        shape, attributes, channel_axis = (x.shape[-1], g.size("columns", 4)), {}, 1
    if op == "Gemm":
        attributes = {name: g.rarely(name, (None, 0.5)) for name in ("alpha", "beta")}
        if g.flag("transB"):
            shape, attributes["transB"], channel_axis = shape[::-1], 1, 0
    if g.flag("float weight", 0.08):
        w, per_axis = g.weight("w", shape, x.dtype), tuple[int, ...]()
    else:
        w, per_axis = quantizer.weight(shape, channel_axis)
    channels = shape[channel_axis] * (attributes.get("group") or 1 if op == "ConvTranspose" else 1)
    bias = quantizer.bias(channels, per_axis)
    if op != "MatMul":
        y = g.op(op, x, w, bias, **attributes)
    else:
        y = g.op("Add", g.op(op, x, w), bias) if bias else g.op(op, x, w)
    if g.flag("with activation", 0.25):
        y = apply_any(g, "activation", "Relu Clip", y)
    if quantizer.dtype not in BYTES:
        g.slack += 0.3  # the fused kernel rounds its input to 8 bits
    if not g.flag("float result", 0.25):
        y = quantizer.pair("y", y)
    if "Conv" in op and g.flag("then an op", 0.25):
        quantizer.pair("z", apply_any(g, "second", "MaxPool AveragePool GlobalAveragePool Resize Pad", y))


@pattern(10)
def blocked_weights(g: Builder) -> None:
    """A float MatMul whose weights are quantized in blocks."""
    if g.opset < 21:
        raise Unfit("blocks came with opset 21")
    real, dtype = g.dtype(("float", "float16")), g.pick("type of w", ("int4", "uint4", "int8", "uint8"))
    shape = [g.size("rows", 32, (16, 64, 40, 7)), g.size("columns", 4, (1, 3, 32))]
    x = g.input("x", (*g.pick("batch", ((2,), (), (2, 3), (0,))), shape[0]), real)
    axis, block = g.pick("axis", (0, 1, -2), 0.2), g.pick("block_size", (16, 32, 8, 128, 24, 512))
    w = g.constant("w", g.random("w").integers(0, 8, shape), dtype)
    shape[axis] = -(-shape[axis] // block)
    parameters = scale(g, "w", 0.02, (*shape,), real), zero_point(g, "w", dtype, (*shape,))
    w = g.op("DequantizeLinear", w, *parameters, axis=axis, block_size=block)
    y = g.op(g.pick("op", ("MatMul", "Gemm"), 0.2), x, w)
    if g.flag("with bias"):
        g.op("Add", y, g.operand("bias", g.broadcast("bias", y.shape, "last axis"), real))
    g.slack = 0.3  # the fused kernel rounds its input to 8 bits


@pattern(15)
def dynamic_matmul(g: Builder) -> None:
    """What `quantize_dynamic` makes of a MatMul."""
    shape, dtype = g.shape((3, 2, 4, 1)), g.pick("type of w", BYTES)
    if g.flag("quantized before", 0.3):
        x = g.input("x", shape, g.pick("type of x", BYTES))
        x_zero = zero_point(g, "x", x.dtype)
        per_row = g.pick("shape of x scale", ((), (1,), (*shape[:-1], 1)))
        x_scale = g.input("x scale", per_row, "float", "positive")
    else:
        x, x_scale, x_zero = g.ops("DynamicQuantizeLinear", g.input("x", shape, "float"), outputs=3)
        x_zero = None if g.flag("zero point unused", 0.1) else x_zero
    columns = g.size("columns", 4)
    w = g.weight("w", (*g.rarely("batch of w", ((), shape[:-2], (1,))), shape[-1], columns), dtype)
    w_zero = zero_point(g, "w", dtype, (columns,) if g.flag("zero point per column", 0.3) else ())
    product = g.op("MatMulInteger", x, w, x_zero, w_zero)
    product = g.op("Cast", product, to=dtypes.number_of("float"))
    w_shape = g.broadcast("w scale", product.shape, g.pick("steps of w", ("scalar", "last axis")))
    w_scale = g.constant("w scale", np.abs(g.values("w scale", w_shape, "float")) / 50, "float")
    y = g.op("Mul", product, g.op("Mul", x_scale, w_scale))
    if g.flag("with bias"):
        g.op("Add", y, g.operand("bias", g.broadcast("bias", y.shape, "last axis"), "float"))
