"""Inputs that hold what earlier runs saw, such as a decoder's keys and values."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from onnxlint.model.dims import InputDim

if TYPE_CHECKING:
    from onnxlint.facts import Facts
    from onnxlint.facts.known import Dim
    from onnxlint.model.graph import Node, Value

# For the ops that append to a cache themselves: the position of the cache, and the axis that grows.
_ATTENTION_CACHES = {
    ("", "Attention"): (4, 2),
    ("com.microsoft", "Attention"): (4, 3),
    ("com.microsoft", "QAttention"): (8, 3),
    ("com.microsoft", "MultiHeadAttention"): (6, 2),
    ("com.microsoft", "GroupQueryAttention"): (3, 2),
}


class Cache(NamedTuple):
    """A node appends `new` entries to those of an input."""

    node: Node
    past: Dim
    new: Dim | None
    dim: InputDim | None
    """The input dim that `past` is; None where the cache has a static size."""


def caches(facts: Facts) -> list[Cache]:
    """One for each length of a cache."""
    found: dict[str, Cache] = {}
    for node in facts.nodes_of("Concat", *{op_type for _, op_type in _ATTENTION_CACHES}):
        cache = _joined(facts, node) if node.is_op("Concat") else _attended(facts, node)
        if cache:
            found.setdefault(str(cache.past), cache)
    return list(found.values())


def may_have_cache(facts: Facts) -> bool:
    """It needs no shapes, which are slow to infer."""
    joins = (node for node in facts.nodes_of("Concat") if _is_fed(facts, node.input(0)))
    return any(joins) or bool(facts.nodes_of(*{op_type for _, op_type in _ATTENTION_CACHES}))


def _joined(facts: Facts, node: Node) -> Cache | None:
    if len(node.inputs) != 2 or not _is_fed(facts, node.input(0)):
        return None
    axis = node.attribute("axis", 0)
    past, new = _size(facts, node.input(0), axis), _size(facts, node.input(1), axis)
    dim = facts.shapes.input_symbols.get(str(past))
    # Two inputs of the same length, side by side, are no cache.
    return Cache(node, past, new, dim) if dim and past is not None and str(new) != str(past) else None


def _attended(facts: Facts, node: Node) -> Cache | None:
    if (node.domain, node.op_type) not in _ATTENTION_CACHES:
        return None
    position, axis = _ATTENTION_CACHES[node.domain, node.op_type]
    past = _size(facts, node.input(position), axis)
    if past is None:
        return None
    return Cache(node, past, _size(facts, node.input(0), -2), facts.shapes.input_symbols.get(str(past)))


def _is_fed(facts: Facts, value: Value | None) -> bool:
    """Whether it is an input of the model, or a part of one that holds several caches."""
    value = facts.flow.source(value)
    while value and value.producer and value.producer.is_op("Cast", "Gather", "Squeeze", "Split", "Slice"):
        value = facts.flow.source(value.producer.input(0))
    return value is not None and value.is_input and value.scope is facts.graph


def _size(facts: Facts, value: Value | None, axis: int) -> Dim | None:
    shape = facts.shapes.of(value) or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else None
