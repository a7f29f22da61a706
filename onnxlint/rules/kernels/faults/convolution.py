"""Convolutions."""

from onnxlint.facts import Facts
from onnxlint.facts.operands import integers
from onnxlint.facts.windows import axes_of
from onnxlint.fixers import explicit_attributes, rewrite_for_kernel
from onnxlint.fixers.kernel_forms import convolution
from onnxlint.fixers.kernel_forms.table import first_of
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.sizes import shifted_windows
from onnxlint.rules.kernels.faults.table import Sometimes, fault
from onnxlint.text import plural

_CONVS = ("Conv", "ConvInteger", "QLinearConv", "FusedConv")
_DOMAINS = ("", "com.microsoft")
_WITHOUT_SAME = first_of(
    explicit_attributes.write_pads, convolution.with_explicit_pads, convolution.with_spread_weights
)
_PLAIN = convolution.transposed_with_plain_pads


@fault(
    *_CONVS,
    "ConvTranspose",
    domains=_DOMAINS,
    load=EVERY_RELEASE,
    repair=rewrite_for_kernel.drop_second_padding,
)
def _two_paddings(facts: Facts, node: Node) -> str | None:
    if node.attribute("auto_pad", "") not in ("NOTSET", "") and "pads" in node.attributes:
        return "it has both auto_pad and pads"
    return None


@fault(*_CONVS, domains=_DOMAINS, run=EVERY_RELEASE, repair=_WITHOUT_SAME)
def _same_with_dilations(facts: Facts, node: Node) -> str | None:
    mode = node.attribute("auto_pad", "NOTSET")
    if mode.startswith("SAME") and set(node.attribute("dilations", [1])) != {1}:
        return f"the kernel does not take auto_pad={mode} with dilations"
    return None


@fault("Conv", "ConvInteger", "QLinearConv", wrong=EVERY_RELEASE, repair=convolution.with_explicit_pads)
def _shifted_windows(facts: Facts, node: Node) -> str | Sometimes | None:
    if not node.attribute("auto_pad", "").startswith("SAME"):
        return None
    return shifted_windows(axes_of(facts, node, weights=3 if node.op_type == "QLinearConv" else 1))


def _overshoot(facts: Facts, node: Node) -> list[int]:
    """The spatial axes on which the result has room for one more element of the input."""
    extras, wanted = node.attribute("output_padding", []), node.attribute("output_shape", [])
    axes = axes_of(facts, node) if any(extras) or wanted else []
    hit = []
    for at, axis in enumerate(axes):
        extra = extras[at] if at < len(extras) else 0
        if len(wanted) >= len(axes) and axis.size:
            extra = max(extra, wanted[at - len(axes)] - (axis.size - 1) * axis.stride - axis.extent)
        if extra >= axis.stride:
            hit.append(at)
    return hit


_OVERSHOOT = "its output_padding or output_shape adds a whole stride or more to the result"


@fault("ConvTranspose", run=span(28), repair=_PLAIN)
def _overshoot_refused(facts: Facts, node: Node) -> str | None:
    return _OVERSHOOT if _overshoot(facts, node) else None


@fault("ConvTranspose", wrong=span(fixed=28), repair=_PLAIN)
def _overshoot_misread(facts: Facts, node: Node) -> str | None:
    if _overshoot(facts, node) and len(axes_of(facts, node)) == 2:
        return f"{_OVERSHOOT}, and the kernel takes the input to be larger by that"
    return None


@fault("ConvTranspose", run=span(27, 28), repair=_PLAIN)
def _large_output_padding(facts: Facts, node: Node) -> str | None:
    extras = node.attribute("output_padding", [])
    pairs = zip(extras, axes_of(facts, node) if any(extras) else [], strict=False)
    return _OVERSHOOT if any(extra >= max(axis.stride, axis.dilation) for extra, axis in pairs) else None


@fault("ConvTranspose", wrong=EVERY_RELEASE, repair=_PLAIN)
def _same_with_short_kernel(facts: Facts, node: Node) -> str | None:
    if not node.attribute("auto_pad", "").startswith("SAME") or node.attribute("output_shape"):
        return None
    axes = axes_of(facts, node)
    extras = node.attribute("output_padding") or [0] * len(axes)
    if any(axis.extent + extra < axis.stride for extra, axis in zip(extras, axes, strict=False)):
        return (
            "with SAME padding and a kernel shorter than the stride, the result is not stride times the input"
        )
    return None


def _not_an_image(node: Node, *names: str) -> str | None:
    """For a Col2Im. Two spatial axes have their own code, which is right."""
    for name in names:
        plain = 0 if name == "pads" else 1
        given = node.attribute(name, [])
        rank = len(given) // 2 if name == "pads" else len(given)
        if rank != 2 and any(number != plain for number in given):
            return f"with {plural(rank, 'spatial dim')} and {name}, it reads its columns at the wrong places"
    return None


@fault("Col2Im", wrong=span(fixed=28), repair=convolution.columns_by_scatter)
def _columns_with_steps(facts: Facts, node: Node) -> str | None:
    return _not_an_image(node, "pads", "strides")


@fault("Col2Im", wrong=EVERY_RELEASE, repair=convolution.columns_by_scatter)
def _dilated_columns(facts: Facts, node: Node) -> str | None:
    block = integers(facts, node, "", 2) or []
    is_spread = any(
        size > 1 and step > 1 for size, step in zip(block, node.attribute("dilations", []), strict=False)
    )
    return _not_an_image(node, "dilations") if is_spread else None
