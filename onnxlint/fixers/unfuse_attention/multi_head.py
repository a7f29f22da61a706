"""ONNX Runtime's MultiHeadAttention, and its Attention, which also projects the input."""

from itertools import accumulate, pairwise

from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.fixers.unfuse_attention import heads
from onnxlint.fixers.unfuse_attention.heads import Heads

_BIAS = 5
_ATTRIBUTES = ("num_heads", "scale", "unidirectional", "mask_filter_value")
_USUAL_FILTER = -10000


@form(heads.SUMMARY, condition=heads.unless_float32)
def attention(site: Site) -> list[str]:
    """Precondition: a query, a key and a value apart, and a cache that is no shared buffer."""
    heads.require_known(site, 8, _ATTRIBUTES)
    require(site.rank == 3 and site.has(1) and site.has(2), "a query of rank 3, a key and a value")
    widths = [site.shape()[2], site.shape()[2], site.shape(2)[-1]]
    query, key, value = (_with_bias(site, position, widths) for position in range(3))
    if len(site.dims(1)) == 4:  # those of an encoder, which the kernel takes as they are
        require(not site.has(6), "no cache beside keys of rank 4")
        return [_attended(site, query, key, value, mask=4, past=0)]
    past = heads.cached_length(site, 6)
    key, value = heads.after_cache(site, 6, key), heads.after_cache(site, 7, value)
    return [_attended(site, query, key, value, mask=4, past=past), key.name, value.name]


def _with_bias(site: Site, position: int, widths: list[int]) -> Heads:
    if not site.has(3) or len(site.dims(position)) == 4:
        return heads.operand(site, position, site.get("num_heads", 0))
    start = sum(widths[:position])
    own = site.slice(site.inputs[3], 0, start, start + widths[position])
    return heads.split(
        site, site.op("Add", site.inputs[position], own), site.shape(position), site.get("num_heads")
    )


@form(heads.SUMMARY, condition=heads.unless_float32)
def with_projection(site: Site) -> list[str]:
    """Precondition: no rotary embedding, and a cache that is no shared buffer."""
    heads.require_known(site, 6, [*_ATTRIBUTES, "qkv_hidden_sizes"])
    require(site.rank == 3, "an input of rank 3")
    widths = site.get("qkv_hidden_sizes") or [site.shape(1)[-1] // 3] * 3
    projected = site.op("MatMul", *site.inputs[:2])
    if site.has(2):
        projected = site.op("Add", projected, site.inputs[2])
    parts = []
    for start, end in pairwise([0, *accumulate(widths)]):
        shape = [*site.shape()[:2], end - start]
        parts.append(heads.split(site, site.slice(projected, 2, start, end), shape, site.get("num_heads", 0)))
    query, key, value = parts
    past = heads.cached_length(site, 4)
    if past:
        key, value = _after_stacked(site, 0, key, past), _after_stacked(site, 1, value, past)
    result = _attended(site, query, key, value, mask=3, past=past)
    if site.node.output(1) is None:
        return [result]
    return [result, site.op("Concat", *(site.unsqueeze(x.name, [0]) for x in (key, value)), axis=0)]


def _after_stacked(site: Site, index: int, new: Heads, past: int) -> Heads:
    """The cache holds the keys, and then the values."""
    cached = site.reshape(site.slice(site.inputs[4], 0, index, index + 1), new._replace(length=past).shape)
    return new._replace(name=site.op("Concat", cached, new.name, axis=2), length=past + new.length)


def _attended(site: Site, query: Heads, key: Heads, value: Heads, mask: int, past: int) -> str:
    bias = None
    if site.has(mask):
        masked = site.number(site.get("mask_filter_value", _USUAL_FILTER))
        bias = site.op("Where", _is_kept(site, mask, query, key), site.number(0), masked)
    if site.get("unidirectional") and query.length > 1:
        require(past + query.length == key.length, "a new key for each query")
        visible = heads.causal(site, past, query.length, key.length)
        bias = site.op("Where", visible, bias or site.number(0), heads.lowest(site))
    if site.has(_BIAS):
        bias = site.op("Add", site.inputs[_BIAS], bias) if bias else site.inputs[_BIAS]
    scores = heads.scores(site, query, key, site.get("scale"))
    weights = site.op("Softmax", site.op("Add", scores, bias) if bias else scores, axis=3)
    return heads.joined(site, heads.weighted(site, weights, query, value))


def _is_kept(site: Site, position: int, query: Heads, key: Heads) -> str:
    shape, mask = site.shape(position), site.inputs[position]
    if shape in ([query.batch, key.length], [query.batch, query.length, key.length]):
        return site.op(
            "Greater", site.reshape(mask, [query.batch, 1, -1, key.length]), site.constant(0, "int32")
        )
    require(shape in ([query.batch], [2 * query.batch]), "a mask of flags, of ends, or of ends and starts")
    keys = heads.counting(site, 0, key.length, [1, 1, 1, -1])
    limits = site.cast(site.reshape(mask, [-1, 1, 1, 1]), "int64")
    if shape == [query.batch]:
        return site.op("Less", keys, limits)
    ends, starts = site.slice(limits, 0, 0, query.batch), site.slice(limits, 0, query.batch, 2 * query.batch)
    return site.op("And", site.op("Less", keys, ends), site.op("Not", site.op("Less", keys, starts)))
