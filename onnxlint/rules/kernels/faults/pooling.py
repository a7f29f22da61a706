"""Pools."""

from onnxlint.facts import Facts
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE
from onnxlint.rules.kernels.faults.table import fault

_POOLS = ("MaxPool", "AveragePool", "LpPool")


@fault(*_POOLS, load=EVERY_RELEASE, repair=rewrite_for_kernel.pad_before)
def _pads_reach_kernel(facts: Facts, node: Node) -> str | None:
    kernel, pads = node.attribute("kernel_shape", []), node.attribute("pads", [])
    if any(pad >= size for pad, size in zip(pads, kernel * 2, strict=False)):
        return f"its pads {pads} must be smaller than its kernel {kernel}"
    return None


@fault(*_POOLS, run=EVERY_RELEASE)
def _four_dims(facts: Facts, node: Node) -> str | None:
    return "the kernel pools over at most 3 dims" if len(node.attribute("kernel_shape", [])) > 3 else None
