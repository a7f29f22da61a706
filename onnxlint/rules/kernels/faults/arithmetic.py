"""Elementwise ops and reductions."""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE
from onnxlint.rules.kernels.faults.table import fault


@fault("Mod", run=EVERY_RELEASE, repair=rewrite_for_kernel.set_fmod)
def _float_modulo(facts: Facts, node: Node) -> str | None:
    is_float = facts.types.dtype(node.input(0)) in dtypes.FLOATS
    return "floats need fmod=1" if is_float and not node.attribute("fmod", 0) and node.opset < 28 else None
