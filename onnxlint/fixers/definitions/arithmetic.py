"""Definitions of the ops that broadcast, multiply, normalize and reduce."""

import math
from functools import reduce

from onnxlint.facts import dtypes
from onnxlint.fixers.definitions.table import DEFINITIONS
from onnxlint.fixers.equivalents import workarounds
from onnxlint.fixers.equivalents.arithmetic import reduced_axes
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

_BROADCASTING = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "PRelu", "Where", "Min", "Max", "Sum", "Mean", "BitShift"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "And", "Or", "Xor"),
)
_EXPAND_SINCE = 8
_LATER_SOFTMAX = 13

DEFINITIONS.add("Softmax")(workarounds.softmax_at_rank_2)


@DEFINITIONS.add(*_BROADCASTING)
@form("the same op on operands of one shape")
def broadcast_beforehand(site: Site) -> str:
    """Precondition: none."""
    require(site.opset >= _EXPAND_SINCE and len(site.inputs) > 1, "opset 8, and several operands")
    first = reduce(lambda name, other: site.op("Expand", name, site.op("Shape", other)), site.inputs)
    shape = site.op("Shape", first)
    return site.same_op(first, *(site.op("Expand", name, shape) for name in site.inputs[1:]))


@DEFINITIONS.add("MatMul")
@form("a MatMul of matrices with the same batch dims")
def with_equal_batches(site: Site) -> str:
    """Precondition: known ranks."""
    require(
        site.opset >= _EXPAND_SINCE and site.dims(0) and site.dims(1),
        "opset 8, and operands that are no scalars",
    )
    ranks, (left, right) = (len(site.dims(0)), len(site.dims(1))), site.inputs
    require(ranks != (2, 2), "a batch or a vector")
    left = site.unsqueeze(left, [0]) if ranks[0] == 1 else left
    right = site.unsqueeze(right, [1]) if ranks[1] == 1 else right

    def with_batch_of(name: str, other: str) -> str:
        batch = site.slice(site.op("Shape", other), 0, 0, -2)
        return site.op("Expand", name, site.op("Concat", batch, site.ints([1, 1]), axis=0))

    product, rank = site.op("MatMul", with_batch_of(left, right), with_batch_of(right, left)), max(*ranks, 2)
    added = [rank - 2 + side for side in (0, 1) if ranks[side] == 1]
    return site.squeeze(product, added) if added else product


@DEFINITIONS.add("Einsum")
@form("Transpose, Mul and ReduceSum")
def products_and_sums(site: Site) -> str:
    """Precondition: no ellipsis, no letter twice in an operand, and no float16, whose products round."""
    terms, arrow, result = site.get("equation").replace(" ", "").partition("->")
    operands = terms.split(",")
    require(
        "." not in terms and len(operands) == len(site.inputs) and site.dtype != "float16",
        "an equation without an ellipsis, and no float16",
    )
    require(all(len(set(letters)) == len(letters) for letters in operands), "no letter twice in one operand")
    if not arrow:
        result = "".join(sorted(letter for letter in terms if letter != "," and terms.count(letter) == 1))
    order = result + "".join(sorted(set(terms) - set(result) - {","}))
    factors = []
    for name, letters in zip(site.inputs, operands, strict=True):
        perm = sorted(range(len(letters)), key=lambda axis: order.index(letters[axis]))
        factor = site.op("Transpose", name, perm=perm) if perm != sorted(perm) else name
        lacking = [axis for axis, letter in enumerate(order) if letter not in letters]
        factors.append(site.unsqueeze(factor, lacking) if lacking else factor)
    product = reduce(lambda one, other: site.op("Mul", one, other), factors)
    summed = list(range(len(result), len(order)))
    return site.reduce("ReduceSum", product, summed, keepdims=0) if summed else site.op("Identity", product)


@DEFINITIONS.add("Softmax", "LogSoftmax")
@form("Exp and ReduceSum")
def exponentials(site: Site) -> str:
    """Precondition: a known rank."""
    is_later = site.opset >= _LATER_SOFTMAX
    axes = [site.axis(-1)] if is_later else list(range(site.axis(1), site.rank))
    data = _widened(site, site.x)
    lowered = site.op("Sub", data, site.reduce("ReduceMax", data, axes))
    powers = site.op("Exp", lowered)
    total = site.reduce("ReduceSum", powers, axes)
    if site.node.op_type == "Softmax":
        return _narrowed(site, site.op("Div", powers, total))
    return _narrowed(site, site.op("Sub", lowered, site.op("Log", total)))


@DEFINITIONS.add("LpNormalization")
@form("a reduction and Div")
def divided_by_its_norm(site: Site) -> str:
    """Precondition: a known rank."""
    require(
        site.get("p", 2) in (1, 2) and site.opset >= 11 and site.dtype in ("float", "double"),
        "p of 1 or 2, opset 11, and float32 or float64",
    )
    terms = site.op("Abs", site.x) if site.get("p", 2) == 1 else site.op("Mul", site.x, site.x)
    norm = site.reduce("ReduceSum", terms, [site.axis(-1)])
    norm = norm if site.get("p", 2) == 1 else site.op("Sqrt", norm)
    is_positive = site.op("Greater", norm, site.number(0))
    return site.op("Where", is_positive, site.op("Div", site.x, norm), site.number(0))


@DEFINITIONS.add(
    "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceMean", "ReduceLogSumExp", "ReduceL2"
)
@form("the same op over the rows of a matrix")
def over_one_last_axis(site: Site) -> str:
    """Precondition: a static shape that is not empty."""
    shape, axes = site.shape(), reduced_axes(site)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    moved = site.op("Transpose", site.x, perm=[*kept, *axes])
    rows = site.reshape(moved, [-1, math.prod(shape[axis] for axis in axes)])
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    if not site.get("keepdims", 1):
        result = [shape[axis] for axis in kept]
    return site.reshape(site.reduce(site.node.op_type, rows, [1]), result)


@DEFINITIONS.add("ArgMax", "ArgMin", "TopK", "Hardmax", "Softmax", "LogSoftmax")
@form("the same op along the last axis, between Transposes")
def along_the_last_axis(site: Site) -> list[str]:
    """Precondition: a known rank, and an op that works along one axis."""
    is_arg = site.node.op_type.startswith("Arg")
    require(
        is_arg or site.node.op_type == "TopK" or site.opset >= _LATER_SOFTMAX,
        "an op that works along one axis",
    )
    axis, last = site.axis(0 if is_arg else -1), site.rank - 1
    require(axis != last, "another axis than the last")
    perm = list(range(site.rank))
    perm[axis], perm[last] = last, axis
    attributes = {name: site.get(name) for name in site.node.attributes} | {"axis": last}
    if is_arg:
        attributes["keepdims"] = 1
    operands = [site.op("Transpose", site.x, perm=perm), *site.inputs[1:]]
    made = site.ops(site.node.op_type, len(site.node.outputs), *operands, **attributes)
    results = [site.op("Transpose", name, perm=perm) for name in made]
    return [site.squeeze(results[0], [axis])] if is_arg and not site.get("keepdims", 1) else results


def _widened(site: Site, name: str) -> str:
    require(site.dtype in dtypes.FLOATS, "floats")
    return name if site.dtype in ("float", "double") else site.cast(name, "float")


def _narrowed(site: Site, name: str) -> str:
    return name if site.dtype in ("float", "double") else site.cast(name, site.dtype)
