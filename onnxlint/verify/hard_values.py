"""The values at which rewrites go wrong, and which random ones miss."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.ranges import Range
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Feeds
from onnxlint.text import listing, quote

_MOST_VARIED_ALONE = 3
# A few elements cannot hold every hard value at once, so they get several turns.
_FEW_ELEMENTS = 32
_TURNS_IF_FEW = 4
_ORDINARY = 10


class Attempt(NamedTuple):
    """A set of inputs, and what is special about it."""

    description: str
    """To follow 'with'."""
    feeds: Feeds
    may_overflow: bool = False
    """Whether its values are so large that an infinite result of the original need not be kept."""


class Freedom(NamedTuple):
    """The values that a tensor may be given."""

    range: Range
    is_moderate: bool
    """Whether infinite and huge ones are left out."""


def hard_values(feeds: Feeds, varied: Mapping[str, Freedom]) -> Iterator[Attempt]:
    """`feeds` with hard values in all the varied tensors at once, and then in each alone."""
    groups = _groups(list(varied))
    if all(feeds[name].size < _FEW_ELEMENTS for name in varied):
        groups *= _TURNS_IF_FEW
    for turn, names in enumerate(groups):
        # The kinds are made one at a time, as callers take only as many as they can afford.
        kinds = [_kinds(name, feeds[name], varied[name], turn) for name in names]
        while made := _next_of_each(names, kinds):
            what = listing(dict.fromkeys(description for description, _ in made.values()), limit=2)
            arrays = {name: array for name, (_, array) in made.items()}
            where = listing(map(quote, arrays), limit=3)
            yield Attempt(f"{what} in {where}", feeds | arrays, any(map(_is_large, arrays.values())))


def with_numbers(feeds: Feeds, numbers: Mapping[str, Sequence[float]]) -> Attempt | None:
    """The numbers repeat to fill the tensors that `feeds` has. None if it has none of them."""
    arrays = {}
    for name in numbers.keys() & feeds.keys():
        with np.errstate(all="ignore"):
            arrays[name] = np.resize(np.array(numbers[name]), feeds[name].shape).astype(feeds[name].dtype)
    what = listing(f"{list(numbers[name])} in {quote(name)}" for name in sorted(arrays))
    return Attempt(what, feeds | arrays) if arrays else None


def _is_large(array: Array) -> bool:
    return array.dtype.kind == "f" and bool((np.isfinite(array) & (np.abs(array) > _ORDINARY)).any())


def _groups(names: list[str]) -> list[list[str]]:
    alone = [[name] for name in names[:_MOST_VARIED_ALONE]]
    return [names, *alone] if len(names) > 1 else alone


def _next_of_each(names: list[str], kinds: list[Iterator[tuple[str, Array]]]) -> dict[str, tuple[str, Array]]:
    return {name: made for name, own in zip(names, kinds, strict=True) if (made := next(own, None))}


def _kinds(name: str, like: Array, freedom: Freedom, turn: int) -> Iterator[tuple[str, Array]]:
    random = np.random.default_rng([turn, zlib.crc32(name.encode())])
    make = {"f": _floats, "b": _flags}.get(like.dtype.kind, _integers)
    for description, numbers in make(like, freedom, random):
        with np.errstate(all="ignore"):
            yield description, np.broadcast_to(numbers, like.shape).astype(like.dtype)


def _some(shape: tuple[int, ...], random: np.random.Generator, share: float = 0.3) -> Array:
    """True for about this share of the elements, and for one at least."""
    chosen = np.asarray(random.random(shape) < share)
    if chosen.size:
        chosen.flat[random.integers(chosen.size)] = True
    return chosen


def _floats(like: Array, freedom: Freedom, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    for description, numbers in _float_kinds(like, freedom.is_moderate, random):
        yield description, np.clip(numbers, freedom.range.low, freedom.range.high)


def _float_kinds(like: Array, is_moderate: bool, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    noise = np.asarray(random.standard_normal(like.shape))
    is_narrow = is_moderate or like.dtype == np.float16
    # The squares of these are still finite.
    large, masked = (20, -100) if is_narrow else (1e3, -1e9)
    # As widely spread as they are large: kernels that normalize lose a small spread in their own rounding.
    far = large * (1 + np.abs(noise))
    yield "zeros", np.zeros(())
    if not is_moderate:
        yield "some minus infinities", np.where(_some(like.shape, random), -math.inf, noise)
        yield "only minus infinity", np.array(-math.inf)
        yield "some infinities", np.where(_some(like.shape, random), math.inf, noise)
    yield f"some values of {masked:g}", np.where(_some(like.shape, random), masked, noise)
    yield "only negative values", -np.abs(noise)
    yield "one positive value", np.where(_some(like.shape, random, share=0), 1.0, -far)
    yield "large values", noise * large
    yield "ties and halves", random.choice([-2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 6], like.shape)
    yield "tiny values", noise * 1e-3
    yield "only large positive values", far
    yield "only large negative values", -far


def _integers(like: Array, freedom: Freedom, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    lowest, highest = dtypes.INTEGERS[like.dtype.name]
    low, high = int(max(freedom.range.low, lowest)), int(min(freedom.range.high, highest))

    def among(numbers: Sequence[int]) -> Array:
        allowed = np.array([min(max(number, low), high) for number in numbers], like.dtype)
        return np.asarray(random.choice(allowed, like.shape))

    yield "zeros", among([0])
    yield "small values of both signs", among([-7, -3, -2, -1, 1, 2, 3, 7])
    yield "some zeros", among([0, 1, 1])
    if not freedom.is_moderate:
        yield "the ends of the type", among([low, low + 1, high - 1, high, high // 2 + 1, 1, 3])
        yield "the highest value", among([high])
        yield "the lowest value", among([low])


def _flags(like: Array, freedom: Freedom, random: np.random.Generator) -> Iterator[tuple[str, Array]]:
    yield "only false", np.array(freedom.range.low > 0)
    yield "only true", np.array(freedom.range.high > 0)
    if like.size > 1 and freedom.range.low < freedom.range.high:
        yield "one true", _some(like.shape, random, share=0)
        yield "some false", ~_some(like.shape, random)
