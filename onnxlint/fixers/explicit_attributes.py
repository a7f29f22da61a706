"""The fixer explicit-attributes."""

import math
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.proven import proven_shape
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Write out an attribute that ONNX lets a node leave implicit, for a runtime that does not.

Missing `pads` and `auto_pad` become explicit pads, a convolution gets its `kernel_shape`, and the `start`
and `end` of a Shape are brought inside the rank. The node computes what it did before.

Precondition: the ranks, and the sizes that SAME padding depends on, follow from the model's inputs. SAME
stays where ONNX Runtime and the standard read it differently: on a dilated pool, or with strides that skip
the edge.
"""
FIXER = BuiltInFixer("explicit-attributes", _EXPLANATION)


def kernel_of(facts: Facts, node: Node) -> list[int] | None:
    kernel = node.attribute("kernel_shape") or (proven_shape(facts, node.input(1)) or ())[2:]
    shape = proven_shape(facts, node.input(0))
    if not isinstance(kernel, list | tuple) or (shape is not None and len(shape) != len(kernel) + 2):
        return None
    return [size or 0 for size in kernel] if kernel and None not in kernel else None


def pads_of(facts: Facts, node: Node) -> list[int] | None:
    """The pads of a convolution or pool; None where they depend on a dynamic size, or are in doubt."""
    kernel, mode = kernel_of(facts, node), node.attribute("auto_pad", "NOTSET")
    if kernel is None:
        return None
    if not mode.startswith("SAME"):
        return [0] * 2 * len(kernel) if mode == "VALID" else node.attribute("pads") or [0] * 2 * len(kernel)
    sizes = (proven_shape(facts, node.input(0)) or (None,) * (len(kernel) + 2))[2:]
    ones, totals = [1] * len(kernel), []
    strides, dilations = node.attribute("strides", ones), node.attribute("dilations", ones)
    for size, length, stride, dilation in zip(sizes, kernel, strides, dilations, strict=False):
        if node.op_type == "ConvTranspose" or stride < 1 or (size is None and stride != 1):
            return None
        uncovered = (size or 1) - (math.ceil((size or 1) / stride) - 1) * stride
        total = (length - 1) * dilation + 1 - uncovered
        # ONNX Runtime pads a pool as if it had no dilation, and takes negative padding off the start.
        is_cropped = total <= (-2 if mode == "SAME_UPPER" else -3)
        if is_cropped or (node.op_type.endswith("Pool") and dilation != 1 and length != 1):
            return None
        totals.append(max(total, 0))
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if mode == "SAME_UPPER" else larger + smaller


def write_pads(facts: Facts, node: Node) -> Repair | None:
    pads = pads_of(facts, node)
    if pads is None:
        return None

    def apply(editor: Editor) -> None:
        if node.attribute("auto_pad", "NOTSET").startswith("SAME"):
            editor.set_attribute(node, "ceil_mode", None)  # these pads already round up
        editor.set_attribute(node, "auto_pad", None)
        editor.set_attribute(node, "pads", pads)

    return Repair(FIXER, f"write out the pads of {node}", apply, [node])


def write_kernel_shape(facts: Facts, node: Node) -> Repair | None:
    kernel = kernel_of(facts, node)
    if kernel is None:
        return None

    def apply(editor: Editor) -> None:
        editor.set_attribute(node, "kernel_shape", kernel)

    return Repair(FIXER, f"write out the kernel_shape of {node}", apply, [node])


def clamp_shape_range(facts: Facts, node: Node) -> Repair | None:
    shape = facts.shapes.of(node.input(0))
    kept = range(len(shape or ()))[node.attribute("start", 0) : node.attribute("end")]
    if shape is None or not kept:
        return None

    def apply(editor: Editor) -> None:
        editor.set_attribute(node, "start", kept.start or None)
        editor.set_attribute(node, "end", kept.stop if kept.stop < len(shape) else None)

    return Repair(FIXER, f"bring the start and end of {node} inside the rank", apply, [node])


def cropped_by_output_shape(facts: Facts, node: Node) -> list[int] | None:
    """For a ConvTranspose, by how much its `output_shape` is smaller than the full result on each axis."""
    kernel, sizes, wanted = (
        kernel_of(facts, node),
        facts.shapes.static(node.input(0)),
        node.attribute("output_shape"),
    )
    if not (kernel and sizes and wanted):
        return None
    strides, dilations = (node.attribute(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    axes = zip(
        sizes[2:],
        kernel,
        strides,
        dilations,
        node.attribute("output_padding", [0] * len(kernel)),
        wanted[-len(kernel) :],
        strict=False,
    )
    return [
        (size - 1) * stride + extra + (length - 1) * dilation + 1 - made
        for size, length, stride, dilation, extra, made in axes
    ]


def pads_for_output_shape(facts: Facts, node: Node) -> Repair | None:
    totals = cropped_by_output_shape(facts, node)
    if totals is None or min(totals) < 0:
        return None
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]

    def apply(editor: Editor) -> None:
        editor.set_attribute(
            node, "pads", smaller + larger if node.attribute("auto_pad") == "SAME_UPPER" else larger + smaller
        )
        editor.set_attribute(node, "auto_pad", None)
        editor.set_attribute(node, "output_shape", None)

    return Repair(FIXER, f"give {node} pads in place of its output_shape", apply, [node])


class WindowCount(NamedTuple):
    rounded_down: int
    rounded_up: int
    kept: int
    """Rounded up, but without a window that starts in the padding."""


def window_counts(facts: Facts, node: Node) -> list[WindowCount]:
    """For each spatial dim of a pool with `ceil_mode=1` and a static input."""
    kernel, pads, sizes = kernel_of(facts, node), pads_of(facts, node), facts.shapes.static(node.input(0))
    if not (kernel and pads and sizes and node.attribute("ceil_mode")):
        return []
    strides, dilations = (node.attribute(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    counts = []
    for size, length, stride, dilation, before, after in zip(
        sizes[2:], kernel, strides, dilations, pads, pads[len(kernel) :], strict=False
    ):
        steps = (size + before + after - (length - 1) * dilation - 1) / max(stride, 1)
        most = math.ceil(steps) + 1
        starts_in_padding = (most - 1) * stride >= size + before
        counts.append(WindowCount(math.floor(steps) + 1, most, most - 1 if starts_in_padding else most))
    return counts
