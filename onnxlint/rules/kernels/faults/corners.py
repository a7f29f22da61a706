"""Sizes and combinations at the edge of what an op allows."""

import math

from onnxlint.facts import Facts
from onnxlint.fixers.kernel_forms import corners, layers, resizing
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import fault


def _size(facts: Facts, node: Node, position: int, axis: int, rank: int) -> int | None:
    """Of an operand that has this rank, where it is static."""
    shape = facts.shapes.of(node.input(position)) or ()
    size = shape[axis] if len(shape) == rank else None
    return size if isinstance(size, int) else None


@fault("LayerNormalization", "RMSNormalization", run=span(21, 24), repair=corners.norm_of_one_element)
def _one_element(facts: Facts, node: Node) -> str | None:
    scale = facts.types.shape(node.input(1))
    if scale is None or math.prod(size or 0 for size in scale) != 1:
        return None
    normalized = (facts.shapes.of(node.input(0)) or ())[node.attribute("axis", -1) :]
    return "the kernel does not normalize a single element" if set(normalized) == {1} else None


@fault("Attention", run=span(23, 25), repair=layers.by_definition)
def _mask_by_head(facts: Facts, node: Node) -> str | None:
    mask_heads = _size(facts, node, 3, -3, rank=3) or _size(facts, node, 3, -3, rank=4)
    kv_heads = node.attribute("kv_num_heads") or _size(facts, node, 1, 1, rank=4)
    if mask_heads and kv_heads and mask_heads not in (1, kv_heads):
        return f"it holds the mask's {mask_heads} heads against those of the keys, and not of the queries"
    return None


@fault("RotaryEmbedding", run=span(23))
def _short_cache(facts: Facts, node: Node) -> str | None:
    rows, positions = _size(facts, node, 1, 0, rank=2), _size(facts, node, 3, 1, rank=2)
    if rows and positions and positions > rows:
        return f"it takes no more positions than its caches have rows, {rows}, even where they repeat"
    return None


@fault("Resize", wrong=span(27), repair=resizing.with_axes_from_the_front)
def _ratio_of_negative_axes(facts: Facts, node: Node) -> str | None:
    keeps_ratio = node.attribute("keep_aspect_ratio_policy", "stretch") != "stretch" and node.input(3)
    if keeps_ratio and min(node.attribute("axes") or [0]) < 0:
        return "with a keep_aspect_ratio_policy it leaves negative axes as they are"
    return None


@fault("LSTM", "GRU", crash=EVERY_RELEASE)
def _empty_batch(facts: Facts, node: Node) -> str | None:
    is_empty = not node.attribute("layout") and _size(facts, node, 0, 1, rank=3) == 0
    return "the kernel does not take a batch of 0" if is_empty else None
