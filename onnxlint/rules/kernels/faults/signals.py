"""DFT and STFT."""

from onnxlint.facts import Facts
from onnxlint.facts.operands import integers, signal_axis
from onnxlint.fixers.kernel_forms import signals
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_LONG = 4096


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


def _length_and_size(facts: Facts, node: Node) -> tuple[int, int]:
    """Of the transform, and of a DFT's input on its axis. 0 where that is not known."""
    if node.op_type == "STFT":
        return (integers(facts, node, "", 3) or facts.shapes.static(node.input(2)) or [0])[0], 0
    axis = signal_axis(facts, node)
    dim = 0 if axis is None else (facts.shapes.of(node.input(0)) or ())[axis]
    size = dim if isinstance(dim, int) else 0
    given = integers(facts, node, "", 1)
    if given is None:
        return 0, size
    length = given[0] if given else size
    return length, size


@fault("DFT", wrong=span(fixed=29), repair=signals.of_the_first_samples)
def _excess_samples(facts: Facts, node: Node) -> str | None:
    length, size = _length_and_size(facts, node)
    buffer = 2 ** (2 * length - 2).bit_length()
    if length.bit_count() > 1 and size > buffer:
        return f"for a dft_length of {length} it copies all {size} samples, past the end of its buffer"
    return None


@fault("DFT", "STFT", wrong=EVERY_RELEASE, repair=signals.in_double)
def _long_chirp(facts: Facts, node: Node) -> Sometimes | None:
    length, _ = _length_and_size(facts, node)
    if length >= _LONG and length.bit_count() > 1 and facts.types.dtype(node.input(0)) == "float":
        because = f"{length} is no power of 2, and it works out the phases for such a length in float32"
        return Sometimes(because, "by a thousandth or more")
    return None
