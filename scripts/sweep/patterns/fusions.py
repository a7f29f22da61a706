"""What the optimizer fuses into one kernel."""

import math

import numpy as np

from ..builder import FLOATS, NUMBERS, Builder, Tensor
from ..choices import Unfit
from .table import apply, apply_any, pattern, start

_ACTIVATIONS = (
    "Relu Clip LeakyRelu Sigmoid Tanh HardSigmoid HardSwish Elu Selu Softplus Softsign ThresholdedRelu"
)


def _affine(g: Builder, op: str, x: Tensor, name: str, plain: str) -> Tensor:
    return g.op(op, x, g.weight(name, g.broadcast(name, x.shape, plain), x.dtype))


def _after_conv(g: Builder, name: str, y: Tensor, x: Tensor) -> Tensor:
    steps = ("", "Add", "Mul", "BatchNormalization", "activation", "residual", "x", "itself", "other op")
    step = g.pick(name, steps, 0.8)
    if step in ("Add", "Mul"):
        return _affine(g, step, y, name, "channels")
    if step == "activation":
        return apply_any(g, "activation", _ACTIVATIONS, y)
    if step == "residual":
        return g.op("Add", y, g.input("residual", g.broadcast("residual", y.shape), y.dtype))
    if step in ("x", "itself"):
        return g.op(g.pick("joined by", ("Add", "Mul", "Sum")), y, x if step == "x" else y)
    if step == "other op":
        return apply_any(g, "op", "MaxPool AveragePool GlobalAveragePool Resize Concat Transpose Conv", y)
    return apply(g, step, y) if step else y


@pattern(25)
def conv_tail(g: Builder) -> None:
    x = start(g, (4, 4, 3, 5))
    y = apply(g, g.rarely("op", ("Conv", "ConvTranspose")), x)
    for name in ("first", "second"):
        y = _after_conv(g, name, y, x)


@pattern(30)
def blocked_channels(g: Builder) -> None:
    """Float convolutions with enough channels that the level `all` changes their layout."""
    channels = g.size("channels", 16, (8, 32, 3, 12, 20))
    x = g.input("x", (g.size("batch", 1, (2,)), channels, g.size("height", 5, (1, 4)), 6), "float")

    def pointwise(name: str, source: Tensor) -> Tensor:
        filters = g.size(f"{name} filters", 16, (8, 32, 12, 1))
        return g.op("Conv", source, g.weight(name, (filters, source.shape[1], 1, 1), "float"))

    y = pointwise("a", x)
    form = g.pick("form", ("op", "Add", "Mul", "Sum", "Concat", "gate", "tail"), 0.5)
    if form == "op":
        ops = "Resize Resize Resize MaxPool AveragePool Conv Conv GlobalMaxPool BatchNormalization Transpose"
        y = apply_any(g, "op", ops, y)
    elif form == "gate":
        y = g.op(g.pick("joined by", ("Mul", "Add")), y, pointwise("b", g.op("GlobalAveragePool", y)))
    elif form != "tail":
        source = x
        if g.flag("other input", 0.4):
            shapes = [x.shape, (*x.shape[:2], 1, 1), (1, *x.shape[1:]), (*x.shape[:3], 1)]
            source = g.input("other", shapes[g.pick("shape of other", range(4))], "float")
        y = g.op(form, y, pointwise("b", source), axis=g.axis(4, 1) if form == "Concat" else None)
    _after_conv(g, "then", y, x)


@pattern(15)
def matmul_tail(g: Builder) -> None:
    y = apply_any(g, "op", "MatMul MatMul Gemm", start(g, (2, 3, 1, 4), *NUMBERS[:5]))
    step = g.pick("first", ("Add", "Sum", "BatchNormalization", "Reshape", "itself", ""))
    if step in ("Add", "Sum"):
        y = g.op(step, y, g.operand("addend", g.broadcast("addend", y.shape, "last axis"), y.dtype))
    elif step == "itself":
        y = g.op(g.pick("joined by", ("Add", "Sum")), y, y)
    elif step == "Reshape":
        y = apply(g, "BatchNormalization", apply_any(g, "between", "Reshape Transpose", y))
    elif step:
        y = apply(g, step, y)
    if g.flag("with activation", 0.4):
        apply_any(g, "activation", _ACTIVATIONS, y)


def _scaled(g: Builder, name: str, x: Tensor) -> Tensor:
    form = g.pick(f"{name} scaled", ("", "Mul", "Div", "divides"))
    if not form:
        return x
    factor = g.number(f"{name} factor", g.rarely(f"{name} factor", (2, 1, -3)), x)
    if form == "divides" and x.dtype in FLOATS:
        return g.op("Div", factor, x)
    return g.op("Mul" if form == "Mul" else "Div", x, factor)


@pattern(10)
def scaled_matmul(g: Builder) -> None:
    x = start(g, (2, 3, 1), *NUMBERS[:5])
    w = g.operand("w", g.rarely("shape of w", ((x.shape[-1], 3), x.shape[-1:])), x.dtype)
    left = _scaled(g, "x", x)
    right = left if g.flag("square", 0.1) else _scaled(g, "w", w)
    _scaled(g, "y", g.op("MatMul", left, right))


@pattern(15)
def transposed_matmul(g: Builder) -> None:
    op, dtype = g.pick("op", ("MatMul", "Gemm"), 0.35), g.dtype(NUMBERS[:5])
    shape = g.shape((2,) if op == "Gemm" else (3, 2, 4, 1))
    rank = len(shape)

    def operand(name: str, wanted: tuple[int, ...]) -> Tensor:
        axes = list(range(len(wanted)))
        perms = {"last two": [*axes[:-2], *axes[-2:][::-1]], "none": None, "reversed": axes[::-1]}
        perms |= {"batch": [*axes[1:-1], 0, *axes[1:][-1:]], "batch and last": [*axes[1:], 0], "idle": axes}
        perm = perms[g.pick(f"perm of {name}", list(perms))]
        if perm is None:
            return g.operand(name, wanted, dtype)
        has_cast = dtype in FLOATS and g.flag(f"Cast of {name}", 0.15)
        source = g.input(name, [wanted[axis] for axis in np.argsort(perm)], "float16" if has_cast else dtype)
        is_default = perm == axes[::-1] and g.flag("default perm", 0.3)
        transposed = g.op("Transpose", source, perm=None if is_default else perm)
        return g.cast(transposed, dtype) if has_cast else transposed

    shapes = {"batched": (*shape[:-2], shape[-1], 3), "matrix": (shape[-1], 3), "vector": shape[-1:]}
    shapes["batch of ones"] = (*[1] * (rank - 2), shape[-1], 3)
    left = operand("x", shape)
    right = left if g.flag("square", 0.1) else operand("w", shapes[g.pick("shape of w", list(shapes), 0.4)])
    bias = g.operand("bias", (3,), dtype) if op == "Gemm" and g.flag("with bias") else None
    y = g.op(op, left, right, bias)
    if g.flag("transposed after", 0.3):
        apply(g, "Transpose", y)


def _same_or_other(g: Builder, name: str, x: Tensor) -> Tensor:
    """Where a pattern reads one tensor twice."""
    return g.input("other", x.shape, x.dtype) if g.flag(f"{name} reads another", 0.06) else x


def _near(g: Builder, name: str, value: float, x: Tensor) -> Tensor:
    return g.number(name, g.pick(f"value of {name}", (value, value * 1.5), 0.05), x)


@pattern(20)
def gelu(g: Builder) -> None:
    x = start(g, (3, 2, 1, 0))
    if g.flag("with bias"):
        x = _affine(g, "Add", x, "bias", "last axis")
    form = g.pick("form", ("erf", "erf", "tanh", "tanh of product", "sigmoid", "Gelu"))
    if form == "Gelu":
        apply(g, "Gelu", x)
        return
    if form == "sigmoid":
        scaled = g.op("Mul", x, g.number("alpha", 1.702, x)) if g.flag("with alpha") else x
        g.op("Mul", _same_or_other(g, "Mul", x), g.op("Sigmoid", scaled))
        return
    if form == "erf":
        curve = g.op("Erf", g.op("Div", x, _near(g, "root", math.sqrt(2), x)))
    elif form == "tanh":
        cube = g.op("Mul", g.op("Pow", x, _near(g, "three", 3, x)), _near(g, "small", 0.044715, x))
        inner = g.op("Add", _same_or_other(g, "Add", x), cube)
        curve = g.op("Tanh", g.op("Mul", inner, _near(g, "root", math.sqrt(2 / math.pi), x)))
    else:
        square = g.op("Mul", g.op("Mul", x, _near(g, "small", 0.044715, x)), _same_or_other(g, "square", x))
        scaled = g.op("Mul", _same_or_other(g, "scale", x), _near(g, "root", math.sqrt(2 / math.pi), x))
        curve = g.op("Tanh", g.op("Mul", scaled, g.op("Add", square, _near(g, "one", 1, x))))
    shifted, half = g.op("Add", curve, _near(g, "one", 1, x)), _near(g, "half", 0.5, x)
    factors = [_same_or_other(g, "Mul", x), shifted, half]
    last = factors.pop(g.pick("last factor", (2, 1, 0)))
    g.op("Mul", g.op("Mul", *factors), last)


@pattern(30)
def spelled_norm(g: Builder) -> None:
    """Layer and RMS normalization, as exporters spell them out."""
    x = source = start(g, (3, 2, 4))
    if g.flag("computed in float", 0.2):
        x = g.cast(x, "float")
    axes = g.axes(x.rank) if g.flag("other axes", 0.3) else [-1]

    def mean(name: str, of: Tensor) -> Tensor:
        own = g.axes(x.rank) if g.flag(f"own axes for {name}", 0.06) else axes
        return g.op("ReduceMean", of, axes=own, keepdims=g.pick(f"keepdims of {name}", (None, 0), 0.05))

    centered = numerator = x
    if not g.flag("RMS"):
        average = mean("mean", x)
        operands = [_same_or_other(g, "Sub", x), average]
        centered = numerator = g.op("Sub", *(operands[::-1] if g.flag("Sub swapped", 0.06) else operands))
        if g.flag("two Subs", 0.2):
            numerator = g.op("Sub", _same_or_other(g, "second Sub", x), average)
    variance = mean("variance", g.op("Pow", centered, g.number("two", g.pick("power", (2, 4), 0.06), x)))
    epsilon = g.number("epsilon", g.pick("epsilon", (0.25, 1e-5), 0.3), x)
    operands = [_same_or_other(g, "Div", numerator), g.op("Sqrt", g.op("Add", variance, epsilon))]
    y = g.op("Div", *(operands[::-1] if g.flag("Div swapped", 0.06) else operands))
    if y.dtype != source.dtype and not g.flag("stays float", 0.3):
        y = g.cast(y, source.dtype)
    if g.flag("scale spans axes", 0.3):
        y = g.op("Mul", y, g.weight("scale", x.shape[min(axis % x.rank for axis in axes) :], y.dtype))
    else:
        y = _affine(g, "Mul", y, "scale", "last axis")
    if not g.flag("no shift", 0.25):
        _affine(g, "Add", y, "shift", "last axis")


@pattern(15)
def skip_norm(g: Builder) -> None:
    x = start(g, (3, 3, 2, 4))
    if g.flag("after MatMul", 0.3):
        x = g.op("MatMul", x, g.weight("w", (x.shape[-1], x.shape[-1]), x.dtype))
    if g.flag("with bias"):
        x = _affine(g, "Add", x, "bias", "last axis")
    skip = x if g.flag("skip is x", 0.05) else g.input("skip", g.broadcast("skip", x.shape), x.dtype)
    apply(g, g.rarely("op", ("LayerNormalization", "RMSNormalization")), g.op("Add", x, skip))


@pattern(10)
def embedding_norm(g: Builder) -> None:
    """BERT's word, position and segment embeddings, and their normalization."""
    batch, length, dtype = g.size("batch", 2, (1, 3)), g.size("length", 4, (1, 2)), g.dtype()
    index_type = g.pick("type of ids", ("int64", "int32"), 0.3)

    def embed(name: str, ids: Tensor) -> Tensor:
        return g.op("Gather", g.weight(name, (8, 8), dtype), ids, axis=g.pick("axis", (None, 0)))

    low = -4 if g.flag("negative ids", 0.1) else 0
    ids = g.fed("x", g.random("ids").integers(low, 8, (batch, length)).astype(index_type))
    counted = np.arange(length) + g.pick("first position", (0, 2), 0.2)
    form = g.pick("positions", ("constant", "one row", "Range", "fed", "folded"))
    if form == "Range":
        size = g.op("Gather", g.op("Shape", ids), indices=1)
        steps = g.op("Range", g.constant("zero", 0), g.cast(size, "int64"), g.constant("one", 1))
        places = embed("places", g.op("Expand", g.op("Unsqueeze", steps, axes=[0]), g.op("Shape", ids)))
    elif form == "folded":
        places = g.weight("places", (g.pick("rows", (1, batch)), length, 8), dtype)
    else:
        rows = np.tile(counted, (1 if form == "one row" else batch, 1))
        places = embed("places", g.fed("at", rows) if form == "fed" else g.constant("at", rows))
    total = g.op("Add", embed("words", ids), places)
    if g.flag("with segments"):
        kinds = g.random("kinds").integers(0, 2, (g.rarely("rows of kinds", (batch, 1)), length))
        total = g.op("Add", total, embed("segments", g.fed("kinds", kinds.astype(index_type))))
    apply(g, "LayerNormalization", total)


@pattern(12)
def bert_attention(g: Builder) -> None:
    batch, length, heads, width = g.size("batch", 2, (1,)), g.size("length", 4, (1, 2, 3)), 2, 4
    hidden = heads * width
    x = g.input("x", (batch, length, hidden), "float")
    x = g.op("LayerNormalization", x, *(g.weight(name, (hidden,), "float") for name in ("scale", "shift")))

    def linear(name: str, source: Tensor) -> Tensor:
        product = g.op(
            "MatMul", source, g.constant(name, g.values(name, (hidden, hidden), "float") / 3, "float")
        )
        return g.op("Add", product, g.weight(f"{name} bias", (hidden,), "float"))

    def split(name: str, perm: list[int]) -> Tensor:
        return g.op("Transpose", g.op("Reshape", linear(name, x), shape=[0, 0, heads, width]), perm=perm)

    query = split("query", [0, 2, 1, 3])
    scores = g.op("MatMul", query, split("key", [0, 2, 3, 1]))
    scores = g.op("Div", scores, _near(g, "root", math.sqrt(width), scores))
    kept = g.random("mask").integers(0, 2, (g.rarely("rows of mask", (batch, 1)), length))
    if not g.flag("masked rows", 0.2):
        kept[:, 0] = 1
    mask = g.fed("mask", kept.astype(g.pick("type of mask", ("int64", "int32", "float32"))))
    mask = g.op("Unsqueeze", g.op("Unsqueeze", mask, axes=[1]), axes=[g.rarely("mask axis", (2, 3))])
    if mask.dtype != "float":
        mask = g.cast(mask, "float")
    penalty = g.constant("penalty", g.pick("penalty", (-10000, -1e9, -2), 0.3), "float")
    mask = g.op("Mul", g.op("Sub", g.constant("one", 1, "float"), mask), penalty)
    weights = g.op("Softmax", g.op("Add", scores, mask), axis=g.pick("axis", (3, -1, 2, None), 0.3))
    context = g.op("Transpose", g.op("MatMul", weights, split("value", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    total = g.op("Add", linear("dense", g.op("Reshape", context, shape=[0, 0, hidden])), x)
    if total.known_shape is None:
        raise Unfit("the heads do not fit")
    g.op("LayerNormalization", total, g.weight("last scale", (hidden,), "float"))


@pattern(4)
def spectrum(g: Builder) -> None:
    apply(g, "STFT", g.input("x", (1,), g.dtype()))
