"""DFT and STFT."""

from onnxlint.facts import Facts
from onnxlint.fixers.kernel_forms import signals
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules.kernels.faults.table import fault


@fault("STFT", wrong=span(fixed=31), repair=signals.parts_apart)
def _complex_signal(facts: Facts, node: Node) -> str | None:
    shape = facts.shapes.of(node.input(0)) or ()
    if len(shape) == 3 and shape[2] == 2:
        return "for a complex signal it takes steps that are twice as long, and reads past the end"
    return None


@fault("DFT", load=span(fixed=25), wrong=span(25, 27), repair=signals.inverse_of_both_sides)
def _inverse_of_one_side(facts: Facts, node: Node) -> str | None:
    if node.attribute("inverse") and node.attribute("onesided"):
        return "the kernel does not implement inverse=1 with onesided=1"
    return None


@fault("DFT", wrong=span(fixed=27), repair=signals.with_a_batch)
def _no_batch(facts: Facts, node: Node) -> str | None:
    shape = facts.shapes.of(node.input(0)) or ()
    is_first_axis = node.opset >= 20 or node.attribute("axis", 1) in (0, -2)
    return (
        "it takes a tensor of rank 2 for a batch of real signals"
        if len(shape) == 2 and is_first_axis
        else None
    )
