"""Which places of its input a Resize reads, by the standard and in exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction

from onnxlint.facts import Facts
from onnxlint.model.graph import Node

_HALF = Fraction(1, 2)
_TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "tf_crop_and_resize")
_LONGEST = 2**13


@dataclass(frozen=True)
class ResizedAxis:
    axis: int
    old: int
    new: int
    scale: Fraction
    transform: str
    roi: tuple[Fraction, Fraction]

    def place(self, index: int) -> Fraction:
        if self.transform == "asymmetric":
            return index / self.scale
        if self.transform == "half_pixel" or (self.transform == "pytorch_half_pixel" and self.new > 1):
            return (index + _HALF) / self.scale - _HALF
        start, end = self.roi
        if self.new == 1:
            return (
                (start + end) / 2 * (self.old - 1) if self.transform == "tf_crop_and_resize" else Fraction(0)
            )
        return (start + (end - start) * index / (self.new - 1)) * (self.old - 1)

    def nearest(self, index: int, rounding: str) -> int:
        place = self.place(index)
        rounded = {
            "floor": math.floor(place),
            "ceil": math.ceil(place),
            "round_prefer_ceil": math.floor(place + _HALF),
        }.get(rounding, math.ceil(place - _HALF))
        return min(max(rounded, 0), self.old - 1)


def resized_axes(facts: Facts, node: Node) -> list[ResizedAxis]:
    """Those that change or are cropped. Empty unless all of them are known, with static sizes."""
    before, after = facts.shapes.of(node.input(0)), facts.shapes.of(node.output())
    transform = node.attribute("coordinate_transformation_mode", "half_pixel")
    if node.opset < 11 or before is None or after is None or len(before) != len(after):
        return []
    if transform not in _TRANSFORMS or node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        return []
    axes = [axis % len(before) for axis in node.attribute("axes") or range(len(before))]
    scales = _numbers(facts, node, 2) if not has_sizes(facts, node) else [None] * len(axes)
    is_cropped = transform == "tf_crop_and_resize"
    roi = _numbers(facts, node, 1) if is_cropped else [Fraction(0)] * len(axes) + [Fraction(1)] * len(axes)
    if len(scales) != len(axes) or len(roi) != 2 * len(axes):
        return []
    found = []
    for axis, scale, start, end in zip(axes, scales, roi, roi[len(axes) :], strict=False):
        old, new = before[axis], after[axis]
        if (scale == 1 or old == new) and start == 0 and end == 1:
            continue
        if not (isinstance(old, int) and isinstance(new, int) and old > 0 and 0 < new <= _LONGEST):
            return []
        found.append(ResizedAxis(axis, old, new, scale or Fraction(new, old), transform, (start, end)))
    return found


def has_sizes(facts: Facts, node: Node) -> bool:
    sizes = node.input(3)
    return sizes is not None and not sizes.is_omitted and facts.shapes.static(sizes) != (0,)


def _numbers(facts: Facts, node: Node, position: int) -> list[Fraction]:
    array = facts.flow.constant(node.input(position))
    numbers = [] if array is None or array.dtype.kind != "f" else array.ravel().tolist()
    return list(map(Fraction, numbers)) if all(map(math.isfinite, numbers)) else []
