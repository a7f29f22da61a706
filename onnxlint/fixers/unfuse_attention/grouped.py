"""GroupQueryAttention. Its cache is a buffer, filled from the start as far as `seqlens_k` says."""

import math
from functools import partial

from onnxlint.facts import Facts
from onnxlint.fixers.forms import Form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.site import Site
from onnxlint.fixers.unfuse_attention import heads, rotary
from onnxlint.fixers.unfuse_attention.heads import Heads
from onnxlint.model.graph import Node
from onnxlint.releases import Release

_PAST_KEY, _PAST_VALUE, _LAST_POSITIONS, _TOTAL, _COS, _POSITIONS, _BIAS, _SINKS = 3, 4, 5, 6, 7, 9, 10, 11
_ATTRIBUTES = (
    *("num_heads", "kv_num_heads", "scale", "softcap", "smooth_softmax", "local_window_size", "causal"),
    *("do_rotary", "rotary_interleaved", "qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"),
)
_WINDOW_COUNTS_ITS_TOKEN_SINCE = 24


def attention(release: Release) -> Form:
    return Form(partial(_attention, minor=release.minor), heads.SUMMARY, condition=_unless_all_keys_are_seen)


def _unless_all_keys_are_seen(facts: Facts, node: Node) -> str | None:
    """The kernel passes over a key that a query does not see. Minus infinity does not undo an infinity."""
    is_one_token = (facts.shapes.of(node.input(0)) or ())[1:2] == (1,)
    has_window = 0 <= node.attribute("local_window_size", -1) < _total(facts, node)
    return heads.unless_float32(facts, node) if is_one_token and not has_window else heads.NO_OVERFLOW


def _total(facts: Facts, node: Node) -> int:
    total = facts.flow.scalar(node.input(_TOTAL))
    if total is None:
        raise NotApplicable("a total length that follows from the sizes")
    return int(total)


def _attention(site: Site, minor: int) -> list[str]:
    heads.require_known(site, 12, _ATTRIBUTES)
    require(site.get("causal", 1), "causal attention")
    query, key, value = _operands(site)
    total, past = _total(site.facts, site.node), heads.cached_length(site, _PAST_KEY)
    is_prompt = total == query.length
    require(
        key.length == query.length and (is_prompt or past), "a key for each query, and a prompt or a cache"
    )
    last = site.cast(site.reshape(site.inputs[_LAST_POSITIONS], [query.batch, 1, 1, 1]), "int64")
    # For each entry of the batch, how much of the cache is in use.
    used = site.op("Add", last, site.ints(1 - query.length))
    if is_prompt:
        used = site.op("Expand", site.ints(0), site.ints([query.batch, 1, 1, 1]))
    positions = site.op("Add", used, heads.counting(site, 0, query.length, [1, 1, -1, 1]))
    if site.get("do_rotary"):
        query, key = _rotated(site, query, key, positions, is_prompt=is_prompt)
    length = max(past, total)
    if is_prompt:
        key, value = _padded(site, key, length), _padded(site, value, length)
    else:
        key, value = (
            _stored(site, _PAST_KEY, key, used, length),
            _stored(site, _PAST_VALUE, value, used, length),
        )
    scores = heads.capped(site, heads.scores(site, query, key, site.get("scale")))
    scores = site.op("Add", scores, _bias(site, positions, last, length, minor))
    result = heads.weighted(site, _softmax(site, scores, query, length), query, value)
    return [heads.joined(site, result), key.name, value.name]


def _operands(site: Site) -> list[Heads]:
    counts = [site.get("num_heads", 0), site.get("kv_num_heads", 0), site.get("kv_num_heads", 0)]
    require(site.rank == 3 and min(counts) > 0, "a query of rank 3, and numbers of heads")
    if site.has(1):
        return [heads.operand(site, position, count) for position, count in enumerate(counts)]
    packed = heads.operand(site, 0, sum(counts))
    parts, start = [], 0
    for count in counts:
        parts.append(packed._replace(name=site.slice(packed.name, 1, start, start + count), heads=count))
        start += count
    return parts


def _rotated(site: Site, query: Heads, key: Heads, positions: str, *, is_prompt: bool) -> list[Heads]:
    tokens = [query.batch, query.length]
    if site.has(_POSITIONS):
        # In a prompt the kernel reads only the first of them.
        require(
            not is_prompt and site.shape(_POSITIONS) == tokens, "a position for each token after the prompt"
        )
        positions = site.inputs[_POSITIONS]
    cos, sin = rotary.looked_up(site, _COS, site.reshape(positions, tokens))
    factors = [query.batch, 1, query.length, 2 * site.shape(_COS)[1]]
    turn = rotary.turn_by(site, cos, sin, factors, is_interleaved=bool(site.get("rotary_interleaved")))
    return [x._replace(name=rotary.rotated(site, x.name, x.size, turn)) for x in (query, key)]


def _padded(site: Site, x: Heads, length: int) -> Heads:
    if length == x.length:
        return x
    zeros = site.op("Expand", site.number(0), site.ints(x._replace(length=length - x.length).shape))
    return x._replace(name=site.op("Concat", x.name, zeros, axis=2), length=length)


def _stored(site: Site, position: int, new: Heads, used: str, length: int) -> Heads:
    """The part of the cache that is in use, then the new rows, then zeros."""
    both = heads.after_cache(site, position, new)
    rows = _padded(site, both, both.length + 1)
    places = heads.counting(site, 0, length, [1, 1, -1])
    used = site.reshape(used, [new.batch, 1, 1])
    past_the_used = site.op("Add", site.op("Sub", places, used), site.ints(both.length - new.length))
    new_or_zero = site.op(
        "Where", site.op("Less", past_the_used, site.ints(both.length)), past_the_used, site.ints(both.length)
    )
    sources = site.op("Where", site.op("Less", places, used), places, new_or_zero)
    if new.batch == 1:
        result = site.op("Gather", rows.name, site.reshape(sources, [length]), axis=2)
    else:  # each entry has rows of its own
        numbers = heads.counting(site, 0, new.batch * new.heads, [new.batch, new.heads, 1])
        starts = site.op("Mul", numbers, site.ints(rows.length))
        result = site.op("Gather", site.reshape(rows.name, [-1, new.size]), site.op("Add", starts, sources))
    return new._replace(name=result, length=length)


def _bias(site: Site, positions: str, last: str, length: int, minor: int) -> str:
    keys, hidden = heads.counting(site, 0, length, [1, 1, 1, -1]), site.number(-math.inf)
    # The padding after a short prompt sees what its last token does.
    newest = site.op("Where", site.op("Less", positions, last), positions, last)
    bias = site.number(0)
    if site.has(_BIAS):
        require(site.shape(_BIAS)[-1] == length, "a bias for every row of the cache")
        bias = site.inputs[_BIAS]
    bias = site.op("Where", site.op("Greater", keys, newest), hidden, bias)
    window = site.get("local_window_size", -1)
    if 0 <= window < length:
        earlier = window - 1 if minor >= _WINDOW_COUNTS_ITS_TOKEN_SINCE else window
        require(window > 0, "a window that holds a key")
        oldest = site.op("Sub", newest, site.ints(earlier))
        bias = site.op("Where", site.op("Less", keys, oldest), hidden, bias)
    return bias


def _softmax(site: Site, scores: str, query: Heads, length: int) -> str:
    """A sink is one more score, whose weight goes nowhere."""
    if not site.has(_SINKS) and site.get("smooth_softmax") != 1:
        return site.op("Softmax", scores, axis=3)
    sinks = site.reshape(site.inputs[_SINKS], [1, -1, 1, 1]) if site.has(_SINKS) else site.number(0)
    column = site.op("Expand", sinks, site.ints(query._replace(size=1).shape))
    return site.slice(site.op("Softmax", site.op("Concat", scores, column, axis=3), axis=3), 3, 0, length)
