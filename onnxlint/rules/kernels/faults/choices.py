"""Attributes that take one of a few values, which the schemas leave open."""

from onnxlint.facts import Facts
from onnxlint.fixers import Repair, rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE
from onnxlint.rules.kernels.faults.table import fault
from onnxlint.text import listing, quote

Choices = dict[str, tuple[str | int, ...]]

_PADDED = ("Conv", "ConvInteger", "QLinearConv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")
_PADDINGS: Choices = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")}
_CHOICES: dict[str, Choices] = {
    **dict.fromkeys(_PADDED, _PADDINGS),
    "Resize": {"mode": ("nearest", "linear", "cubic")},
    "Upsample": {"mode": ("nearest", "linear", "cubic")},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "LpNormalization": {"p": (1, 2)},
    "DepthToSpace": {"mode": ("DCR", "CRD")},
    "GridSample": {"mode": ("linear", "nearest", "cubic")},
}


def _unknown(node: Node) -> tuple[str, list[str]] | None:
    """The first attribute with another value, and its choices."""
    known = _CHOICES.get(node.op_type, _PADDINGS)
    if node.op_type == "GridSample" and node.opset < 20:
        known = known | {"mode": ("bilinear", "nearest", "bicubic")}
    for name, choices in known.items():
        if node.attribute(name, choices[0]) not in choices:
            return name, [str(choice) for choice in choices if choice]
    return None


def _renamed(facts: Facts, node: Node) -> Repair | None:
    unknown = _unknown(node)
    return rewrite_for_kernel.rename_choice(node, *unknown) if unknown else None


@fault(*_CHOICES, load=EVERY_RELEASE, repair=_renamed)
@fault("FusedConv", domains=("com.microsoft",), load=EVERY_RELEASE, repair=_renamed)
def _unknown_choice(facts: Facts, node: Node) -> str | None:
    if unknown := _unknown(node):
        name, choices = unknown
        return f"{name} is {listing(choices, last='or')}, not {quote(node.attribute(name))}"
    return None
