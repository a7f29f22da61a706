"""Ops that move elements."""

from onnxlint.facts import Facts
from onnxlint.facts.operands import pads_by_axis
from onnxlint.fixers.kernel_forms import layout
from onnxlint.fixers.kernel_forms.any_op import in_float
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


@fault("ScatterElements", "ScatterND", run=EVERY_RELEASE, repair=in_float)
def _half_scatter(facts: Facts, node: Node) -> str | None:
    dtype, reduction = facts.types.dtype(node.input(0)), node.attribute("reduction", "none")
    if dtype in ("float16", "bfloat16") and reduction in ("add", "mul"):
        return f"the kernel does not take reduction={reduction} in {dtype}"
    return None


@fault("Pad", wrong=span(fixed=25), run=span(25), repair=layout.pad_by_gather)
def _wide_reflection(facts: Facts, node: Node) -> str | None:
    if node.attribute("mode") != "reflect":
        return None
    for axis in pads_by_axis(facts, node) or ():
        widest = max(axis.before, axis.after)
        if axis.kept is not None and widest >= max(axis.kept, 1):
            return f"it cannot reflect {widest} elements of a dim of {axis.kept}"
    return None
