"""LSTM, GRU and RNN."""

from onnxlint.facts import Facts
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms import layers
from onnxlint.fixers.kernel_forms.any_op import in_float
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


@fault("LSTM", "GRU", "RNN", load=EVERY_RELEASE, repair=rewrite_for_kernel.time_major)
def _batch_first(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take layout=1" if node.attribute("layout", 0) else None


@fault("LSTM", "GRU", run=EVERY_RELEASE, repair=in_float)
def _double(facts: Facts, node: Node) -> str | None:
    if facts.types.dtype(node.input(0)) == "double":
        return "the kernel is registered for double, and does not implement it"
    return None


@fault("RNN", wrong=span(fixed=29), repair=layers.with_activation_defaults)
def _activation_defaults(facts: Facts, node: Node) -> str | None:
    names = [name.decode(errors="replace") for name in node.attribute("activations", [])]
    name = next((name for name in names if name in layers.ACTIVATION_DEFAULTS), None)
    if name and not node.attribute("activation_alpha"):
        return f"without activation_alpha it takes 0, and not the default of {name}"
    return None
