"""Compare two models at each place where they differ.

A safe repair must agree there, on the original's own values and on hard ones. An unsafe repair must stay
within its bound. So no repair can hide behind another, or behind what later nodes do.
"""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.graph import is_large
from onnxlint.model.tensors import Array
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.session import Feeds, Outputs
from onnxlint.text import quote
from onnxlint.verify.alone import Alone, NotRun, Sides, slack_for
from onnxlint.verify.branches import Opened, open_branches
from onnxlint.verify.claims import Bound, Claim, HardCase
from onnxlint.verify.compare import Difference, compare, tolerance_of
from onnxlint.verify.cuts import arrays_in, run_cut
from onnxlint.verify.hard_values import Attempt
from onnxlint.verify.places import Place, Places
from onnxlint.verify.running import position_of, select

_DIFFERS = "the change does not keep the results"
_MOST_KINDS = 200
_MOST_FAILURES = 20  # past these, a difference gets no second look
_MOST_BYTES = 2**28  # of exposed tensors, for the sets of inputs after the first

Reach = Literal["sample", "rewritten", "all"]
"""The tensors to compare: the rewritten ones (a sample, if they are very many), or all that there are."""


class Refuted(Exception):
    """The message says where and how."""

    def __init__(self, message: str, tensors: Collection[str] = ()) -> None:
        super().__init__(message)
        self.tensors = tensors
        """The results of the nodes at the place, in both graphs; none where only the whole model shows it."""


@dataclass
class Tally:
    """The names of the rewritten tensors, by what was found."""

    matching: set[str] = field(default_factory=set)
    bounded: set[str] = field(default_factory=set)
    unbounded: set[str] = field(default_factory=set)
    """Those of an unsafe repair that sets no limit, or whose limit is for the inside of a loop or a call."""
    has_difference: bool = False
    """Whether any of them differs at all, so that there is something for later nodes to amplify."""
    is_complete: bool = True
    """Whether the original ran with its tensors exposed."""


class PlaceCheck:
    def __init__(
        self, sides: Sides, claims: Sequence[Claim], cases: Sequence[HardCase], reach: Reach
    ) -> None:
        self._sides, self._cases, self._reach = sides, cases, reach
        self._for_all = [claim for claim in claims if not claim.is_safe and not claim.tensors]
        self._unsafe: dict[str, list[Claim]] = {}
        self._enclosing: set[str] = set()
        for claim in (claim for claim in claims if not claim.is_safe):
            self._enclosing |= claim.enclosing
            for name in claim.tensors:
                self._unsafe.setdefault(name, []).append(claim)
        self._tried_kinds: set[Hashable] = set()
        self._seen: tuple[Places, Feeds, dict[str, Array]] | None = None
        """Tensors of the original on one set of inputs."""
        self.tally = Tally()

    def check(
        self, old: Facts, new: Facts, feeds: Sequence[Feeds], sizes: Sequence[Attempt] | None = None
    ) -> None:
        """Raises Refuted. Every place is compared on `feeds`.

        Given `sizes`, the safe places are also tried at those, and with hard values.
        """
        for pair in open_branches(self._sides.old, Opened(old, new, list(feeds))):
            if pair.is_forced and sizes is None:
                continue
            try:
                places = Places(pair.old, pair.new)
                safe = self._on_real_values(places, pair.feeds)
                if sizes is not None:
                    self._on_hard_values(places, safe, [Attempt("", pair.feeds[0]), *sizes])
            except NotRun:
                if not pair.is_forced:
                    self.tally.is_complete = False

    def _on_real_values(self, places: Places, feeds: list[Feeds]) -> list[str]:
        """Returns the tensors of the safe places."""
        differences = self._differences(places, feeds)
        failures = self._failures(places, feeds, differences)
        if failures:
            # A rewrite may give a tensor another meaning, and undo that further on. Both are then one place.
            inner = places.between(failures)
            if inner:
                places.unshare(inner)
                differences = self._differences(places, feeds)
            if not inner or self._failures(places, feeds, differences):
                raise next(iter(failures.values()))
        safe = []
        for name in differences:
            claims = self._claims_at(places, name)
            if not claims:
                safe.append(name)
                self.tally.matching.add(name)
            elif _sum_of(claims):
                self.tally.bounded.add(name)
            else:
                self.tally.unbounded.add(name)
        return safe

    def _differences(self, places: Places, feeds: list[Feeds]) -> dict[str, Difference]:
        """For each rewritten tensor, beyond its bound, when all that it reads is as in the original."""
        names = places.shared if self._reach == "all" else places.rewritten()
        if self._reach == "sample":
            names = places.sample(names)
        if not names:
            return {}
        ran, wanted = self._values_and_operands(places, names, feeds)
        got = run_cut(self._sides.new, places.new.model, ran, wanted)
        if got is None and self._unshare_reshaped(places, ran[0]):
            return self._differences(places, feeds)
        if got is None:
            raise NotRun
        differences = {}
        for name in wanted[0]:
            claims = self._claims_at(places, name)
            bound = _sum_of(claims)
            found = [Difference()]
            for one, other in zip(got, wanted, strict=True):
                self.tally.has_difference |= not _is_identical(one[name], other[name])
                if bound or not claims:
                    slack = {name: slack_for(other[name], bound)}
                    runs = [{name: one[name]}], [{name: other[name]}]
                    found.append(compare(*runs, free=self._sides.free, slack=slack))
            differences[name] = max(found, key=lambda difference: difference.badness)
        return differences

    def _values_and_operands(
        self, places: Places, names: list[str], feeds: Sequence[Feeds]
    ) -> tuple[list[Feeds], list[dict[str, Array]]]:
        """Where a session takes long to load, it also returns what the hard values will start from."""
        if self._reach != "sample" or not is_large(places.old.model):
            return self._original_values(places, names, feeds)
        exposed = dict.fromkeys(names)
        for place in filter(None, map(places.free_place, names)):
            exposed |= dict.fromkeys(_computed_inputs(places, [place]))
        ran, values = self._original_values(places, exposed, feeds)
        self._seen = places, ran[0], values[0]
        return ran, [{name: run[name] for name in names if name in run} for run in values]

    def _unshare_reshaped(self, places: Places, feeds: Feeds) -> bool:
        """Set apart the tensors that kept their name and not their shape. Returns whether there were any."""
        names = places.shared
        [wanted] = self._original_values(places, names, [feeds])[1]
        result = self._sides.new.run(exposing(places.new.model, names), [feeds])
        if result.ok:
            got = arrays_in(result.outputs[0], wanted)
            places.unshare(name for name in got if _form(got[name]) != _form(wanted[name]))
        return len(places.shared) < len(names)

    def _original_values(
        self, places: Places, names: Collection[str], feeds: Sequence[Feeds]
    ) -> tuple[list[Feeds], list[dict[str, Array]]]:
        """The sets that ran, and these tensors in each."""
        facts = places.new
        one_run = sum(facts.cost.bytes(facts.graph.values[name]) for name in names)
        affordable = feeds[: 1 + _MOST_BYTES // (one_run + 1)]
        result = self._sides.old.accepted(exposing(places.old.model, names), affordable)
        if not result.ok:
            raise NotRun
        return result.feeds, [arrays_in(outputs, names) for outputs in result.outputs]

    def _inputs_of(
        self, places: Places, chosen: Sequence[Place], attempts: Sequence[Attempt]
    ) -> list[Attempt]:
        """What the original gives these places, for the attempts that it accepts."""
        computed = _computed_inputs(places, chosen)
        if not computed:
            return list(attempts)
        if self._seen and len(attempts) == 1:
            seen_places, fed, seen = self._seen
            if seen_places is places and fed is attempts[0].feeds and seen.keys() >= set(computed):
                return [Attempt(attempts[0].description, fed | select(seen, computed))]
        sets = [attempt.feeds for attempt in attempts]
        ran, values = self._original_values(places, computed, sets)
        return [
            Attempt(attempts[position_of(feeds, sets)].description, feeds | own)
            for feeds, own in zip(ran, values, strict=True)
        ]

    def _failures(
        self, places: Places, feeds: list[Feeds], differences: dict[str, Difference]
    ) -> dict[str, Refuted]:
        """For the tensors that differ, unless the original is as sensitive to rounding there."""
        tolerance = tolerance_of(places.new)
        suspects = [places.place(name) for name, own in differences.items() if not own.is_within(tolerance)]
        attempts = self._inputs_of(places, suspects, [Attempt("", each) for each in feeds])
        failures: dict[str, Refuted] = {}
        for place in suspects:
            claims = self._claims_in(place)
            failure: str | None = str(differences[place.result])
            if len(failures) < _MOST_FAILURES:
                with suppress(NotRun):
                    failure = Alone(self._sides, places, place).refutation(attempts, _sum_of(claims))
            if failure:
                what = f"the unsafe change ({claims[0].summary}) is past its bound" if claims else _DIFFERS
                failures[place.result] = _refuted(places, place, f"{what}: {failure}")
        return failures

    def _on_hard_values(self, places: Places, names: list[str], attempts: list[Attempt]) -> None:
        named = {name for case in self._cases for name in case.values}
        chosen = []
        for name in names:
            if name not in places.data or len(self._tried_kinds) >= _MOST_KINDS:
                continue
            own = places.place(name)
            kind = places.kind_of(own), frozenset(named.intersection(own.inputs))
            if kind not in self._tried_kinds:
                self._tried_kinds.add(kind)
                place = places.free_place(name)
                if place and not self._claims_in(place):
                    chosen.append(place)
        real = self._inputs_of(places, chosen, attempts) if chosen else []
        for place in chosen:
            self._sides.new.runtimes.progress(f"trying hard values at {quote(place.result)}")
            if any(name not in real[0].feeds for name in place.inputs):
                continue
            alone = Alone(self._sides, places, place)
            own_values = {name: real[0].feeds[name] for name in place.inputs}
            with suppress(NotRun):
                if failure := alone.refutation([*real, *alone.hard_attempts(own_values, self._cases)]):
                    raise _refuted(places, place, f"{_DIFFERS}: {failure}")

    def _claims_at(self, places: Places, name: str) -> list[Claim]:
        if not self._unsafe:
            return self._for_all
        return self._claims_in(places.place(name))

    def _claims_in(self, place: Place) -> list[Claim]:
        """The unsafe repairs that had a hand in it."""
        found = {id(claim): claim for claim in self._for_all}
        for node in (*place.old.nodes, *place.new.nodes):
            for name in node.proto.output:
                found |= {id(claim): claim for claim in self._unsafe.get(name, ())}
                if name in self._enclosing and (node.subgraphs or node.body):
                    return [Claim(f"inside {node}", is_safe=False)]
        return [_at_place(claim, place) for claim in found.values()]


def _computed_inputs(places: Places, chosen: Sequence[Place]) -> list[str]:
    names = {name for place in chosen for name in place.inputs}
    return sorted(name for name in names if places.old.graph.values[name].producer)


def _at_place(claim: Claim, place: Place) -> Claim:
    """With the bound of this place, where the repair gives one for each result."""
    if not claim.bounds:
        return claim
    return replace(
        claim, bound=_total([claim.bounds[name] for name in place.tensors if name in claim.bounds])
    )


def _sum_of(claims: Sequence[Claim]) -> Bound | None:
    """None where there is no unsafe repair, or one without a bound."""
    bounds = [claim.bound for claim in claims if claim.bound]
    if not bounds or len(bounds) < len(claims):
        return None
    return _total(bounds)


def _total(bounds: Sequence[Bound]) -> Bound:
    return Bound(sum(bound.absolute for bound in bounds), sum(bound.relative for bound in bounds))


def _refuted(places: Places, place: Place, how: str) -> Refuted:
    return Refuted(f"at {places.old.graph.values[place.result].producer}, {how}", place.tensors)


def _form(array: Array) -> tuple[object, ...]:
    return array.dtype, array.shape


def _is_identical(got: Outputs, wanted: Array) -> bool:
    return bool(np.asarray(got).tobytes() == wanted.tobytes())
