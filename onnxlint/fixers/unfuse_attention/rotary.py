"""Rotary embeddings: each pair of channels turns by an angle that its token's position gives."""

from typing import NamedTuple

import numpy as np

from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.fixers.unfuse_attention import heads

_SUMMARY = "Gather and arithmetic"


class Turn(NamedTuple):
    """The factors of each rotated channel, and of its partner."""

    own: str
    partner: str
    size: int
    is_interleaved: bool


def turn_by(site: Site, cos: str, sin: str, shape: list[int], *, is_interleaved: bool) -> Turn:
    """`cos` and `sin` have rank 3 and one number for each pair. The factors get `shape`."""
    pairs, signs = np.arange(shape[-1] // 2), np.array([-1, 1])
    if is_interleaved:
        pair_of, sign_of = np.repeat(pairs, 2), np.tile(signs, len(pairs))
    else:
        pair_of, sign_of = np.tile(pairs, 2), np.repeat(signs, len(pairs))
    own, partner = (site.op("Gather", name, site.ints(pair_of.tolist()), axis=2) for name in (cos, sin))
    partner = site.op("Mul", partner, site.constant(sign_of, site.dtype))
    return Turn(site.reshape(own, shape), site.reshape(partner, shape), shape[-1], is_interleaved)


def rotated(site: Site, name: str, size: int, turn: Turn) -> str:
    """For a tensor of rank 4 with heads of this size."""
    require(turn.size <= size, "to rotate no more channels than a head has")
    first = name if turn.size == size else site.slice(name, 3, 0, turn.size)
    if turn.is_interleaved:
        partners = site.op("Gather", first, site.ints([channel ^ 1 for channel in range(turn.size)]), axis=3)
    else:
        half = turn.size // 2
        partners = site.op(
            "Concat", site.slice(name, 3, half, turn.size), site.slice(name, 3, 0, half), axis=3
        )
    result = site.op("Add", site.op("Mul", first, turn.own), site.op("Mul", partners, turn.partner))
    if turn.size == size:
        return result
    return site.op("Concat", result, site.slice(name, 3, turn.size, size), axis=3)


def looked_up(site: Site, first_table: int, positions: str) -> tuple[str, str]:
    require(len(site.shape(first_table)) == 2, "tables with a row for each position")
    cos, sin = site.inputs[first_table : first_table + 2]
    return site.op("Gather", cos, positions), site.op("Gather", sin, positions)


@form(_SUMMARY)
def standard(site: Site) -> str:
    """Precondition: static shapes, and tables as wide as the rotated part needs."""
    heads.require_known(site, 4, ["interleaved", "num_heads", "rotary_embedding_dim"])
    if site.has(3):
        require(site.shape(3) == _tokens(site), "a position for each token")
        return _embedded(site, *looked_up(site, 1, site.inputs[3]), pairs=site.shape(1)[-1])
    require(site.shape(1)[:-1] == _tokens(site), "an angle for each token")
    return _embedded(site, site.inputs[1], site.inputs[2], pairs=site.shape(1)[-1])


@form(_SUMMARY)
def contrib(site: Site) -> str:
    """Precondition: static shapes, and tables as wide as the rotated part needs."""
    heads.require_known(site, 4, ["interleaved", "num_heads", "rotary_embedding_dim", "scale"])
    require(site.get("scale", 1) == 1, "no scale")
    (batch, length), positions = _tokens(site), site.inputs[1]
    if site.shape(1) in ([], [1]):  # that of the first token
        offsets = site.op("Expand", heads.counting(site, 0, length, [1, length]), site.ints([batch, length]))
        positions = site.op("Add", offsets, positions)
    else:
        require(site.shape(1) == [batch, length], "a position for each token")
    return _embedded(site, *looked_up(site, 2, positions), pairs=site.shape(2)[-1])


def _tokens(site: Site) -> list[int]:
    shape = site.shape()
    require(len(shape) in (3, 4), "rank 3 or 4")
    return [shape[0], shape[-2]]


def _embedded(site: Site, cos: str, sin: str, pairs: int) -> str:
    shape, (batch, length) = site.shape(), _tokens(site)
    if len(shape) == 4:
        size, factors, x = shape[3], [batch, 1, length, 2 * pairs], site.x
    else:
        count = site.get("num_heads") or shape[2] // (2 * pairs)
        require(count and shape[2] % count == 0, "a width that the heads share evenly")
        size, factors = shape[2] // count, [batch, length, 1, 2 * pairs]
        x = site.reshape(site.x, [batch, length, count, size])
    require(
        (site.get("rotary_embedding_dim") or size) == 2 * pairs, "tables as wide as the rotated part needs"
    )
    turn = turn_by(site, cos, sin, factors, is_interleaved=bool(site.get("interleaved")))
    result = rotated(site, x, size, turn)
    return result if len(shape) == 4 else site.reshape(result, shape)
