"""For each op that has an equivalent form, a way to draw a graph that ends in it."""

import math

import numpy as np
from drawn_graphs import CONTRIB, FLOATS, NUMBERS

CASES = {}
_SINGLE_AND_HALF = ("float32", "float32", "float16")
_ACTIVATIONS = {"Relu": [], "Sigmoid": [], "Tanh": [], "LeakyRelu": [0.3], "HardSigmoid": [0.4, 0.25]}


def case(*op_types):
    return lambda draw: CASES.update(dict.fromkeys(op_types, draw)) or draw


@case("Sum", "Mean", "Min", "Max")
def variadic(g, op):
    g.start(8, NUMBERS if op in ("Min", "Max") else FLOATS)
    shape = g.shape()
    others = [g.operand(g.pick([], [1], g.broadcasting_to(shape))) for _ in range(g.pick(0, 1, 1, 1, 2, 3))]
    g.node(op, *g.chance.permutation([g.input(shape), *others]).tolist())


@case("Neg", "Abs", "Exp", "Softsign", "Identity", "HardSwish")
def unary(g, op):
    g.start(14 if op == "HardSwish" else 7, NUMBERS if op in ("Neg", "Abs", "Identity") else FLOATS)
    g.node(op, g.input(g.shape()))


@case("HardSigmoid", "Elu", "Selu", "Swish", "QuickGelu")
def activation(g, op):
    g.start(24 if op == "Swish" else 7, _SINGLE_AND_HALF)
    second = {"HardSigmoid": "beta", "Selu": "gamma"}
    attributes = {name: g.pick(None, 0.0, 0.5, -1.5, 1.0) for name in ("alpha", second.get(op)) if name}
    g.node(op, g.input(g.shape()), domain=CONTRIB if op == "QuickGelu" else "", **attributes)


@case("PRelu")
def prelu(g, op):
    g.start(dtypes=(*FLOATS, "int32"))
    shape = g.shape()
    g.node(op, g.input(shape), g.operand(g.broadcasting_to(shape)))


@case("Gelu", "BiasGelu", "FastGelu")
def gelu(g, op):
    g.start(9, _SINGLE_AND_HALF)
    shape = g.shape(1)
    if op == "Gelu" and g.opset >= 20:
        g.node(op, g.input(shape), approximate=g.pick(None, "none", "tanh"))
    else:
        has_bias = op == "BiasGelu" or (op == "FastGelu" and g.flag())
        g.node(op, g.input(shape), g.weight(shape[-1:]) if has_bias else None, domain=CONTRIB)


@case("Erf")
def erf(g, op):
    g.start(9, _SINGLE_AND_HALF)
    x = g.input(g.shape())
    if g.flag():
        factor = g.constant(np.full(g.pick([], [1]), g.pick(1.4142, -0.7, 0, 100, 0.01, np.inf)), g.dtype)
        x = g.node(g.pick("Mul", "Div"), *g.pick((x, factor), (factor, x)))
    g.node(op, x)


@case("Pow")
def power(g, op):
    g.start(12, NUMBERS, "sums")
    shape = g.shape()
    exponent = np.full(g.broadcasting_to(shape), g.pick(0, 1, 2, 3, 4, 0.5, -1))
    g.node(op, g.input(shape), g.constant(exponent.astype(g.pick("int64", "int32", "float32", "float64"))))


@case("ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare")
def reduction(g, op):
    g.start(dtypes=("float32", *NUMBERS), special="all" if op in ("ReduceMax", "ReduceMin") else "sums")
    shape = g.shape()
    axes = g.pick(None, g.axes(len(shape)), g.axes(len(shape), 1)) if shape else None
    idle = g.pick(None, 0, 1) if g.opset >= 18 else None
    g.with_axes(op, g.input(shape), axes, 18, keepdims=g.pick(None, 0, 1), noop_with_empty_axes=idle)


@case("ArgMin")
def arg_min(g, op):
    g.start(dtypes=NUMBERS)
    shape, last = g.shape(1), g.flag() if g.opset >= 12 else None
    g.node(op, g.input(shape), axis=g.maybe(g.axis(len(shape))), keepdims=g.flag(), select_last_index=last)


@case("Expand")
def expand(g, op):
    g.start(8, (*NUMBERS, "bool"))
    shape = g.shape()
    g.node(op, g.input(g.broadcasting_to(shape)), g.ints(g.broadcasting_to(shape)))


@case("Squeeze", "Unsqueeze", "Flatten", "Reshape")
def reshaping(g, op):
    g.start(dtypes=(*NUMBERS, "bool"))
    shape = g.shape(1)
    x, rank = g.input(shape), len(shape)
    if op == "Squeeze":
        g.with_axes(op, x, g.maybe([axis for axis in g.axes(rank) if shape[axis] == 1] or None), 13)
    elif op == "Unsqueeze":
        g.with_axes(op, x, g.axes(rank + 2, 2), 13)
    elif op == "Flatten":
        g.node(op, x, axis=g.pick(None, rank, g.axis(rank)))
    else:
        g.node(op, x, g.node("Shape", g.input(shape[::-1])))


@case("Concat")
def concat(g, op):
    g.start(dtypes=NUMBERS)
    shape = g.shape(1, 5)
    axis, names = g.axis(len(shape)), []
    for _ in range(g.number(1, 3)):
        shape[axis] = g.pick(0, 1, 2, 3)
        names.append(g.input(shape))
    g.node(op, *names, axis=axis)


@case("Tile")
def tile(g, op):
    g.start(dtypes=NUMBERS)
    shape = g.shape(1)
    g.node(op, g.input(shape), g.ints([g.pick(0, 1, 1, 1, 2, 2, 3) for _ in shape]))


@case("Split")
def split(g, op):
    g.start(dtypes=NUMBERS)
    shape, count = g.shape(1), g.number(1, 4)
    axis, sizes = g.axis(len(shape)), [g.size() for _ in range(count)]
    if g.flag():
        shape[axis] = sum(sizes)
        given = [g.ints(sizes)] if g.opset >= 13 else []
        g.node(op, g.input(shape), *given, outputs=count, axis=axis, split=None if given else sizes)
    else:
        shape[axis] = sizes[0] * count + (g.flag() if g.opset >= 18 else 0)
        g.node(op, g.input(shape), outputs=count, axis=axis, num_outputs=count if g.opset >= 18 else None)


@case("Slice")
def slicing(g, op):
    g.start(dtypes=NUMBERS)
    g.dynamic_share, shape = 0.4, g.shape(2)
    axes = g.axes(len(shape), g.pick(1, 1, 2))
    ends = (-(2**63), -9, -3, -2, -1, 0, 0, 1, 2, 4, 9, 2**31 - 1, 2**63 - 1)
    starts, stops = ([g.pick(*ends) for _ in axes] for _ in range(2))
    if g.opset < 10:
        g.node(op, g.input(shape), starts=starts, ends=stops, axes=g.maybe(axes))
    else:
        steps = g.ints([g.pick(1, 2, -1, -2) for _ in axes])
        g.node(op, g.input(shape), g.ints(starts), g.ints(stops), g.maybe(g.ints(axes)), g.maybe(steps))


@case("Gather")
def gather(g, op):
    g.start(dtypes=NUMBERS)
    shape = g.shape(1)
    axis = g.axis(len(shape))
    index = np.full(
        g.pick([], [], [1]), g.number(-shape[axis], max(shape[axis] - 1, 0)), g.pick("int32", "int64")
    )
    g.node(op, g.input(shape), g.pick(g.feed, g.constant, g.constant)(index), axis=axis)


@case("Pad")
def pad(g, op):
    g.start(dtypes=NUMBERS)
    shape = g.shape(1, 3)
    mode = g.pick(None, "constant", "edge", "reflect", "wrap" if g.opset >= 19 else None)
    axes = g.maybe(g.axes(len(shape))) if g.opset >= 18 else None
    pads = [g.pick(0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3, -1) for _ in range(2 * len(axes or shape))]
    if g.opset < 11:
        g.node(op, g.input(shape), mode=mode, pads=pads, value=g.pick(None, 1.5, -math.inf))
    else:
        g.node(op, g.input(shape), g.ints(pads), g.maybe(g.operand([])), axes and g.ints(axes), mode=mode)


@case("DepthToSpace", "SpaceToDepth")
def blocks(g, op):
    g.start(last_opset=28)
    (batch, channels, height, width), block = g.shape(4, 4), g.number(1, 3)
    mode = g.pick(None, "DCR", "CRD") if g.opset >= (11 if op == "DepthToSpace" else 28) else None
    shape = [batch, channels * block**2, height, width]
    if op == "SpaceToDepth":
        shape = [batch, channels, height * block, width * block]
    g.node(op, g.input(shape), blocksize=block, mode=mode)


@case("Resize")
def resize(g, op):
    g.start(11, ("float32", "int32"))
    shape = g.shape(2)
    scales = [1] * (len(shape) - 2) + [g.pick(1, 2, 2, 2, 3, 4, 7, 2.1, 0.5) for _ in range(2)]
    empty, sizes = (
        g.constant([], "float32"),
        [int(size * scale) for size, scale in zip(shape, scales, strict=True)],
    )
    g.node(
        op,
        g.input(shape),
        empty,
        *g.pick([g.constant(scales, "float32")], [empty, g.ints(sizes)]),
        coordinate_transformation_mode=g.pick(None, "pytorch_half_pixel", "asymmetric", "align_corners"),
        nearest_mode=g.pick(None, None, "round_prefer_ceil", "floor"),
        keep_aspect_ratio_policy=g.pick(None, None, "not_smaller") if g.opset >= 18 else None,
    )


def window(g, kernel, dilated=True):
    """The attributes that convolutions and pools share."""
    mode = g.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    return {
        "auto_pad": mode,
        "pads": None if mode else g.maybe([g.number(0, size - 1) for size in kernel * 2]),
        "strides": g.maybe(g.numbers(len(kernel), 1, 3)),
        "dilations": g.pick(None, None, g.numbers(len(kernel), 1, 2)) if dilated else None,
    }


@case("MaxPool", "AveragePool")
def pool(g, op, ranks=(1, 1, 2), **attributes):
    g.start(10 if attributes else 7, _SINGLE_AND_HALF, "all" if op == "MaxPool" else "sums")
    kernel = g.numbers(g.pick(*ranks), 1, 3)
    attributes = window(g, kernel, g.opset >= (10 if op == "MaxPool" else 19)) | attributes
    attributes.setdefault("ceil_mode", g.pick(None, 1, 1) if g.opset >= 10 else None)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.pick(None, None, 1)
    shape = [g.size(), g.number(1, 2), *(size + g.number(size - 1, 5) for size in kernel)]
    g.node(op, g.input(shape), kernel_shape=kernel, **attributes)


@case("GlobalMaxPool", "GlobalAveragePool")
def global_pool(g, op):
    g.start(dtypes=_SINGLE_AND_HALF, special="all" if op == "GlobalMaxPool" else "sums")
    g.node(op, g.input(g.shape(3, 5)))


@case("MatMul")
def matmul(g, op):
    g.start(dtypes=NUMBERS, special="sums")
    batch, (rows, inner, columns) = g.shape(0, 2), g.shape(3, 3)
    left = g.pick([inner], [rows, inner], [*batch, rows, inner])
    right = g.pick([inner], [inner, columns], [*g.broadcasting_to(batch), inner, columns])
    g.node(op, g.operand(left), g.operand(right))


@case("Gemm", "FusedGemm")
def gemm(g, op):
    g.start(dtypes=FLOATS if op == "Gemm" else ("float32",), special="sums")
    (rows, inner, columns), turns = g.shape(3, 3), {"transA": g.pick(0, 0, 1), "transB": g.flag()}
    left = g.input([inner, rows] if turns["transA"] else [rows, inner])
    right = g.operand([columns, inner] if turns["transB"] else [inner, columns])
    attributes = {name: g.pick(None, 0.5, -2.0, 0.0) for name in ("alpha", "beta")}
    if op == "FusedGemm":
        name = g.pick(*_ACTIVATIONS)
        attributes |= zip(("activation_alpha", "activation_beta"), _ACTIVATIONS[name], strict=False)
        attributes |= {"activation": name, "domain": CONTRIB}
    g.node(op, left, right, g.maybe(g.operand(g.broadcasting_to([rows, columns]))), **turns, **attributes)


@case("FusedMatMul")
def fused_matmul(g, op):
    g.start(dtypes=_SINGLE_AND_HALF, special="sums")
    batch, (rows, inner, columns) = g.shape(0, 2), g.shape(3, 3)
    names, attributes = [], {}
    for side, matrix in (("A", [rows, inner]), ("B", [inner, columns])):
        is_turned, is_batch_turned = g.flag(), g.flag() if batch else 0
        first, last = matrix[::-1] if is_turned else matrix
        names.append(g.input([first, *batch, last] if is_batch_turned else [*batch, first, last]))
        attributes |= {f"trans{side}": is_turned, f"transBatch{side}": is_batch_turned}
    g.node(op, *names, domain=CONTRIB, alpha=g.pick(None, 0.125, -2.0), **attributes)


@case("FusedConv")
def fused_conv(g, op):
    g.start(dtypes=("float32",), special="none")
    name, batch, channels, filters = g.pick(*_ACTIVATIONS, "Clip"), g.size(), *g.numbers(2, 1, 3)
    g.node(
        op,
        g.input([batch, channels, 4, 3]),
        g.weight([filters, channels, 2, 2]),
        g.maybe(g.weight([filters])),
        g.maybe(g.input([batch, filters, 3, 2])),
        domain=CONTRIB,
        activation=name,
        activation_params=_ACTIVATIONS.get(name, [-1.0, 2.0]) or None,
    )


@case("ConvTranspose")
def conv_transpose(g, op):
    g.start(dtypes=_SINGLE_AND_HALF, special="sums")
    kernel, (channels, filters) = g.numbers(g.number(1, 3), 1, 3), g.numbers(2, 1, 3)
    g.node(
        op,
        g.input([g.size(), channels, *g.numbers(len(kernel), 1, 5)]),  # ONNX Runtime crashes on 0
        g.weight([channels, filters, *kernel]),
        g.maybe(g.weight([filters])),
        strides=g.pick(kernel, kernel, kernel, None),
        auto_pad=g.pick(None, None, "VALID", "SAME_UPPER", "SAME_LOWER"),
        output_padding=g.pick(None, None, None, [size - 1 for size in kernel]),
    )


@case("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(g, op):
    g.start(23 if op == "RMSNormalization" else 17, ("float32", *FLOATS), "sums")
    shape, g.slack = g.shape(1), 1e-3
    axis = g.pick(-1, g.axis(len(shape)))
    shape[axis:] = [size or 1 for size in shape[axis:]]  # ONNX Runtime crashes on nothing to normalize
    bias = g.maybe(g.weight(shape[axis:])) if op == "LayerNormalization" else None
    x = g.array(shape)
    if g.dtype != "float16" and g.flag():
        x[np.isinf(x)] = -1e9
    g.node(op, g.feed(x), g.weight(shape[axis:]), bias, axis=axis, epsilon=g.pick(None, 0.1))


@case("InstanceNormalization", "GroupNormalization")
def channel_norm(g, op, ranks=(3, 5)):
    g.start(21 if op == "GroupNormalization" else 7, ("float32", *_SINGLE_AND_HALF), "sums")
    shape, groups, g.slack = g.shape(*ranks), None, 1e-3
    shape[1:] = [size or 1 for size in shape[1:]]
    if op == "GroupNormalization":
        groups = g.number(1, 3)
        shape[1] *= groups
    g.node(
        op,
        g.input(shape),
        g.weight(shape[1:2]),
        g.weight(shape[1:2]),
        num_groups=groups,
        epsilon=g.maybe(0.1),
    )


@case("BatchNormalization")
def batch_norm(g, op):
    g.start(special="sums")
    shape, g.slack = g.shape(2, 5), 1e-3
    variance = g.constant(np.abs(g.array(shape[1:2], special="none")))
    outputs = g.pick(1, 1, 1, 5) if g.opset < 14 else 1  # with more, it is training
    statistics = [g.weight(shape[1:2]) for _ in range(3)]
    g.node(op, g.input(shape), *statistics, variance, epsilon=g.maybe(0.1), outputs=outputs)


@case("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_layer_norm(g, op):
    g.start(dtypes=_SINGLE_AND_HALF, special="sums")
    shape, g.slack = g.shape(2, 3), 1e-3
    optional = [g.maybe(g.weight(shape[-1:])) for _ in range(1 if "Simplified" in op else 2)]
    g.node(
        op,
        g.input(shape),
        g.input(g.pick(shape, shape[-2:])),
        g.weight(shape[-1:]),
        *optional,
        domain=CONTRIB,
        epsilon=g.pick(1e-5, 0.1),
        outputs=[True, False, False, g.flag()],
    )


@case("LSTM", "GRU")
def recurrent(g, op):
    g.start(dtypes=("float32",), special="none")
    steps, batch, width, size = g.numbers(4, 1, 4)
    g.dynamic_share, rows, states = (
        g.pick(0, 0, 0.1),
        size * (4 if op == "LSTM" else 3),
        2 if op == "LSTM" else 1,
    )
    g.node(
        op,
        g.input([steps, batch, width]),
        g.weight([1, rows, width]),
        g.weight([1, rows, size]),
        g.maybe(g.weight([1, 2 * rows])),
        None,
        *(g.maybe(g.input([1, batch, size])) for _ in range(states)),
        hidden_size=size,
        direction=g.pick(None, None, "forward", "reverse"),
        linear_before_reset=g.pick(1, 1, 0) if op == "GRU" else None,
        outputs=g.pick([True], [False, True], [True] * (states + 1)),
    )
