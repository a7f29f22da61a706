"""Matrix products, normalizations, recurrent layers, attention and spectra."""

from typing import Any

import numpy as np

from ..builder import Builder, Tensor
from ..choices import Unfit
from .table import IMAGES, operator

# Each letter of the first operand gets its size from the input.
_EQUATIONS = {
    1: ("i,i", "i,j->ij", "i->", "i,ij->j"),
    2: ("ij,jk->ik", "ij->ji", "ij,kj", "ij,ij->i", "ij,j", "ij,jk,kl->li", "ij->j", "Ij,jA", "ij,ii->j"),
    3: ("bij,bjk->bik", "bij,bkj->bki", "bij,jk->kib", "...ij,...jk->...ik", "bij,b->ji", "bij,k->bk"),
    4: ("bhid,bhjd->bhij", "bihd,bjhd->bhij", "bchw,bkc->bkhw", "bhwc,hkc->bhwk", "...d,de->...e"),
}


@operator("MatMul", (2, 3, 4, 1), 6)
def matmul(g: Builder, op: str, x: Tensor) -> Tensor:
    inner, columns = x.shape[-1], g.size("columns", 3, (1, 4, 8, 17, 0))
    shapes = {
        "matrix": (inner, columns),
        "vector": (inner,),
        "batched": (*x.shape[:-2], inner, columns),
        "batch of one": (1, inner, columns),
        "higher rank": (2, *[1] * len(x.shape[:-2]), inner, columns),
    }
    return g.op(op, x, g.operand("w", shapes[g.pick("shape of w", list(shapes), 0.5)], x.dtype))


@operator("Gemm", (2,), 5)
def gemm(g: Builder, op: str, x: Tensor) -> Tensor:
    trans_a, trans_b = g.pick("transA", (None, 1), 0.3), g.pick("transB", (None, 1))
    rows, inner = x.shape[::-1] if trans_a else x.shape
    columns = g.size("columns", 3)
    w = g.operand("w", (columns, inner) if trans_b else (inner, columns), x.dtype)
    shapes = {"row": (columns,), "none": None, "full": (rows, columns), "column": (rows, 1), "scalar": ()}
    shape = shapes[g.pick("bias", list(shapes))]
    bias = None if shape is None else g.operand("bias", shape, x.dtype)
    alpha, beta = (g.pick(name, (None, 2.0, 0.0, -1.0), 0.3) for name in ("alpha", "beta"))
    return g.op(op, x, w, bias, transA=trans_a, transB=trans_b, alpha=alpha, beta=beta)


@operator("Einsum", (3, 2, 4, 1), 4)
def einsum(g: Builder, op: str, x: Tensor) -> Tensor:
    equation = g.pick("equation", _EQUATIONS[x.rank])
    first, *others = equation.partition("->")[0].split(",")
    dots = "XYZ"[: x.rank - len(first) + 3] if "..." in first else ""
    sizes = dict(zip(first.replace("...", dots), x.shape, strict=True))
    operands = []
    for name, term in zip("yz", others, strict=False):
        for letter in term.replace("...", dots):
            if letter not in sizes:
                sizes[letter] = g.size(letter, 3)
        operands.append(g.operand(name, [sizes[letter] for letter in term.replace("...", dots)], x.dtype))
    return g.op(op, x, *operands, equation=equation)


@operator("BatchNormalization", (4, 2, 3, 5), 3)
def batch_norm(g: Builder, op: str, x: Tensor) -> Tensor:
    dtype = g.rarely("type of statistics", (x.dtype, "float"))
    scale, bias, mean = (g.weight(name, x.shape[1:2], dtype) for name in ("scale", "shift", "mean"))
    variance = g.weight("variance", x.shape[1:2], dtype, "positive")
    return g.op(op, x, scale, bias, mean, variance, epsilon=g.pick("epsilon", (None, 0.5)))


@operator("InstanceNormalization GroupNormalization", IMAGES)
def channel_norm(g: Builder, op: str, x: Tensor) -> Tensor:
    groups = None
    if op == "GroupNormalization":
        groups = g.pick("groups", (2, 1, x.shape[1]))
        if g.opset < 21 or not groups or x.shape[1] % groups:
            raise Unfit("the groups do not divide the channels")
    scale, bias = (g.weight(name, x.shape[1:2], x.dtype) for name in ("scale", "shift"))
    return g.op(op, x, scale, bias, num_groups=groups, epsilon=g.pick("epsilon", (None, 0.5)))


@operator("LayerNormalization RMSNormalization", weight=5)
def layer_norm(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.axis(x.rank) if g.flag("with axis", 0.4) else None
    normalized = x.shape[-1 if axis is None else axis :]
    shapes = {"normalized": normalized, "last axis": x.shape[-1:], "one": (1,), "all": x.shape}
    shape = shapes[g.pick("shape of scale", list(shapes), 0.2)]
    scale, epsilon = g.weight("scale", shape, x.dtype), g.pick("epsilon", (None, 0.5))
    if op == "RMSNormalization":
        return g.op(op, x, scale, axis=axis, epsilon=epsilon)
    bias = None if g.flag("no shift", 0.3) else g.weight("shift", shape, x.dtype)
    return g.op(op, x, scale, bias, axis=axis, epsilon=epsilon, outputs=g.rarely("outputs", (1, 3)))


@operator("LpNormalization", weight=1)
def lp_norm(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, axis=g.axis(x.rank), p=g.pick("p", (None, 1)))


@operator("MeanVarianceNormalization", (4,), 1)
def mean_variance_norm(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, axes=g.axes(x.rank) if g.flag("with axes") else None)


@operator("Dropout", weight=1)
def dropout(g: Builder, op: str, x: Tensor) -> Tensor:
    ratio = g.constant("ratio", 0.5, "float") if g.opset >= 12 and g.flag("with ratio") else None
    return g.op(op, x, ratio, outputs=g.pick("outputs", (1, 2)) if g.opset >= 12 else 1)


@operator("LSTM GRU RNN", (3,), 3)
def recurrent(g: Builder, op: str, x: Tensor) -> Tensor:
    direction = g.pick("direction", (None, "reverse", "bidirectional"))
    count, hidden = 2 if direction == "bidirectional" else 1, g.size("hidden", 3)
    rows = hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    steps, batch, width = x.shape
    shapes = {"B": (count, 2 * rows), "initial_h": (count, batch, hidden)}
    if op == "LSTM":
        shapes |= {"initial_c": (count, batch, hidden), "P": (count, 3 * hidden)}
    arguments: dict[str, Any] = {
        name: g.weight(name, shape, x.dtype) for name, shape in shapes.items() if g.flag(f"with {name}", 0.4)
    }
    if op == "GRU":
        arguments["linear_before_reset"] = g.pick("linear_before_reset", (None, 1))
    if g.flag("with lengths", 0.2):
        arguments["sequence_lens"] = g.constant("lengths", [steps] * batch, "int32")
    w, r = g.weight("w", (count, rows, width), x.dtype), g.weight("r", (count, rows, hidden), x.dtype)
    return g.op(op, x, w, r, hidden_size=hidden, direction=direction, outputs=2, **arguments)


@operator("Attention", (4, 3), 12)
def attention(g: Builder, op: str, query: Tensor) -> Tensor:
    g.schema(op)
    if query.rank == 4:
        batch, heads, length, width = query.shape
    else:
        (batch, length, hidden), heads = query.shape, 2
        width = hidden // 2
    kv_heads = g.pick("kv heads", (heads, 1))
    keys, value_width = g.size("keys", length), g.size("values", width)
    if 0 in query.shape or (query.rank == 3 and hidden % 2):
        raise Unfit("the heads do not divide the width")
    shapes: list[tuple[int, ...]] = [(batch, kv_heads, keys, size) for size in (width, value_width)]
    arguments: dict[str, Any] = {
        "is_causal": g.pick("is_causal", (None, 1)),
        "scale": g.pick("scale", (None, 0.25), 0.3),
        "softcap": g.pick("softcap", (None, 2.0), 0.2),
    }
    if query.rank == 3:
        shapes = [(batch, keys, kv_heads * size) for size in (width, value_width)]
        arguments |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    past = g.pick("past", (None, 2, 0), 0.4)
    if past is not None:
        for name, size in (("past_key", width), ("past_value", value_width)):
            arguments[name] = g.input(name, (batch, kv_heads, past, size), query.dtype, "ordinary")
    if mask := g.pick("mask", (None, "bool", "additive")):
        leading = {"none": (), "all": (batch, heads), "batch": (batch, 1), "heads": (heads,), "ones": (1, 1)}
        shape = (*leading[g.pick("mask axes", list(leading))], g.rarely("mask rows", (length, 1)))
        dtype = "bool" if mask == "bool" else query.dtype
        arguments["attn_mask"] = g.input("mask", (*shape, keys + (past or 0)), dtype, "ordinary")
    key, value = (g.input(n, shape, query.dtype, "ordinary") for n, shape in zip("kv", shapes, strict=True))
    return g.op(op, query, key, value, outputs=1 if past is None else 3, **arguments)


@operator("RotaryEmbedding", (4,), 4)
def rotary(g: Builder, op: str, x: Tensor) -> Tensor:
    batch, _, length, width = x.shape
    rotated = g.pick("rotary_embedding_dim", (None, 2), 0.3)
    if width % 2 or 0 in x.shape:
        raise Unfit("pairs are rotated")
    rows = g.size("cache", 20, (2, 8)) if g.flag("with positions") else None
    shape = (*((rows,) if rows else (batch, length)), (rotated or width) // 2)
    caches = [g.weight(name, shape, x.dtype) for name in ("cos", "sin")]
    positions = g.fed("positions", g.random("positions").integers(0, rows, (batch, length))) if rows else None
    interleaved = g.pick("interleaved", (None, 1))
    return g.op(op, x, *caches, positions, interleaved=interleaved, rotary_embedding_dim=rotated)


@operator("DFT", (2, 3))
def dft(g: Builder, op: str, x: Tensor) -> Tensor:
    parts = g.pick("parts", (1, 2))
    signal = g.input("signal", (*x.shape, parts), x.dtype, "ordinary")
    inverse = g.pick("inverse", (None, 1), 0.3)
    onesided = g.pick("onesided", (None, 1)) if parts == 1 and not inverse else None
    length, axis = g.pick("dft_length", (None, 4, 7, 16), 0.4), g.pick("axis", (1, -2))
    return g.op(op, signal, dft_length=length, axis=axis, inverse=inverse, onesided=onesided)


@operator("STFT", (1,), 3)
def stft(g: Builder, op: str, x: Tensor) -> Tensor:
    parts, frame = g.rarely("parts", (1, 2)), g.size("frame", 8, (4, 6, 7, 16))
    signal = g.input("signal", (g.size("batch", 1, (2, 3)), g.size("signal", 32, (16, 21)), parts), x.dtype)
    window = None if g.flag("no window", 0.3) else g.constant("window", np.hanning(frame), x.dtype)
    length = None if window and g.flag("no frame_length") else frame
    onesided = g.pick("onesided", (1, 0, None)) if parts == 1 else 0
    step = g.size("step", 4, (1, 3, 8))
    return g.op(op, signal, frame_step=step, window=window, frame_length=length, onesided=onesided)
