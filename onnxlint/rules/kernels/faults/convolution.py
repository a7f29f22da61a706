"""Convolutions."""

from onnxlint.facts import Facts
from onnxlint.fixers import explicit_attributes, rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE
from onnxlint.rules.kernels.faults.table import fault

_CONVS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv")
_DOMAINS = ("", "com.microsoft")


@fault(*_CONVS, domains=_DOMAINS, load=EVERY_RELEASE, repair=rewrite_for_kernel.drop_second_padding)
def _two_paddings(facts: Facts, node: Node) -> str | None:
    if node.attribute("auto_pad", "") not in ("NOTSET", "") and "pads" in node.attributes:
        return "it has both auto_pad and pads"
    return None


@fault(*_CONVS, domains=_DOMAINS, run=EVERY_RELEASE, repair=explicit_attributes.write_pads)
def _same_with_dilations(facts: Facts, node: Node) -> str | None:
    mode = node.attribute("auto_pad", "NOTSET")
    if mode.startswith("SAME") and set(node.attribute("dilations", [1])) != {1}:
        return f"the kernel does not take auto_pad={mode} with dilations"
    return None
