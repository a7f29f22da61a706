"""Activations, from simpler ones."""

import math

from onnxlint.facts import Facts
from onnxlint.fixers import Bound
from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import CONTRIB, Site
from onnxlint.model.graph import Node

# erf(x) is nearly tanh(a x + b x^3).
_ERF = (2 / math.sqrt(math.pi), 0.044715 * 4 / math.sqrt(math.pi))
_LARGEST_FACTOR = 4  # its cube must suit float16


@EQUIVALENTS.add("HardSigmoid")
@form("Mul, Add and Clip")
def _hard_sigmoid(site: Site) -> str:
    """Precondition: none."""
    line = site.shifted(site.scaled(site.x, site.get("alpha", 0.2)), site.get("beta", 0.5))
    return site.clip(line, site.dtype, 0, 1)


@EQUIVALENTS.add("HardSwish")
@form("Mul and HardSigmoid")
def _hard_swish(site: Site) -> str:
    """Precondition: none."""
    return site.op("Mul", site.x, site.op("HardSigmoid", site.x, alpha=1 / 6, beta=0.5))


@EQUIVALENTS.add("Softsign")
@form("Abs, Add and Div")
def _softsign(site: Site) -> str:
    """Precondition: none. Both give NaN for an infinity."""
    return site.op("Div", site.x, site.shifted(site.op("Abs", site.x), 1))


@EQUIVALENTS.add("Elu", "Selu")
@form("Exp and Relu")
def _elu(site: Site) -> str:
    """Precondition: none."""
    is_scaled = site.node.op_type == "Selu"
    alpha = site.get("alpha", 1.6732632 if is_scaled else 1)
    gamma = site.get("gamma", 1.050701 if is_scaled else 1)
    negative = site.scaled(site.shifted(site.op("Exp", site.clip(site.x, site.dtype, None, 0)), -1), alpha)
    return site.scaled(site.op("Add", site.op("Relu", site.x), negative), gamma)


def _slope_is_finite(facts: Facts, node: Node) -> str | None:
    if facts.ranges.of(node.input(1)).is_finite:
        return None
    require(not facts.flow.is_constant(node.input(1)), "a finite slope")
    return "its slope is finite"


@EQUIVALENTS.add("PRelu")
@form("Relu, Clip and Mul", condition=_slope_is_finite)
def _prelu(site: Site) -> str:
    """Precondition: a finite slope, which a positive element multiplies by 0."""
    return site.op("Add", site.op("Relu", site.x), site.op("Mul", site.at_most(site.x, 0), site.inputs[1]))


@EQUIVALENTS.add("Swish")
@EQUIVALENTS.add("QuickGelu", domains=(CONTRIB,))
@form("Sigmoid and Mul")
def _swish(site: Site) -> str:
    """Precondition: none."""
    alpha = site.get("alpha", 1.702 if site.node.op_type == "QuickGelu" else 1)
    return site.op("Mul", site.x, site.op("Sigmoid", site.scaled(site.x, alpha)))


def _nearly_erf(site: Site, name: str, factor: float) -> str:
    """Of `factor` times the value. Only the value itself and one more tensor are alive at a time."""
    require(site.is_float, "floats")
    slope = site.shifted(site.scaled(site.op("Mul", name, name), _ERF[1] * factor**3), _ERF[0] * factor)
    return site.op("Tanh", site.op("Mul", slope, name))


def _gelu(site: Site, *, by_tanh: bool) -> str:
    x = site.op("Add", *site.inputs[:2]) if site.has(1) else site.x
    erf = _nearly_erf(site, x, 0.5**0.5) if by_tanh else site.op("Erf", site.scaled(x, 0.5**0.5))
    return site.op("Mul", site.shifted(site.scaled(erf, 0.5), 0.5), x)


@EQUIVALENTS.add("Gelu", "BiasGelu", "FastGelu", domains=("", CONTRIB))
@form("its definition")
def _gelu_as_defined(site: Site) -> str:
    """Precondition: none."""
    return _gelu(site, by_tanh=site.node.op_type == "FastGelu" or site.get("approximate") == "tanh")


@EQUIVALENTS.add("Gelu", "BiasGelu", domains=("", CONTRIB))
@form("an approximation by Tanh, within 4.8e-4", bound=Bound(absolute=4.8e-4))
def _gelu_by_tanh(site: Site) -> str:
    """Precondition: none."""
    return _gelu(site, by_tanh=True)


@EQUIVALENTS.add("Erf")
@form("an approximation by Tanh, within 3.6e-4", bound=Bound(absolute=3.6e-4), looks_back=("Mul", "Div"))
def _erf(site: Site) -> str:
    """Precondition: floats. A constant factor before it is absorbed, if it is near 1 and adds no dims."""
    before = site.facts.flow.producer(site.node.input(0), "Mul", "Div")
    if before is None:
        return _nearly_erf(site, site.x, 1)
    for at in (1, 0) if before.op_type == "Mul" else (1,):
        array = site.facts.constants.array(before.input(at))
        if array is None or array.size != 1:
            continue
        number, rank = float(array.item()), len(site.facts.types.shape(before.input(1 - at)) or ())
        if array.ndim <= rank and 1 / _LARGEST_FACTOR <= abs(number) <= _LARGEST_FACTOR:
            factor = number if before.op_type == "Mul" else 1 / number
            return _nearly_erf(site, before.proto.input[1 - at], factor)
    return _nearly_erf(site, site.x, 1)
