"""ONNX Runtime's own fused ops, which a model has if it was saved after optimization."""

from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import CONTRIB, Site

_PARAMETERS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "Softplus": (),
    "Softsign": (),
    "LeakyRelu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


def _activated(site: Site, name: str, parameters: list[float]) -> str:
    activation = site.get("activation", "")
    if activation == "Clip":
        return site.clip(name, site.dtype, *parameters)
    require(activation in _PARAMETERS or not activation, "an activation that is a standard op")
    if not activation:
        return name
    return site.op(activation, name, **dict(zip(_PARAMETERS[activation], parameters, strict=False)))


@EQUIVALENTS.add("FusedConv", domains=(CONTRIB,))
@form("Conv and its activation")
def _conv(site: Site) -> str:
    """Precondition: an activation that is a standard op."""
    result = site.same_op(
        *filter(None, site.inputs[:3]), op_type="Conv", activation=None, activation_params=None
    )
    result = site.op("Add", result, site.inputs[3]) if site.has(3) else result
    return _activated(site, result, site.get("activation_params", []))


@EQUIVALENTS.add("FusedGemm", domains=(CONTRIB,))
@form("Gemm and its activation")
def _gemm(site: Site) -> str:
    """Precondition: an activation that is a standard op."""
    require(site.has(2) or site.opset >= 11, "a bias, before opset 11")
    result = site.same_op(
        *site.inputs,
        op_type="Gemm",
        **{name: None for name in site.node.attributes if name.startswith("activation")},
    )
    return _activated(site, result, [site.get("activation_alpha"), site.get("activation_beta")])


@EQUIVALENTS.add("FusedMatMul", domains=(CONTRIB,))
@form("Transpose and MatMul")
def _matmul(site: Site) -> str:
    """Precondition: known ranks."""
    operands = []
    for at, side in enumerate("AB"):
        rank = len(site.dims(at))
        perm = [*range(1, rank - 1), 0, rank - 1] if site.get(f"transBatch{side}") else list(range(rank))
        if site.get(f"trans{side}") and rank > 1:
            perm[-2:] = perm[-1], perm[-2]
        operands.append(
            site.inputs[at] if perm == sorted(perm) else site.op("Transpose", site.inputs[at], perm=perm)
        )
    return site.scaled_product(operands[0], operands[1], site.get("alpha", 1))
