"""The Attention of opset 23 and 24."""

from functools import partial

from onnxlint.fixers.forms import Form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.fixers.unfuse_attention import heads
from onnxlint.fixers.unfuse_attention.heads import Heads
from onnxlint.releases import Release

_MASK, _PAST_KEY, _PAST_VALUE, _KEY_COUNTS = 3, 4, 5, 6
_ATTRIBUTES = ("is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap")
_CAPS_BEFORE_MASK_SINCE = 27
_AS_DEFINED_SINCE = 28  # for the causal mask, and for a query that sees no key


def attention(release: Release) -> Form:
    return Form(partial(_attention, minor=release.minor), heads.SUMMARY, condition=heads.unless_float32)


def _attention(site: Site, minor: int) -> list[str]:
    heads.require_known(site, 7, [*_ATTRIBUTES, "softmax_precision"])
    require(site.get("scale") != 0, "a scale other than 0")
    query = heads.operand(site, 0, site.get("q_num_heads", 0))
    key = heads.after_cache(site, _PAST_KEY, heads.operand(site, 1, site.get("kv_num_heads", 0)))
    value = heads.after_cache(site, _PAST_VALUE, heads.operand(site, 2, site.get("kv_num_heads", 0)))
    scores = heads.capped(site, heads.scores(site, query, key, site.get("scale")))
    bias = _bias(site, query, key, minor)
    if bias:
        require(minor >= _CAPS_BEFORE_MASK_SINCE or not site.get("softcap"), "a release that caps rightly")
        scores = site.op("Add", scores, bias)
    weights = site.op("Softmax", scores, axis=3)
    if bias and minor >= _AS_DEFINED_SINCE and (site.has(_MASK) or site.has(_KEY_COUNTS)):
        sees_a_key = site.op("Greater", site.reduce("ReduceMax", bias, [-1]), heads.lowest(site))
        weights = site.op("Where", sees_a_key, weights, site.number(0))
    result = heads.weighted(site, weights, query, value)
    return [result.name if site.rank == 4 else heads.joined(site, result), key.name, value.name]


def _bias(site: Site, query: Heads, key: Heads, minor: int) -> str | None:
    """What is added to the scores. Like the kernel's, it has the lowest number for a masked key."""
    bias = None
    if site.has(_MASK):
        require(site.shape(_MASK)[-1:] == [key.length], "a mask that covers every key")
        bias, dtype = site.inputs[_MASK], site.facts.types.dtype(site.node.input(_MASK))
        require(dtype in ("bool", site.dtype), "a mask of truth values, or of the query's type")
        if dtype == "bool":
            bias = site.op("Where", bias, site.number(0), heads.lowest(site))
    if visible := _visible(site, query, key, minor):
        bias = site.op("Where", visible, bias or site.number(0), heads.lowest(site))
    return bias


def _visible(site: Site, query: Heads, key: Heads, minor: int) -> str | None:
    past = heads.cached_length(site, _PAST_KEY)
    if site.has(_KEY_COUNTS):
        require(not site.has(_PAST_KEY), "either a cache or counts of keys")
        ends = site.reshape(site.inputs[_KEY_COUNTS], [query.batch, 1, 1, 1])
        if site.get("is_causal"):  # the last query is at the last key
            require(minor >= _AS_DEFINED_SINCE, "a release that aligns the causal mask rightly")
            ends = site.op("Add", ends, heads.counting(site, 1 - query.length, query.length, [1, 1, -1, 1]))
        return site.op("Less", heads.counting(site, 0, key.length, [1, 1, 1, -1]), ends)
    if not site.get("is_causal") or past + 1 >= key.length:
        return None
    is_skipped = query.length == 1 and (past > 0 or minor < _AS_DEFINED_SINCE)
    require(not is_skipped, "a kernel that applies the causal mask to a single query")
    return heads.causal(site, past, query.length, key.length)
