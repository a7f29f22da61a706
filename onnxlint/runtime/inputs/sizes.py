"""Sizes for a model's dynamic input dims that stand in the relations that its graph needs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.facts.arithmetic import Formula
from onnxlint.facts.caches import Cache
from onnxlint.facts.demands import Sizes
from onnxlint.facts.expressions import size_at
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.model.graph import Node

AxisSizes = Mapping[tuple[str, int], int]
"""By the name of an input and an axis."""

_ARITHMETIC = re.compile(r"[\w\s()]+([-+*/]+[\w\s()]+)+")

# An axis of the data, and that of the first weight which it must match. None where the last axes line up.
_SIZED_BY_WEIGHTS = {
    **dict.fromkeys(("ConvTranspose", "BatchNormalization", "InstanceNormalization"), (1, 0)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (-1, -1)),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization", "PRelu")),
    "GroupNormalization": (1, 0),
}
# An input with more dynamic axes than these would be huge at the usual sizes.
_MOST_FULL_SIDES = 4
_SIDE_OF_MANY = 8


class Preference(NamedTuple):
    batch: int
    side: int
    """Of an image."""
    length: int
    """Any other size."""
    past: int
    """The length of a cache."""


def by_axis(sizes: Sizes) -> AxisSizes:
    return {axis: size for dim, size in sizes.items() for axis in dim.axes}


def fitting_sizes(facts: Facts, preference: Preference, fixed: Mapping[str, int]) -> dict[InputDim, int]:
    """The preferred sizes, or near ones that fit. `fixed` sets dims by name, and the others follow."""
    dims = input_dims(facts.model.proto.graph)
    if not dims:
        return {}
    preferred = {dim: _preferred_size(facts, dim, preference) for dim in dims}
    required = required_sizes(facts)
    preferred |= required
    given = {dim: fixed[dim.name] for dim in dims if dim.name in fixed}
    formulas = _formulas(facts)
    settled = given | required
    following = [dim for dim in dims if dim not in settled and _follows_others(facts, dim, formulas)]
    free = {dim: size for dim, size in preferred.items() if dim not in following}
    sizes = facts.demands.fitting(free, given)
    for dim in following:
        start = _derived_size(facts, dim, formulas, sizes)
        sizes = facts.demands.fitting({dim: preferred[dim] if start is None else start}, sizes)
    return sizes


def _preferred_size(facts: Facts, dim: InputDim, preference: Preference) -> int:
    for cache in facts.caches:
        if cache.dim == dim:
            # It takes several new tokens beside a cache only for a batch of one, and not on every release.
            needs_prompt = cache.node.op_type == "GroupQueryAttention" and preference.length > 1
            return 0 if needs_prompt else preference.past
    if _is_batch(facts, dim):
        return preference.batch
    size = preference.side if _rank(facts, dim) >= 4 and not facts.caches else preference.length
    declared = facts.types.shape(facts.graph.values[dim.axes[0][0]]) or ()
    return min(size, _SIDE_OF_MANY) if declared.count(None) > _MOST_FULL_SIDES else size


def required_sizes(facts: Facts) -> dict[InputDim, int]:
    """For the dims that a node's weights or attributes leave only one size."""
    found: dict[InputDim, int] = {}
    for node in facts.nodes_of("Squeeze", "Split", *_SIZED_BY_WEIGHTS):
        data = facts.shapes.of(node.input(0)) or ()
        for axis, size in _sizes_needed_by(facts, node):
            dim = facts.shapes.input_symbols.get(str(data[axis])) if -len(data) <= axis < len(data) else None
            if dim and not any(owner.subgraphs for owner in node.scope.owners):
                found.setdefault(dim, size)
    return found


def _sizes_needed_by(facts: Facts, node: Node) -> list[tuple[int, int]]:
    """Axes of its first input, each with its size."""
    if node.op_type == "Squeeze":
        return [(axis, 1) for axis in _numbers(facts, node, "axes")]
    if node.op_type == "Split":
        parts = _numbers(facts, node, "split")
        return [(node.attribute("axis", 0), sum(parts))] if parts else []
    weights = facts.shapes.static(node.input(1))
    if not weights:
        return []
    if axes_alike := _SIZED_BY_WEIGHTS[node.op_type]:
        own, theirs = axes_alike
        return [(own, weights[theirs])]
    return [(axis - len(weights), size) for axis, size in enumerate(weights) if size > 1]


def _numbers(facts: Facts, node: Node, attribute: str) -> list[int]:
    """An attribute that later opsets make the second input."""
    array = facts.shapes.array(node.input(1))
    return list(node.attribute(attribute, []) if array is None else array.ravel().tolist())


def _is_batch(facts: Facts, dim: InputDim) -> bool:
    return "batch" in dim.name.lower() or (dim.axes[0][1] == 0 and _rank(facts, dim) > 1)


def _rank(facts: Facts, dim: InputDim) -> int:
    return len(facts.types.shape(facts.graph.values[dim.axes[0][0]]) or ())


def _formulas(facts: Facts) -> dict[InputDim, tuple[Formula, ...]]:
    """For a dim that a node holds against a sum or product of others, the factors of that."""
    found: dict[InputDim, tuple[Formula, ...]] = {}
    for demand in facts.demands.all:
        if demand.relation not in ("equal", "broadcast"):
            continue
        for own, other in ((demand.left, demand.right), (demand.right, demand.left)):
            dim = _sole_dim(facts, own)
            others = {source for factor in other for source in facts.shapes.sources(factor)}
            if dim and others and dim not in others and not _sole_dim(facts, other):
                found.setdefault(dim, other)
    return found


def _sole_dim(facts: Facts, factors: tuple[Formula, ...]) -> InputDim | None:
    return facts.shapes.input_symbols.get(str(factors[0])) if len(factors) == 1 else None


def _follows_others(facts: Facts, dim: InputDim, formulas: Mapping[InputDim, object]) -> bool:
    return dim in formulas or _is_sum_by_name(facts, dim) or _may_cover_a_cache(facts, dim)


def _is_sum_by_name(facts: Facts, dim: InputDim) -> bool:
    """Exporters name a dim after its formula, such as `past_length + length`."""
    ones = {other.name: 1 for other in facts.shapes.input_symbols.values()}
    return bool(_ARITHMETIC.fullmatch(dim.name)) and size_at(dim.name, ones) is not None


def _may_cover_a_cache(facts: Facts, dim: InputDim) -> bool:
    """A mask covers the cache and the new entries.

    Graphs show that in many ways, and often only in the values of indices. A length that is really free
    can take the same size, so every length that the cache does not itself explain gets it.
    """
    if not facts.caches or _is_batch(facts, dim):
        return False
    return not any(dim == cache.dim or dim in _new_dims(facts, cache) for cache in facts.caches)


def _new_dims(facts: Facts, cache: Cache) -> list[InputDim]:
    if isinstance(cache.new, int):
        return []
    sources = facts.shapes.sources(cache.new or "")
    dims = [source for source in sources if isinstance(source, InputDim)]
    if dims and len(dims) == len(sources):
        return dims
    # Inference lost the size, so take the first length among the inputs, which is that of the tokens.
    others = facts.shapes.input_symbols.values()
    return [dim for dim in others if dim != cache.dim and not _is_batch(facts, dim)][:1]


def _derived_size(
    facts: Facts, dim: InputDim, formulas: Mapping[InputDim, tuple[Formula, ...]], sizes: Sizes
) -> int | None:
    if dim in formulas:
        size = facts.demands.size(formulas[dim], sizes)
    elif _may_cover_a_cache(facts, dim):
        size = total_length(facts, sizes)
    else:
        size = size_at(dim.name, {other.name: known for other, known in sizes.items()})
    return size if size is not None and size >= 0 else None


def past_length(facts: Facts, sizes: Sizes) -> int:
    """Of the first cache; 0 for a model that has none."""
    if not facts.caches:
        return 0
    return facts.demands.size([facts.caches[0].past], sizes) or 0


def total_length(facts: Facts, sizes: Sizes) -> int:
    """Of the first cache, once the new entries are in it."""
    cache = facts.caches[0]
    new = None if cache.new is None else facts.demands.size([cache.new], sizes)
    if new is None:
        new = next((sizes[dim] for dim in _new_dims(facts, cache) if dim in sizes), 1)
    return past_length(facts, sizes) + new
