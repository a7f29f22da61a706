"""Elementwise ops and reductions, from simpler ones."""

import math
from functools import reduce

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site, from_start

_MOST_ONES = 2**16


@EQUIVALENTS.add("Sum", "Mean")
@form("Add")
def _sum(site: Site) -> str:
    """Precondition: none. The terms are added in the same order."""
    count = len(site.inputs) if site.node.op_type == "Mean" else 1
    # The mean may fit float16 where the sum does not. A power of two scales without rounding.
    shrink = 2 ** math.ceil(math.log2(count)) if site.dtype == "float16" else 1
    terms = [site.scaled(name, 1 / shrink) for name in site.inputs]
    return site.scaled(site.added(terms), shrink / count)


@EQUIVALENTS.add("Neg")
@form("Mul")
def _neg(site: Site) -> str:
    """Precondition: none. The lowest integer wraps in both."""
    return site.scaled(site.x, -1)


@EQUIVALENTS.add("Abs")
@form("LeakyRelu")
def _abs(site: Site) -> str:
    """Precondition: float32 or float16, the types of LeakyRelu's kernel."""
    require(site.dtype in ("float", "float16"), "float32 or float16")
    return site.op("LeakyRelu", site.x, alpha=-1.0)


@EQUIVALENTS.add("Min", "Max")
@form("Clip")
def _extreme_of_one_number(site: Site) -> str:
    """Precondition: one of two operands is a constant number, which is not NaN and adds no dims."""
    require(len(site.inputs) == 2, "two operands")
    at = 0 if site.is_constant(0) else 1
    array, other = site.array(at), site.inputs[1 - at]
    require(
        array.size == 1 and array.ndim <= len(site.dims(1 - at)) and not math.isnan(array.item()),
        "one constant number, which is not NaN and adds no dims",
    )
    require(
        site.opset >= 12 or site.dtype in ("float", "float16"), "a type that this opset's Clip takes"
    )  # Clip had no other kernels
    if site.node.op_type == "Max":
        return site.at_least(other, array.item())
    return site.at_most(other, array.item())


@EQUIVALENTS.add("Min", "Max")
@form("pairs")
def _extreme_of_many(site: Site) -> str:
    """Precondition: none."""
    require(len(site.inputs) != 2, "another number of operands than two")
    return reduce(lambda one, other: site.op(site.node.op_type, one, other), site.inputs)


@EQUIVALENTS.add("Min")
@form("the Max of the negatives")
def _min(site: Site) -> str:
    """Precondition: floats, since the lowest integer has no negative."""
    require(site.is_float, "floats")
    return site.scaled(site.op("Max", *(site.scaled(name, -1) for name in site.inputs)), -1)


@EQUIVALENTS.add("Max")
@form("a MaxPool over both operands", keeps_nan=False)
def _max(site: Site) -> str:
    """Precondition: floats of static shapes that are not empty, and no test for NaN after it."""
    shape = site.result_shape()
    rows, columns = math.prod(shape[:-1]), math.prod(shape[-1:])
    operands = [
        name if site.shape(at) == shape else site.op("Expand", name, site.ints(shape))
        for at, name in enumerate(site.inputs)
    ]
    stacked = site.op("Concat", *(site.reshape(name, [rows, 1, 1, columns]) for name in operands), axis=1)
    return site.reshape(_pooled(site, stacked, [rows, len(operands), columns], sign=1), shape)


def _pooled(site: Site, name: str, sizes: list[int], sign: int) -> str:
    """Along the middle one of three sizes, the largest; with a sign of -1, the smallest.

    For a window of minus infinity, MaxPool may give the lowest finite number. No halved number is that low,
    and doubled it is minus infinity again.
    """
    require(
        site.is_float and (site.opset >= 8 or site.dtype != "double"),
        "a float type that this opset's MaxPool takes",
    )
    halved = site.reshape(site.scaled(name, sign / 2), [1, *sizes])
    return site.scaled(site.op("MaxPool", halved, kernel_shape=[sizes[1], 1], pads=[0] * 4), sign * 2)


def reduced_axes(site: Site) -> list[int]:
    axes = site.listed("axes", 1, [])
    require(site.rank and (axes or not site.get("noop_with_empty_axes", 0)), "an axis to reduce")
    return sorted({from_start(axis, site.rank) for axis in axes or range(site.rank)})


@EQUIVALENTS.add("ReduceMax", "ReduceMin")
@form("a MaxPool", keeps_nan=False)
def _reduce_max(site: Site) -> str:
    """Precondition: floats of a static shape that is not empty, neighbouring axes, and no test for NaN after
    it.
    """
    shape, axes = site.shape(), reduced_axes(site)
    first, end = axes[0], axes[-1] + 1
    require(end - first == len(axes), "neighbouring axes")
    sizes = [math.prod(part) for part in (shape[:first], shape[first:end], shape[end:])]
    sign = 1 if site.node.op_type == "ReduceMax" else -1
    return site.reshape(_pooled(site, site.x, sizes, sign), site.result_shape())


@EQUIVALENTS.add("ReduceL1", "ReduceL2", "ReduceSumSquare")
@form("ReduceSum")
def _reduce_norm(site: Site) -> str:
    """Precondition: float32, since the squares would overflow float16, and constant axes."""
    require(site.dtype == "float", "float32")
    terms = site.op("Abs", site.x) if site.node.op_type == "ReduceL1" else site.op("Mul", site.x, site.x)
    total = site.reduce("ReduceSum", terms, reduced_axes(site), site.get("keepdims", 1))
    return site.op("Sqrt", total) if site.node.op_type == "ReduceL2" else total


@EQUIVALENTS.add("ArgMin")
@form("the ArgMax of the negatives")
def _arg_min(site: Site) -> str:
    """Precondition: floats, since the lowest integer has no negative."""
    require(site.is_float, "floats")
    return site.same_op(site.scaled(site.x, -1), op_type="ArgMax")


@EQUIVALENTS.add("Expand")
@form("a product with ones")
def _expand(site: Site) -> str:
    """Precondition: numbers, and a constant shape."""
    wanted = site.array(1).ravel().tolist()
    padded = [1] * len(wanted) + site.dims()
    own = padded[len(padded) - len(wanted) :]
    ones = [1 if size == have else size for size, have in zip(wanted, own, strict=True)]
    require(
        min(ones, default=1) > 0 and math.prod(ones) <= _MOST_ONES and site.dtype != "bool",
        "numbers, and a moderate number of copies",
    )
    return site.op("Mul", site.x, site.op("Expand", site.number(1), site.ints(ones)))


@EQUIVALENTS.add("Pow")
@form("Pow with an exponent of the base's type")
def with_exponent_of_base_type(site: Site) -> str:
    """Precondition: a constant exponent that this type holds exactly."""
    require(
        site.facts.types.dtype(site.node.input(1)) != site.dtype, "an exponent of another type than the base"
    )
    require(dtypes.holds_exactly(site.array(1), site.dtype), "an exponent that the base's type holds")
    return site.op("Pow", site.x, site.constant(site.array(1), site.dtype))


@EQUIVALENTS.add("Exp")
@form("a power of e")
def _exp(site: Site) -> str:
    """Precondition: float32. In float16, e itself is too coarse."""
    require(site.dtype == "float", "float32")
    return site.op("Pow", site.number(math.e), site.x)
