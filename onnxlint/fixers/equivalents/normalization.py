"""Normalizations, spelled out. They square by Mul, since the optimizer would fuse a Pow again."""

import math

from onnxlint.fixers.equivalents.site import Site, form, require


def _normalized(site: Site, name: str, axes: list[int], *, centre: bool = True, epsilon: float = 1e-5) -> str:
    require(site.dtype == "float")  # the squares would overflow float16
    if centre:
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


@form("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_norm(site: Site) -> str:
    """ReduceMean and arithmetic"""
    axes = list(range(site.axis(-1), site.rank))
    return _affine(site, _normalized(site, site.x, axes, centre=site.node.op_type == "LayerNormalization"), 1)


@form("InstanceNormalization")
def _instance_norm(site: Site) -> str:
    """ReduceMean and arithmetic"""
    return _affine(
        site, _normalized(site, site.x, list(range(2, site.rank))), 1, [-1, *[1] * (site.rank - 2)]
    )


@form("GroupNormalization")
def _group_norm(site: Site) -> str:
    """ReduceMean and arithmetic"""
    shape, groups = site.shape(), site.get("num_groups")
    normal = _normalized(site, site.reshape(site.x, [shape[0], groups, math.prod(shape[1:]) // groups]), [2])
    if site.opset < 21:  # its scale is for each group
        return site.reshape(_affine(site, normal, 1, [-1, 1]), shape)
    return _affine(site, site.reshape(normal, shape), 1, [-1, *[1] * (site.rank - 2)])


@form("BatchNormalization")
def _batch_norm(site: Site) -> str:
    """Mul and Add"""
    require(len(site.node.outputs) == 1 and not site.get("training_mode") and site.get("spatial", 1))
    _, scale, bias, mean, variance = site.inputs
    factor = site.op("Div", scale, site.op("Sqrt", site.shifted(variance, site.get("epsilon", 1e-5))))
    offset, shape = site.op("Sub", bias, site.op("Mul", mean, factor)), [-1, *[1] * (site.rank - 2)]
    return site.op("Add", site.op("Mul", site.x, site.reshape(factor, shape)), site.reshape(offset, shape))


@form("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def _skip_layer_norm(site: Site) -> list[str]:
    """Add and a normalization"""
    is_centred = "Simplified" not in site.node.op_type
    total, bias = site.op("Add", *site.inputs[:2]), 3 + is_centred
    total = site.op("Add", total, site.inputs[bias]) if site.has(bias) else total
    if is_centred and site.opset >= 17:
        result = site.op(
            "LayerNormalization", total, *filter(None, site.inputs[2:4]), epsilon=site.get("epsilon", 1e-12)
        )
    else:
        result = _normalized(site, total, [site.rank - 1], centre=is_centred, epsilon=1e-12)
        result = _affine(site, result, 2) if is_centred else site.op("Mul", result, site.inputs[2])
    return [result, "", "", total]
