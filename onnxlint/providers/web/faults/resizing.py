"""Faults of Resize and GridSample."""

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.operands import scales_of
from onnxlint.facts.sampling import has_sizes
from onnxlint.model.graph import Node
from onnxlint.providers.web.faults.table import JSEP, NATIVE, Sometimes, dims, rank


def _changes_size(facts: Facts, node: Node) -> bool:
    before = facts.shapes.of(node.input(0))
    return before is None or before != facts.shapes.of(node.output())


@JSEP.add("run", "Resize")
@NATIVE.add("run", "Resize")
def antialias(facts: Facts, node: Node) -> str | None:
    return "its kernel has no antialias" if node.attribute("antialias") else None


@JSEP.add("shader", "Resize")
def symmetric_pixels(facts: Facts, node: Node) -> str | None:
    is_symmetric = node.attribute("coordinate_transformation_mode") == "half_pixel_symmetric"
    if is_symmetric and _changes_size(facts, node):
        return "the shader for half_pixel_symmetric does not compile"
    return None


@JSEP.add("run", "Resize")
def resize_axes(facts: Facts, node: Node) -> str | None:
    axes = node.attribute("axes")
    if not axes:
        return None
    if min(axes) < 0:
        return "its kernel takes no negative axis"
    if not has_sizes(facts, node) and len(axes) < rank(facts, node):
        return "with scales, its kernel needs one for every dim"
    return None


@JSEP.add("wrong", "Resize")
def size_rounded_up(facts: Facts, node: Node) -> str | Sometimes | None:
    if has_sizes(facts, node) or "axes" in node.attributes:
        return None
    because = "its kernel rounds the size of the result to the nearest, and the standard rounds it down"
    scales = facts.flow.constant(node.input(2 if node.opset > 10 else 1))
    found = None
    for size, scale in zip(dims(facts, node), [] if scales is None else scales.ravel(), strict=False):
        if size is None and scale != int(scale):
            found = Sometimes(because, "at some input sizes")
        elif size and int(size * float(scale) + 0.5) != int(np.float32(size) * scale):
            return because
    return found


@JSEP.add("wrong", "Resize")
@NATIVE.add("wrong", "Resize")
def channels_last(facts: Facts, node: Node) -> str | Sometimes | None:
    scales = scales_of(facts, node) or []
    if node.attribute("mode", "nearest") != "nearest" and len(scales) == 4 and scales[1] != 1:
        because = "of four dims, its kernel interpolates only the last two"
        return Sometimes(because, "at most input sizes") if dims(facts, node)[1:2] == [None] else because
    return None


@NATIVE.add("run", "Resize")
def resize_rank(facts: Facts, node: Node) -> str | None:
    if rank(facts, node) not in (0, 2, 3, 4, 5) and _changes_size(facts, node):
        return "its kernel takes 2 to 5 dims"
    return None


@JSEP.add("run", "GridSample")
@NATIVE.add("run", "GridSample")
def grid_rank(facts: Facts, node: Node) -> str | None:
    return "its kernel samples only images of 4 dims" if rank(facts, node) not in (0, 4) else None
