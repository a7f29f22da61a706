"""What the optimizer drops, merges or moves."""

import numpy as np

from ..builder import FLOATS, NUMBERS, TYPES, Builder, Tensor
from ..choices import Unfit
from ..operators.layout import INT64_MAX, permutation
from .table import apply, apply_any, pattern, start

_SOME_NUMBERS = NUMBERS[:5]
_TRANSPOSABLE = """Relu Add Mul Sub Div Pow Where Max Sum PRelu Clip Cast Concat Split Slice Pad Tile Squeeze
    Unsqueeze Reshape Flatten Transpose Shape Size Gather Softmax LogSoftmax Hardmax ArgMax ReduceMean
    ReduceSum ReduceMax ReduceL2 Resize Resize MaxPool AveragePool QuantizeLinear Expand MatMul Gemm Equal
    CumSum TopK GlobalAveragePool Conv LayerNormalization Gelu Mod CastLike"""
_COMMON = """Add Mul Sub Div Relu Sigmoid Clip Cast Identity Dropout Reshape Reshape Transpose Unsqueeze
    Squeeze Flatten Expand Concat Split Slice Gather Pad MatMul Gemm Conv BatchNormalization MaxPool
    AveragePool ReduceMean ReduceSum Softmax Where Tile Neg Shape ConstantOfShape Resize LayerNormalization"""


@pattern(50)
def transposes(g: Builder) -> None:
    x = start(g, (4, 3, 2), *_SOME_NUMBERS, "uint8", "int8")
    perm = permutation(g, x.rank)
    y = apply_any(g, "op", _TRANSPOSABLE, g.op("Transpose", x, perm=perm))
    if g.flag("second op", 0.25):
        y = apply_any(g, "second", _TRANSPOSABLE, y)
    ending = g.pick("then", ("inverse", "other", "nothing"), 0.4)
    if ending == "inverse" and y.known_shape and y.rank == x.rank:
        g.op("Transpose", y, perm=np.argsort(perm).tolist())
    elif ending != "nothing" and y.known_shape:
        apply(g, "Transpose", y)


@pattern(40)
def chain(g: Builder) -> None:
    """Common ops in any order, for the rewrites that no other pattern has in mind."""
    x = start(g, (4, 3, 2, 1), *_SOME_NUMBERS)
    earlier = [x]
    for name in ("first", "second", "third", "fourth"):
        if op := g.pick(name, ("", *_COMMON.split()), 0.8):
            earlier.append(apply(g, op, earlier[-1]))
        last = earlier[-1]
        alike = [other for other in earlier if (other.dtype, other.known_shape) == (last.dtype, last.shape)]
        if op := g.pick(f"{name} joined by", ("", "Add", "Mul", "Sub", "Concat"), 0.15):
            earlier.append(g.op(op, last, alike[0], axis=g.axis(last.rank) if op == "Concat" else None))


@pattern(15)
def transposed_operands(g: Builder) -> None:
    """Several Transposes that meet in one op."""
    x = start(g, (4, 3, 2), *_SOME_NUMBERS)
    perm = permutation(g, x.rank)
    left = g.op("Transpose", x, perm=perm)
    op = g.pick("op", ("Add", "Mul", "Concat", "Where", "Sum", "PRelu"))
    if g.flag("one weight twice", 0.3):
        weight = g.weight("w", g.broadcast("w", left.shape), x.dtype)
        operands = [weight, weight]
    else:
        shape = left.shape if op == "Concat" else g.broadcast("y", left.shape)
        own = permutation(g, len(shape)) if len(shape) != x.rank or g.flag("other perm", 0.2) else perm
        y = g.operand("y", [shape[axis] for axis in np.argsort(own)], x.dtype)
        operands = [g.op("Transpose", y, perm=own)]
    for right in operands:
        condition = [g.operand("c", g.broadcast("c", left.shape), "bool")] if op == "Where" else []
        result = g.op(op, *condition, left, right, axis=g.axis(x.rank) if op == "Concat" else None)
        if result.rank == x.rank:
            g.op("Transpose", result, perm=np.argsort(perm).tolist())


@pattern(8)
def reshapes(g: Builder) -> None:
    x = start(g)
    for name in ("first", "second", "third")[: g.pick("length", (2, 3))]:
        x = apply_any(g, name, "Reshape Reshape Unsqueeze Squeeze Flatten Expand Transpose", x)


@pattern(8)
def idle_op(g: Builder) -> None:
    """An op that does nothing, or nearly."""
    x = start(g, (3, 2, 1, 0), *_SOME_NUMBERS)
    op = g.pick("op", ("Add", "Sub", "Mul", "Div", "Expand", "Slice", "Cast", "Identity", "Dropout", "Pow"))
    if op in ("Add", "Sub", "Mul", "Div", "Pow"):
        shape = g.rarely("empty constant", (g.broadcast("unit", x.shape, "scalar"), (0,)))
        unit = g.constant("unit", np.full(shape, int(op not in ("Add", "Sub"))), x.dtype)
        is_first = (op != "Div" or x.dtype in FLOATS) and g.flag("constant first", 0.3)
        y = g.op(op, unit, x) if is_first else g.op(op, x, unit)
    elif op == "Cast":
        y = g.cast(x, x.dtype)
    elif op == "Slice":
        steps = g.pick("steps", (None, [1], [2], [-1]))
        y = g.op(op, x, starts=[0], ends=[INT64_MAX], axes=g.pick("axes", ([0], None)), steps=steps)
    else:
        y = apply(g, op, x)
    if g.flag("used twice", 0.2):
        g.op("Add", y, y)


@pattern()
def casts(g: Builder) -> None:
    x = start(g, (2,), *TYPES)
    signed = (*FLOATS, "int64", "int32", "bool")
    for name in ("first", "second", "third")[: g.pick("length", (2, 3, 1))]:
        x = g.cast(x, g.pick(name, signed if x.dtype in FLOATS else TYPES))
    if g.flag("then an op", 0.4):
        apply_any(g, "op", "Shape Add Relu MatMul Transpose", x)


@pattern()
def clamps(g: Builder) -> None:
    x = start(g, (2,), *_SOME_NUMBERS, "int8")
    apply_any(g, "second", "Clip Relu Max Min", apply_any(g, "first", "Relu Clip", x))


@pattern()
def reciprocal(g: Builder) -> None:
    x = g.input("x", g.shape((2, 1, 0)), g.dtype(_SOME_NUMBERS), "positive")
    inverse = g.op("Div", g.number("one", 1, x), x)
    other = g.pick("times", ("operand", "itself", "x"), 0.2)
    y = {"itself": inverse, "x": x}.get(other) or g.operand("y", g.broadcast("y", x.shape), x.dtype)
    g.op("Mul", inverse, y)


@pattern(4)
def not_where(g: Builder) -> None:
    x = start(g, (2,), *_SOME_NUMBERS, "bool")
    negated = g.op("Not", g.input("condition", g.broadcast("condition", x.shape), "bool"))
    y = negated if x.dtype == "bool" and g.flag("condition as value") else g.operand("y", x.shape, x.dtype)
    result = g.op("Where", negated, x, y)
    if g.flag("second Where"):
        g.op("Where", negated, y, result)


@pattern(10)
def pad_window(g: Builder) -> None:
    x = start(g, (4, 3))
    if g.flag("any Pad", 0.3):
        y = apply(g, "Pad", x)
    else:
        before, after = g.pick("before", (1, 0, 2)), g.pick("after", (1, 0, 2))
        y = g.op("Pad", x, pads=[0, 0, *[before] * (x.rank - 2), 0, 0, *[after] * (x.rank - 2)])
    if g.flag("Cast between", 0.2):
        y = g.cast(y, g.pick("to", FLOATS))
    apply_any(g, "op", "Conv Conv MaxPool AveragePool", y)


@pattern(8)
def gathers(g: Builder) -> None:
    """Gathers and Slices that together are a Split."""
    x = start(g)
    axis = g.axis(x.rank)
    if not 0 < x.shape[axis] <= 5:
        raise Unfit("too many parts")
    order = list(range(x.shape[axis]))
    orders = {"all": order, "reversed": order[::-1], "fewer": order[1:], "twice": [0, *order]}
    orders["first twice"] = [0, *order[:-1]]
    form = g.pick("form", ("scalar", "list", "Slice", "mixed"))
    for index in orders[g.pick("parts", list(orders), 0.4)]:
        own = g.pick("own form", ("scalar", "list", "Slice")) if form == "mixed" else form
        where = index - x.shape[axis] if g.flag("negative index", 0.1) else index
        if own == "Slice":
            end = g.rarely("end", (index + 1, index, INT64_MAX))
            steps = g.rarely("steps", (None, [1], [2]))
            g.read(g.op("Slice", x, starts=[where], ends=[end], axes=[axis], steps=steps))
        else:
            g.read(g.op("Gather", x, indices=where if own == "scalar" else [where], axis=axis))


@pattern()
def gather_range(g: Builder) -> None:
    x, dtype = start(g), g.pick("type of indices", ("int64", "int32"), 0.2)
    axis = g.axis(x.rank)
    size = x.shape[axis]
    bounds = {"all": (0, size, 1), "odd": (1, size, 2), "tail": (-min(size, 2), 0, 1), "across": (-1, 1, 1)}
    bounds |= {"backwards": (size - 1, -1, -1), "none": (0, 0, 1), "crossed": (0, -1, 1)}
    numbers = dict(zip(("first", "limit", "delta"), bounds[g.pick("range", list(bounds))], strict=True))
    fed = g.pick("fed bound", ("first", "limit"))
    operands = [
        g.fed(name, np.array(number, dtype)) if name == fed else g.constant(name, number, dtype)
        for name, number in numbers.items()
    ]
    g.op("Gather", x, g.op("Range", *operands), axis=axis)


@pattern(10)
def computed_shape(g: Builder) -> None:
    """A Reshape whose target is put together from sizes, as PyTorch exports it."""
    x = start(g, (3, 4, 2))
    source = g.pick("sizes from", ("x", "other", "result of x"), 0.3)
    measured = g.input("other", x.shape[::-1], x.dtype) if source == "other" else x
    if source == "result of x":
        measured = g.plain("Transpose", x)
    parts = []
    for position in range(x.rank):
        form = g.pick(f"part {position}", ("size", "constant", "-1", "slice", "product"), 0.5)
        if form in ("constant", "-1"):
            parts.append(g.constant("part", [x.shape[position] if form == "constant" else -1]))
        else:
            parts.append(_size(g, measured, position, form))
    if g.flag("parts reversed", 0.15):
        parts.reverse()
    g.op("Reshape", x, g.op("Concat", *parts, axis=0), allowzero=g.pick("allowzero", (None, 1), 0.2))


def _size(g: Builder, x: Tensor, axis: int, form: str) -> Tensor:
    if axis and g.opset >= 15 and g.flag("Shape with start", 0.1):
        shape, axis = g.op("Shape", x, start=1), axis - 1
    else:
        shape = g.op("Shape", x)
    if form == "slice":
        return g.op("Slice", shape, starts=[axis], ends=[axis + 1])
    size = g.op("Gather", shape, indices=axis - shape.shape[0] if g.flag("negative index", 0.15) else axis)
    if form == "product":
        size = g.op("Mul", size, g.constant("factor", 1))
    return g.op("Unsqueeze", size, axes=[0])


@pattern(4)
def concat_slices(g: Builder) -> None:
    lengths = [g.size(name, 2, (1, 3)) for name in "abc"]
    axis = g.pick("axis", (0, 1), 0.2)
    parts = [
        g.weight(n, (size, 6) if axis == 0 else (6, size), "float")
        for n, size in zip("abc", lengths, strict=True)
    ]
    whole, offset = g.op("Concat", *parts, axis=axis), 0
    for length in lengths:
        axes, steps = [g.rarely("sliced axis", (axis, 1 - axis))], g.rarely("steps", ([1], [2]))
        part = g.op("Slice", whole, starts=[offset], ends=[offset + length], axes=axes, steps=steps)
        g.op("Add", part, g.input("x", (1,), "float"))
        offset += length


@pattern(4)
def focus(g: Builder) -> None:
    """YOLO's four strided Slices and a Concat, which are a SpaceToDepth."""
    x = g.input("x", (1, g.size("channels", 3), g.size("height", 4, (2, 6)), 6), g.dtype(_SOME_NUMBERS))
    offsets = [(0, 0), (1, 0), (0, 1), (1, 1)]
    orders = {"yolo": offsets, "rows": sorted(offsets), "reversed": offsets[::-1], "twice": offsets[:2] * 2}
    end, axes = g.pick("end", (INT64_MAX, 4, 2), 0.3), g.pick("axes", ([2, 3], [3, 2], [-2, -1]), 0.3)
    order = orders[g.pick("order", list(orders))]
    parts = [g.op("Slice", x, starts=at, ends=[end, end], axes=axes, steps=[2, 2]) for at in order]
    g.op("Concat", *parts, axis=g.pick("axis", (1, -3, 2), 0.2))


@pattern(8)
def near_twins(g: Builder) -> None:
    """The same op twice on one input, with arguments that may or may not be equal."""
    x, op = (
        start(g, (4, 2, 3)),
        g.pick("op", f"{_TRANSPOSABLE} Dropout LeakyRelu ConstantOfShape".split()),
    )
    g.read(apply(g, op, x))
    apply(g, op, x)


@pattern(8)
def folded(g: Builder) -> None:
    """An op on constants, which is computed when the session is created."""
    weight = g.weight("x", g.shape((4, 2, 3, 1, 0)), g.dtype(_SOME_NUMBERS))
    result = apply_any(g, "op", _TRANSPOSABLE, weight)
    g.op("Add", result, g.input("y", (), result.dtype))
