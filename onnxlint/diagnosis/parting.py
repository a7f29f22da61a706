"""Where two models part: the error at each pair of tensors, and the first pair that spoils the outputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from onnxlint.diagnosis.matching import matched_tensors
from onnxlint.facts import Facts
from onnxlint.model.graph import Value
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.session import Feeds, Outputs
from onnxlint.verify.cuts import arrays_in, run_cut
from onnxlint.verify.drift import drift_in, drift_of, first_jump
from onnxlint.verify.metrics import relative_error
from onnxlint.verify.running import Runner

_BYTES_AT_ONCE = 2**29
_UNRELATED = 0.3


class NotShown(Exception):
    """A model does not run with its tensors exposed."""


@dataclass(frozen=True)
class Side:
    facts: Facts
    model: Model
    """What is run in its place. The tensors have the same names."""
    runner: Runner
    feeds: Feeds

    def values(self, tensors: Sequence[Value]) -> Outputs:
        """With the outputs."""
        result = self.runner.run(exposing(self.model, [value.name for value in tensors]), [self.feeds])
        if not result.ok:
            raise NotShown(str(result))
        return result.outputs[0]


@dataclass(frozen=True)
class Pair:
    first: Value
    second: Value
    error: float
    """The norm of their difference, to that of the first."""
    added: float | None
    """The same when the second model computes it from the first one's values."""
    drift: float
    dtype: np.dtype
    """Of the first, as it is run."""


def measured_pairs(first: Side, second: Side) -> list[Pair]:
    """In the first model's order."""
    matched = matched_tensors(first.facts, second.facts)
    of_second = {theirs: ours for ours, theirs in matched.items()}
    sources = _nearest_sources(second.facts, of_second)
    pairs: list[Pair] = []
    for chunk in _chunks(first.facts, list(matched)):
        first.runner.runtimes.progress(f"comparing tensor {len(pairs) + 1:,} of {len(matched):,}")
        around = dict.fromkeys([*chunk, *(of_second[v] for ours in chunk for v in sources[matched[ours]])])
        wanted = arrays_in(first.values(list(around)), [ours.name for ours in around])
        names = [matched[ours].name for ours in around]
        got = arrays_in(second.values([matched[ours] for ours in around]), names)
        given = {}
        for ours in around:
            one, other = wanted.get(ours.name), got.get(matched[ours].name)
            if one is not None and other is not None and one.shape == other.shape:
                with np.errstate(over="ignore"):
                    given[matched[ours].name] = one.astype(other.dtype)
        [alone] = run_cut(second.runner, second.model, [second.feeds], [given]) or [{}]
        for ours in chunk:
            name = matched[ours].name
            if name in given:
                one = wanted[ours.name]
                added = relative_error(alone[name], one) if name in alone else None
                drift = drift_in(name, got[name].astype(one.dtype), one).error
                pairs.append(
                    Pair(ours, matched[ours], relative_error(got[name], one), added, drift, one.dtype)
                )
    return pairs


def _chunks(facts: Facts, values: Sequence[Value]) -> Iterator[list[Value]]:
    chunk: list[Value] = []
    size = 0
    for value in values:
        if chunk and size + facts.cost.bytes(value) > _BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
        chunk.append(value)
        size += facts.cost.bytes(value)
    if chunk:
        yield chunk


def _nearest_sources(facts: Facts, marked: Mapping[Value, object]) -> dict[Value, set[Value]]:
    """For each computed tensor, the marked ones that it is made from with no other marked one between."""
    sources: dict[Value, set[Value]] = {}
    for node in facts.graph.nodes:
        found: set[Value] = set()
        for value in node.reads():
            found |= {value} if value in marked else sources.get(value, set())
        sources |= {value: found for value in node.outputs if value}
    return sources


def without_false_pairs(first: Facts, pairs: Sequence[Pair], tolerance: float) -> list[Pair]:
    """A tensor may keep its name and change its meaning, as when a scale is folded into the layer before.

    Then it differs, and those that are made from it agree again.
    """
    by_value = {pair.first: pair for pair in pairs}
    sources = _nearest_sources(first, by_value)
    next_ones: dict[Value, list[Pair]] = {pair.first: [] for pair in pairs}
    kept = []
    for pair in reversed(pairs):
        later = next_ones[pair.first]
        has_recovered = pair.drift > 10 * tolerance and all(each.drift <= tolerance for each in later)
        is_unrelated = _UNRELATED < pair.error < math.inf and all(
            each.error < pair.error / 5 for each in later
        )
        is_false = bool(later) and not pair.first.is_output and (has_recovered or is_unrelated)
        if not is_false:
            kept.append(pair)
        for source in sources[pair.first]:
            next_ones[source] += later if is_false else [pair]
    return kept[::-1]


@dataclass(frozen=True)
class Parting:
    pair: Pair
    is_sudden: bool
    """False where the error builds up, and only passes the tolerance here."""
    wanted: Array
    got: Array


def first_at_fault(first: Side, second: Side, pairs: Sequence[Pair], tolerance: float) -> Parting | None:
    """The first model goes on from the second one's tensors. It bisects for where that spoils the outputs.

    So a difference that does no harm is passed over, and a small one that later nodes amplify is found.
    """
    wanted = first.values([])

    @cache
    def error(count: int) -> float:
        first.runner.runtimes.progress("looking for the first tensor at fault")
        done = {pair.first for pair in pairs[:count]}
        border = [pair for pair in pairs[:count] if pair.first.is_output or _is_read_later(pair.first, done)]
        if not border:
            return 0.0
        got = second.values([pair.second for pair in border])
        given = {pair.first.name: np.asarray(got[pair.second.name]).astype(pair.dtype) for pair in border}
        runs = run_cut(first.runner, first.model, [first.feeds], [given])
        return drift_of([runs[0] | given], [wanted]).error if runs else math.inf

    if error(len(pairs)) <= tolerance:
        return None
    position, is_sudden = first_jump(error, len(pairs), tolerance)
    pair = pairs[position]
    values = first.values([pair.first])[pair.first.name], second.values([pair.second])[pair.second.name]
    return Parting(pair, is_sudden, *map(np.asarray, values))


def _is_read_later(value: Value, done: set[Value]) -> bool:
    return any(not done.issuperset(filter(None, node.outputs)) for node in value.readers)
