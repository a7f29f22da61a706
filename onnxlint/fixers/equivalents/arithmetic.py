"""Elementwise ops, activations and reductions, from simpler ones."""

import math
from functools import reduce

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents.site import Site, form, require

_MOST_ONES = 2**16
# erf(x) is tanh(a x + b x^3) to within 3.6e-4.
_ERF = (2 / math.sqrt(math.pi), 0.044715 * 4 / math.sqrt(math.pi))


@form("Sum", "Mean")
def _sum(site: Site) -> str:
    """Add"""
    total = reduce(lambda one, other: site.op("Add", one, other), site.inputs)
    return site.scaled(total, 1 / len(site.inputs) if site.node.op_type == "Mean" else 1)


@form("Neg")
def _neg(site: Site) -> str:
    """Mul"""
    return site.scaled(site.x, -1)


@form("Abs")
def _abs(site: Site) -> str:
    """LeakyRelu"""
    return site.op("LeakyRelu", site.x, alpha=-1.0)


@form("Min", "Max")
def _extreme_of_one_number(site: Site) -> str:
    """Clip"""
    at = next((at for at in range(len(site.inputs)) if site.is_constant(at)), 0)
    require(
        len(site.inputs) == 2 and site.array(at).size == 1 and site.array(at).ndim <= len(site.dims(1 - at))
    )
    bound = float(site.array(at).item())
    return site.clip(
        site.inputs[1 - at], site.dtype, *((bound, None) if site.node.op_type == "Max" else (None, bound))
    )


@form("Min", "Max")
def _extreme_of_many(site: Site) -> str:
    """pairs"""
    require(len(site.inputs) != 2)
    return reduce(lambda one, other: site.op(site.node.op_type, one, other), site.inputs)


@form("Min")
def _min(site: Site) -> str:
    """the Max of the negatives"""
    require(site.dtype in dtypes.FLOATS)
    return site.scaled(site.op("Max", *(site.scaled(name, -1) for name in site.inputs)), -1)


@form("Max")
def _max(site: Site) -> str:
    """a MaxPool over both operands"""
    shape = site.result_shape()
    rows, columns = math.prod(shape[:-1]), math.prod(shape[-1:])
    operands = [
        name if site.shape(at) == shape else site.op("Expand", name, site.ints(shape))
        for at, name in enumerate(site.inputs)
    ]
    stacked = site.op("Concat", *(site.reshape(name, [rows, 1, 1, columns]) for name in operands), axis=1)
    return site.reshape(_pooled(site, stacked, rows, len(operands), columns), shape)


def _pooled(site: Site, name: str, before: int, length: int, after: int) -> str:
    return site.op(
        "MaxPool", site.reshape(name, [1, before, length, after]), kernel_shape=[length, 1], pads=[0] * 4
    )


def _axes(site: Site) -> list[int]:
    axes = site.listed("axes", 1, [])
    require(axes or not site.get("noop_with_empty_axes", 0))
    return sorted(axis % site.rank for axis in axes or range(site.rank))


@form("ReduceMax", "ReduceMin")
def _reduce_max(site: Site) -> str:
    """a MaxPool"""
    shape, axes, sign = site.shape(), _axes(site), 1 if site.node.op_type == "ReduceMax" else -1
    require(site.dtype in dtypes.FLOATS and axes and axes[-1] - axes[0] == len(axes) - 1)
    sizes = (
        math.prod(part) for part in (shape[: axes[0]], shape[axes[0] : axes[-1] + 1], shape[axes[-1] + 1 :])
    )
    return site.reshape(
        site.scaled(_pooled(site, site.scaled(site.x, sign), *sizes), sign), site.result_shape()
    )


@form("ReduceL1", "ReduceL2", "ReduceSumSquare")
def _reduce_norm(site: Site) -> str:
    """ReduceSum"""
    require(site.dtype == "float")  # the squares would overflow float16
    terms = site.op("Abs", site.x) if site.node.op_type == "ReduceL1" else site.op("Mul", site.x, site.x)
    total = site.reduce("ReduceSum", terms, _axes(site), site.get("keepdims", 1))
    return site.op("Sqrt", total) if site.node.op_type == "ReduceL2" else total


@form("ArgMin")
def _arg_min(site: Site) -> str:
    """the ArgMax of the negatives"""
    require(site.dtype in dtypes.FLOATS)
    return site.same_op(site.scaled(site.x, -1), op_type="ArgMax")


@form("Expand")
def _expand(site: Site) -> str:
    """a product with ones"""
    wanted = site.array(1).tolist()
    own = [1] * (len(wanted) - site.rank) + site.dims()[-len(wanted) :]
    ones = [1 if size == have else size for size, have in zip(wanted, own, strict=False)]
    require(math.prod(ones) <= _MOST_ONES and site.dtype in dtypes.BY_WIDTH[1:])
    return site.op("Mul", site.x, site.op("Expand", site.number(1), site.ints(ones)))


@form("Pow")
def _pow(site: Site) -> str:
    """Pow with an exponent of the base's type"""
    require(
        site.facts.types.dtype(site.node.input(1)) != site.dtype
        and dtypes.holds_exactly(site.array(1), site.dtype)
    )
    return site.op("Pow", site.x, site.constant(site.array(1), site.dtype))


@form("Exp")
def _exp(site: Site) -> str:
    """a power of e"""
    require(site.dtype == "float")
    return site.op("Pow", site.number(math.e), site.x)


@form("HardSigmoid")
def _hard_sigmoid(site: Site) -> str:
    """Mul, Add and Clip"""
    return site.clip(
        site.shifted(site.scaled(site.x, site.get("alpha", 0.2)), site.get("beta", 0.5)), site.dtype, 0, 1
    )


@form("HardSwish")
def _hard_swish(site: Site) -> str:
    """Mul and HardSigmoid"""
    return site.op("Mul", site.x, site.op("HardSigmoid", site.x, alpha=1 / 6, beta=0.5))


@form("Softsign")
def _softsign(site: Site) -> str:
    """Abs, Add and Div"""
    return site.op("Div", site.x, site.shifted(site.op("Abs", site.x), 1))


@form("Elu", "Selu")
def _elu(site: Site) -> str:
    """Exp and Relu"""
    is_scaled = site.node.op_type == "Selu"
    alpha, gamma = (
        site.get("alpha", 1.6732632 if is_scaled else 1),
        site.get("gamma", 1.050701 if is_scaled else 1),
    )
    negative = site.scaled(site.shifted(site.op("Exp", site.clip(site.x, site.dtype, None, 0)), -1), alpha)
    return site.scaled(site.op("Add", site.op("Relu", site.x), negative), gamma)


@form("PRelu")
def _prelu(site: Site) -> str:
    """Relu, Clip and Mul"""
    return site.op(
        "Add", site.op("Relu", site.x), site.op("Mul", site.clip(site.x, site.dtype, None, 0), site.inputs[1])
    )


@form("Swish", "QuickGelu")
def _swish(site: Site) -> str:
    """Sigmoid and Mul"""
    alpha = site.get("alpha", 1.702 if site.node.op_type == "QuickGelu" else 1)
    return site.op("Mul", site.x, site.op("Sigmoid", site.scaled(site.x, alpha)))


def _nearly_erf(site: Site, name: str, factor: float) -> str:
    """Of `factor` times the value. Only the value itself and one more tensor are alive at a time."""
    slope = site.shifted(site.scaled(site.op("Mul", name, name), _ERF[1] * factor**3), _ERF[0] * factor)
    return site.op("Tanh", site.op("Mul", slope, name))


def _gelu(site: Site, *, by_tanh: bool) -> str:
    x = site.op("Add", *site.inputs[:2]) if site.has(1) else site.x
    erf = _nearly_erf(site, x, 0.5**0.5) if by_tanh else site.op("Erf", site.scaled(x, 0.5**0.5))
    return site.op("Mul", site.shifted(site.scaled(erf, 0.5), 0.5), x)


@form("Gelu", "BiasGelu", "FastGelu")
def _gelu_as_defined(site: Site) -> str:
    """its definition"""
    by_tanh = site.node.op_type == "FastGelu" or site.get("approximate") == "tanh"
    return _gelu(site, by_tanh=by_tanh)


@form("Erf", is_exact=False, looks_back=("Mul", "Div"))
def _erf(site: Site) -> str:
    """an approximation by Tanh, within 3.6e-4"""
    before = site.facts.flow.producer(site.node.input(0), "Mul", "Div")
    for at in (1, 0)[: 2 if before and before.op_type == "Mul" else 1] if before else ():
        array = site.facts.constants.array(before.input(at)) if before else None
        if before and array is not None and array.size == 1 and array.ndim <= 1 and np.all(array):
            factor = float(array.item()) ** (1 if before.op_type == "Mul" else -1)
            return _nearly_erf(site, before.proto.input[1 - at], factor)
    return _nearly_erf(site, site.x, 1)
