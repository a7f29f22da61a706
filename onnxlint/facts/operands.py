"""Operands that an op may get in several spellings, read into one."""

from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.model.graph import Node


class PaddedAxis(NamedTuple):
    axis: int
    size: int | None
    before: int
    after: int

    @property
    def kept(self) -> int | None:
        """The size that negative pads leave."""
        return None if self.size is None else self.size + min(self.before, 0) + min(self.after, 0)


def integers(facts: Facts, node: Node, name: str, position: int) -> list[int] | None:
    """An operand that is an attribute in some opsets and an input in others. None where it is not known."""
    value = node.input(position)
    if value is None or value.is_omitted:
        given = node.attribute(name, [])
        return given if isinstance(given, list) else None
    array = facts.flow.constant(value)
    return None if array is None or array.dtype.kind not in "iu" else list(array.ravel().tolist())


def pads_by_axis(facts: Facts, node: Node) -> list[PaddedAxis] | None:
    """The axes that a Pad changes."""
    shape = facts.shapes.of(node.input(0))
    pads, axes = integers(facts, node, "pads", 1), integers(facts, node, "axes", 3)
    if shape is None or pads is None or axes is None:
        return None
    axes = axes or list(range(len(shape)))
    if len(pads) != 2 * len(axes) or not all(-len(shape) <= axis < len(shape) for axis in axes):
        return None
    sizes = [size if isinstance(size, int) else None for size in shape]
    return [
        PaddedAxis(axis % len(shape), sizes[axis], before, after)
        for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False)
        if before or after
    ]


def scales_of(facts: Facts, node: Node) -> list[float] | None:
    """Of a Resize or Upsample, by axis. Where sizes are given, a dim that may change counts as unchanged."""
    before, after = facts.shapes.of(node.input(0)), facts.shapes.of(node.output())
    given = facts.flow.constant(node.input(2 if node.op_type == "Resize" and node.opset > 10 else 1))
    if "scales" in node.attributes or (given is not None and given.size and "axes" not in node.attributes):
        return list(node.attribute("scales") or ([] if given is None else given.ravel().tolist()))
    if before is None or after is None or len(before) != len(after):
        return None
    return [
        b / a if isinstance(a, int) and isinstance(b, int) and a else 1
        for a, b in zip(before, after, strict=True)
    ]


def signal_axis(facts: Facts, node: Node) -> int | None:
    """Of a DFT, counted from the front."""
    given = integers(facts, node, "", 2) if node.opset >= 20 else [node.attribute("axis", 1)]
    rank = len(facts.shapes.of(node.input(0)) or ())
    return None if given is None or rank < 2 else int((given or [-2])[0] % rank)
