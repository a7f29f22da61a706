"""Which tensors can have no elements at run time."""

import re

from onnxlint.facts import Facts
from onnxlint.facts.expressions import size_at
from onnxlint.facts.origins import SELECTING_OPS, DataDependent, Origin
from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Value

_CACHE_NAME = re.compile("past|cache|mem|hist|prev", re.IGNORECASE)
_ORDINARY_SIZE = 16


def why_empty(facts: Facts, value: Value | None) -> Origin | None:
    """The selecting op, or the length of a cache, that can make one of the value's dims 0."""
    for dim in facts.shapes.of(value) or ():
        sizes, found = {}, None
        for symbol in facts.shapes.symbols_in(dim):
            origins = facts.origins.of_dim(symbol)
            vanishes = bool(origins) and all(_can_be_zero(facts, origin) for origin in origins)
            sizes[symbol] = 0 if vanishes else _ORDINARY_SIZE
            found = found or (origins[0] if vanishes else None)
        if found and size_at(dim, sizes) == 0:
            return found
    return None


def _can_be_zero(facts: Facts, origin: Origin) -> bool:
    if isinstance(origin, DataDependent):
        node = origin.node
        # Old exporters write arange as NonZero of a tensor of ones.
        return (
            node.is_op(*SELECTING_OPS)
            and facts.origins.of_content(node.input(node.op_type == "Compress")) is None
        )
    return isinstance(origin, InputDim) and is_cache_length(facts, origin)


def is_cache_length(facts: Facts, dim: InputDim) -> bool:
    return any(_is_cache(facts, *axis) for axis in dim.axes)


def _is_cache(facts: Facts, name: str, axis: int) -> bool:
    """Whether new entries are appended to the input along this axis."""
    value = facts.graph.values[name]
    rank = len(facts.types.shape(value) or ())
    return bool(_CACHE_NAME.search(name)) and any(
        node.is_op("Concat") and node.attribute("axis", 0) % rank == axis for node, _ in value.uses
    )
