"""The steps that all kinds of attention share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.model.graph import Node

SUMMARY = "MatMul and Softmax"
NO_OVERFLOW = "no score overflows"
_FIRST_OPSET = 11  # Range


class Heads(NamedTuple):
    """A tensor of rank 4, with its sizes in order."""

    name: str
    batch: int
    heads: int
    length: int
    size: int

    @property
    def shape(self) -> list[int]:
        return [self.batch, self.heads, self.length, self.size]


def unless_float32(facts: Facts, node: Node) -> str | None:
    """The kernels keep the scores of float16 operands in float32."""
    return None if facts.types.dtype(node.input(0)) == "float" else NO_OVERFLOW


def require_known(site: Site, inputs: int, attributes: Sequence[str]) -> None:
    """These ops gain operands with most releases, and a form must not pass over one."""
    require(site.dtype in ("float", "float16") and site.opset >= _FIRST_OPSET, "floats, and opset 11")
    require(not any(map(site.has, range(inputs, len(site.inputs)))), f"at most {inputs} inputs")
    for name in site.node.attributes.keys() - set(attributes):
        require(site.get(name) in (0, "NONE"), f"no attribute {name}")


def operand(site: Site, position: int, heads: int = 0) -> Heads:
    """From an input of rank 4, or of rank 3 with all heads in its last axis."""
    require(site.facts.types.dtype(site.node.input(position)) == site.dtype, "operands of one type")
    shape = site.shape(position)
    if len(shape) == 4:
        return Heads(site.inputs[position], *shape)
    return split(site, site.inputs[position], shape, heads)


def split(site: Site, name: str, shape: Sequence[int], heads: int) -> Heads:
    require(len(shape) == 3 and heads > 0 and shape[2] % heads == 0, "a width that the heads share evenly")
    batch, length, size = shape[0], shape[1], shape[2] // heads
    by_token = site.reshape(name, [batch, length, heads, size])
    return Heads(site.op("Transpose", by_token, perm=[0, 2, 1, 3]), batch, heads, length, size)


def joined(site: Site, x: Heads) -> str:
    """Back at rank 3."""
    by_token = site.op("Transpose", x.name, perm=[0, 2, 1, 3])
    return site.reshape(by_token, [x.batch, x.length, x.heads * x.size])


def cached_length(site: Site, position: int) -> int:
    if not site.has(position):
        return 0
    dims = site.dims(position)
    require(len(dims) >= 4 and None not in dims, "a cache of a static shape")
    return dims[-2] or 0


def after_cache(site: Site, position: int, new: Heads) -> Heads:
    length = cached_length(site, position)
    if not length:
        return new
    require(operand(site, position).shape == new._replace(length=length).shape, "a cache that fits")
    whole = site.op("Concat", site.inputs[position], new.name, axis=2)
    return new._replace(name=whole, length=length + new.length)


def counting(site: Site, start: int, count: int, shape: Sequence[int]) -> str:
    """ONNX Runtime folds it, so the file does not grow with the count."""
    return site.reshape(site.op("Range", site.ints(start), site.ints(start + count), site.ints(1)), shape)


def causal(site: Site, past: int, queries: int, keys: int) -> str:
    """Whether a query may see a key."""
    ends = counting(site, past + 1, queries, [1, 1, queries, 1])
    return site.op("Less", counting(site, 0, keys, [1, 1, 1, keys]), ends)


def lowest(site: Site) -> str:
    return site.number(-dtypes.largest_float(site.dtype))


def scores(site: Site, query: Heads, key: Heads, scale: float | None) -> str:
    """Of the shape [batch, query heads, queries, keys]."""
    require(query.batch == key.batch and query.size == key.size, "a query and a key that fit")
    turned = site.op("Transpose", key.name, perm=[0, 1, 3, 2])
    rows = _by_key_head(site, query, key)
    product = site.scaled_product(rows, turned, scale or 1 / math.sqrt(query.size))
    return _by_query_head(site, product, query._replace(size=key.length), key).name


def capped(site: Site, name: str) -> str:
    cap = site.get("softcap", 0)
    return site.scaled(site.op("Tanh", site.scaled(name, 1 / cap)), cap) if cap > 0 else name


def weighted(site: Site, weights: str, query: Heads, value: Heads) -> Heads:
    rows = _by_key_head(site, query._replace(name=weights, size=value.length), value)
    return _by_query_head(site, site.op("MatMul", rows, value.name), query._replace(size=value.size), value)


def _by_key_head(site: Site, x: Heads, key: Heads) -> str:
    """The rows of all query heads that share a key head, as one matrix."""
    require(x.heads % key.heads == 0, "as many query heads for each key head")
    if x.heads == key.heads:
        return x.name
    return site.reshape(x.name, [x.batch, key.heads, x.heads // key.heads * x.length, x.size])


def _by_query_head(site: Site, name: str, like: Heads, key: Heads) -> Heads:
    return like._replace(name=name if like.heads == key.heads else site.reshape(name, like.shape))
