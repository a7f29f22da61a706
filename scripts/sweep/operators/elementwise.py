"""Elementwise ops and reductions. Their attributes come from the schemas."""

from typing import Any

from onnx.defs import OpSchema

from onnxlint.facts import dtypes

from ..builder import FLOATS, TYPES, Builder, Tensor
from ..choices import Unfit
from .table import ANY_RANK, operator

_WORDS = {"approximate": ("none", "tanh"), "direction": ("LEFT", "RIGHT")}
_SWITCHES = """keepdims select_last_index fmod detect_negative detect_positive exclusive reverse
    noop_with_empty_axes largest upper"""


def attributes(g: Builder, op: str) -> dict[str, Any]:
    """A value or None for each attribute that any tensor fits."""
    chosen: dict[str, Any] = {}
    for name, attribute in sorted(g.schema(op).attributes.items()):
        if name in _WORDS:
            chosen[name] = g.pick(name, _WORDS[name])
        elif name in _SWITCHES.split():
            chosen[name] = g.pick(name, (None, 1 - attribute.default_value.i))
        elif attribute.type == OpSchema.AttrType.FLOAT:
            chosen[name] = g.pick(name, (None, 0.5, 2.0, 1.0, -0.5), 0.5)
    return chosen


@operator("Relu Sigmoid Tanh Erf Sqrt Exp Log Neg Abs LeakyRelu HardSigmoid HardSwish Gelu", ANY_RANK, 1)
@operator("Softplus Softsign Elu Selu Celu Mish ThresholdedRelu Shrink Swish Reciprocal Sign", ANY_RANK, 1)
@operator("Floor Ceil Round Sin Cos Atan Sinh Cosh Asinh IsNaN IsInf Not BitwiseNot Identity", ANY_RANK, 1)
def unary(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, **attributes(g, op))


@operator("Add Sub Mul Div Mod PRelu", ANY_RANK)
@operator("Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor BitwiseAnd BitShift", ANY_RANK, 1)
def binary(g: Builder, op: str, x: Tensor) -> Tensor:
    shape = g.broadcast("y", x.shape)
    if op == "PRelu" and (len(shape) > x.rank or not set(shape) <= {1, *x.shape}):
        raise Unfit("the slope may not widen the input")
    if op in ("Div", "Mod", "BitShift"):
        divisor = g.values("y", shape, x.dtype, "positive")
        if not x.dtype.startswith("u") and x.dtype != "bool" and g.flag("negative divisor"):
            divisor = -divisor
        y = g.constant("y", divisor, x.dtype)
    else:
        y = g.operand("y", shape, x.dtype, g.pick("values of y", ("ordinary", "halves")))
    chosen = attributes(g, op)
    if op == "Mod" and x.dtype in FLOATS:
        chosen["fmod"] = 1
    return g.op(op, x, y, **chosen)


@operator("Max Min Sum Mean", ANY_RANK)
def variadic(g: Builder, op: str, x: Tensor) -> Tensor:
    count = g.pick("operands", (2, 1, 3))
    others = [g.operand(name, g.broadcast(name, x.shape), x.dtype) for name in "yz"[: count - 1]]
    return g.op(op, x, *others)


@operator("Pow", ANY_RANK, 3)
def power(g: Builder, op: str, x: Tensor) -> Tensor:
    dtype = g.pick("type of exponent", (x.dtype, *g.types_of(op, 1)), 0.3)
    fractions = (0.5, -0.5, -1.0, 1.5) if dtype in FLOATS and x.dtype in FLOATS else ()
    exponent = g.pick("exponent", (2, 3, 1, 0, *fractions))
    shape = g.broadcast("y", x.shape, "scalar")
    return g.op(op, x, g.constant("y", g.values("y", shape, "int64") * 0 + exponent, dtype))


@operator("Where", ANY_RANK, 3)
def where(g: Builder, op: str, x: Tensor) -> Tensor:
    condition = g.operand("condition", g.broadcast("condition", x.shape), "bool")
    y = g.operand("y", g.broadcast("y", x.shape), x.dtype)
    return g.op(op, condition, y, x) if g.flag("x is last") else g.op(op, condition, x, y)


@operator("Clip", ANY_RANK, 3)
def clip(g: Builder, op: str, x: Tensor) -> Tensor:
    lows = (0, None, 1, 3) if x.dtype.startswith("u") else (0, None, -1, 1, 3)
    bounds: dict[str, Any] = {"min": g.pick("min", lows), "max": g.pick("max", (6, None, 1, 2, 0))}
    for name, bound in bounds.items():
        if bound is not None:
            bounds[name] = float(bound) if g.opset < 11 else g.constant(name, bound, x.dtype)
    return g.op(op, x, **bounds)


@operator("Cast CastLike", ANY_RANK)
def cast(g: Builder, op: str, x: Tensor) -> Tensor:
    # A float outside an integer's range is undefined.
    unsafe = ("int8", "uint8", "uint16", "uint32", "uint64") if x.dtype in FLOATS else ()
    dtype = g.pick("to", [name for name in TYPES if name not in unsafe])
    if op == "CastLike":
        return g.op(op, x, g.operand("like", (1,), dtype))
    return g.op(op, x, to=dtypes.number_of(dtype))


@operator("ReduceMean ReduceSum ReduceMax ReduceMin", ANY_RANK, 4)
@operator("ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", ANY_RANK)
def reduce(g: Builder, op: str, x: Tensor) -> Tensor:
    form = g.pick("axes", ("some", "absent", "empty"), 0.25) if x.rank else "absent"
    axes = g.axes(x.rank) if form == "some" else {"absent": None, "empty": []}[form]
    return g.op(op, x, axes=axes, **attributes(g, op))


@operator("Softmax", weight=4)
@operator("LogSoftmax Hardmax ArgMax ArgMin")
def along_axis(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = None if g.flag("default axis", 0.15) and x.rank > 1 else g.axis(x.rank)
    return g.op(op, x, axis=axis, **attributes(g, op))


@operator("CumSum CumProd")
def cumulate(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.constant("axis", g.axis(x.rank), g.rarely("type of axis", ("int64", "int32")))
    return g.op(op, x, axis, **attributes(g, op))


@operator("TopK", weight=3)
def top_k(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.axis(x.rank)
    size = x.shape[axis]
    k = {"half": (size + 1) // 2, "one": min(size, 1), "all": size, "none": 0}
    return g.op(op, x, K=[k[g.pick("k", list(k))]], axis=axis, outputs=2, **attributes(g, op))


@operator("Trilu", (2, 3, 4))
def triangle(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, k=g.pick("k", (None, 0, 1, -1, 9, -9)), **attributes(g, op))
