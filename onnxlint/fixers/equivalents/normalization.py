"""Normalizations, spelled out. They square by Mul, since the optimizer would fuse a Pow again."""

import math

from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import CONTRIB, Site


def _normalized(site: Site, name: str, axes: list[int], *, centre: bool = True, epsilon: float = 1e-5) -> str:
    require(site.dtype == "float", "float32")  # the squares would overflow float16
    require(axes, "an axis to normalize over")
    if centre:
        # Twice, since what rounding leaves of a mean of -1e9 would be scaled up to 1.
        for _ in range(2):
            name = site.op("Sub", name, site.reduce("ReduceMean", name, axes))
    variance = site.reduce("ReduceMean", site.op("Mul", name, name), axes)
    return site.op("Div", name, site.op("Sqrt", site.shifted(variance, site.get("epsilon", epsilon))))


def _affine(site: Site, name: str, scale: int, shape: list[int] | None = None) -> str:
    for position, op_type in ((scale, "Mul"), (scale + 1, "Add")):
        if site.has(position):
            name = site.op(
                op_type, name, site.reshape(site.inputs[position], shape) if shape else site.inputs[position]
            )
    return name


@EQUIVALENTS.add("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
@form("ReduceMean and arithmetic")
def layer_norm(site: Site) -> str:
    """Precondition: float32 or float16 of a known rank, and statistics that nothing reads."""
    axes = list(range(site.axis(-1), site.rank))
    with site.in_float32() as narrowed:
        normal = _normalized(site, site.x, axes, centre=site.node.op_type == "LayerNormalization")
        return narrowed(_affine(site, normal, 1))


@EQUIVALENTS.add("InstanceNormalization")
@form("ReduceMean and arithmetic")
def instance_norm(site: Site) -> str:
    """Precondition: float32 of a known rank."""
    return _affine(
        site, _normalized(site, site.x, list(range(2, site.rank))), 1, [-1, *[1] * (site.rank - 2)]
    )


@EQUIVALENTS.add("GroupNormalization")
@form("ReduceMean and arithmetic")
def _group_norm(site: Site) -> str:
    """Precondition: float32 of a static shape that is not empty."""
    shape, groups = site.shape(), site.get("num_groups")
    normal = _normalized(site, site.reshape(site.x, [shape[0], groups, math.prod(shape[1:]) // groups]), [2])
    if site.opset < 21:  # its scale is for each group
        return site.reshape(_affine(site, normal, 1, [-1, 1]), shape)
    return _affine(site, site.reshape(normal, shape), 1, [-1, *[1] * (site.rank - 2)])


@EQUIVALENTS.add("BatchNormalization")
@form("Mul and Add")
def _batch_norm(site: Site) -> str:
    """Precondition: inference, in float32 or float64. In float16 the epsilon may round to 0."""
    require(
        len(site.node.outputs) == 1 and not site.get("training_mode") and site.get("spatial", 1),
        "spatial inference with one output",
    )
    require(site.dtype in ("float", "double"), "float32 or float64")
    require(
        all(site.facts.types.dtype(value) == site.dtype for value in site.node.inputs), "operands of one type"
    )
    _, scale, bias, mean, variance = site.inputs
    factor = site.op("Div", scale, site.op("Sqrt", site.shifted(variance, site.get("epsilon", 1e-5))))
    offset, shape = site.op("Sub", bias, site.op("Mul", mean, factor)), [-1, *[1] * (site.rank - 2)]
    return site.op("Add", site.op("Mul", site.x, site.reshape(factor, shape)), site.reshape(offset, shape))


@EQUIVALENTS.add("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domains=(CONTRIB,))
@form("Add and a normalization")
def skip_layer_norm(site: Site) -> list[str]:
    """Precondition: statistics that nothing reads, and float32 or float16."""
    is_centred = "Simplified" not in site.node.op_type
    positions = [at for at in (0, 1, 4 if is_centred else 3) if site.has(at)]
    if not is_centred or site.opset < 17:
        with site.in_float32() as narrowed:
            total = site.added([site.inputs[at] for at in positions])
            result = _normalized(site, total, [site.rank - 1], centre=is_centred, epsilon=1e-12)
            result = _affine(site, result, 2) if is_centred else site.op("Mul", result, site.inputs[2])
            return [narrowed(result), "", "", narrowed(total)]
    terms = [site.inputs[at] for at in positions]
    total = site.added(terms)
    source, epsilon = total, site.get("epsilon", 1e-12)
    if site.dtype == "float16":  # the kernel adds in float32, where the sum cannot overflow
        source, epsilon = site.added([site.scaled(name, 1 / 4) for name in terms]), epsilon / 16
    result = site.op("LayerNormalization", source, *filter(None, site.inputs[2:4]), epsilon=epsilon)
    return [result, "", "", total]
