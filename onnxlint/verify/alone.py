"""Run one rewritten place on its own, in both forms. There the rest of the model can hide nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from onnx import ValueInfoProto

from onnxlint.facts import Facts
from onnxlint.facts.expressions import size_at
from onnxlint.facts.origins import SELECTING_OPS
from onnxlint.facts.ranges import Range
from onnxlint.facts.shapes import NewSize
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Feeds
from onnxlint.text import quote
from onnxlint.verify import roles
from onnxlint.verify.claims import Bound, HardCase
from onnxlint.verify.compare import Difference, Free, compare, is_numeric, tolerance_of, usual_size
from onnxlint.verify.cuts import feeds_for, type_for
from onnxlint.verify.extract import extract
from onnxlint.verify.hard_values import Attempt, hard_values, with_numbers
from onnxlint.verify.lost_infinity import without_lost_infinity
from onnxlint.verify.places import Place, Places, Slice
from onnxlint.verify.running import Runner, position_of
from onnxlint.verify.sensitivity import spread

_ELEMENTS = 2**22  # for all the sets of hard values at one place
_FEWEST_SETS = 5
_SELECTED_COUNTS = (0, 1, 3)


@dataclass(frozen=True)
class Sides:
    """Where the original runs, and where the result does."""

    old: Runner
    new: Runner
    free: Free

    @property
    def are_alike(self) -> bool:
        """Whether only the repair can be the cause when they part on odd inputs."""
        return self.old == self.new


class NotRun(Exception):
    """The original's side of the place does not run on its own."""


class Alone:
    def __init__(self, sides: Sides, places: Places, place: Place) -> None:
        self._sides, self._places, self._place = sides, places, place
        is_tested = "IsNaN" in places.old.flow.reading_ops(places.old.graph.values[place.result])
        self._free: Free = "nothing" if is_tested and sides.free == "NaN" else sides.free

    def hard_attempts(self, real: Feeds, cases: Sequence[HardCase]) -> list[Attempt]:
        """`real` has the values that the original gave the place."""
        old = Facts(self._model(self._places.old, self._place.old, [Attempt("", real)]))
        data = [name for name in self._place.inputs if name in self._places.data and is_numeric(real[name])]
        ranges = {name: self._range(name) for name in data}
        varied = roles.freedoms(old, ranges, is_moderate=self._sides.old.target is None)
        elements = sum(np.size(value) for value in real.values())
        attempts = [attempt for case in cases if (attempt := with_numbers(real, case.values))]
        if len(varied) == len(real) and self._sides.are_alike:
            attempts += self._with_other_counts(real)
        attempts += islice(hard_values(real, varied), max(_ELEMENTS // (elements + 1), _FEWEST_SETS))
        return without_lost_infinity(attempts, self._place.old.nodes, self._sides.old.target)

    def refutation(self, attempts: Sequence[Attempt], bound: Bound | None = None) -> str | None:
        """How the new form fails on the first of these that the old one accepts; None if it never does."""
        attempts = [self._without_nan(attempt) for attempt in attempts]
        old, new = self._models(attempts)
        sets = [feeds_for(old, attempt.feeds) for attempt in attempts]
        wanted = self._sides.old.accepted(old, sets)
        if not wanted.ok:
            raise NotRun
        ran = [attempts[position_of(feeds, sets)] for feeds in wanted.feeds]
        got = self._sides.new.run(new, [feeds_for(new, attempt.feeds) for attempt in ran])
        if not got.loaded:
            raise NotRun
        tolerance = max(tolerance_of(Facts(model)) for model in (old, new))
        name = self._place.result
        # On hard values a result may be all but 0. Rounding is then still that of its usual size.
        floor = tolerance * usual_size(first) if is_numeric(first := wanted.outputs[0][name]) else 0.0
        for attempt, one, other in zip(ran, got.outputs, wanted.outputs, strict=False):
            slack = slack_for(other[name], bound)
            if attempt.description:
                slack += floor
            difference = self._difference(attempt, one[name], other[name], slack)
            if not difference.is_within(tolerance) and is_numeric(other[name]):
                moved = spread(self._sides.old, old, feeds_for(old, attempt.feeds), other[name], tolerance)
                difference = self._difference(attempt, one[name], other[name], slack + moved)
            if not difference.is_within(tolerance):
                return _with(attempt, str(difference))
        if not got.ok and self._sides.are_alike:
            return _with(ran[len(got.outputs)], str(got))
        return None

    def _without_nan(self, attempt: Attempt) -> Attempt:
        """What a kernel makes of NaN differs from one processor to the next, so no repair can keep it."""
        feeds = dict(attempt.feeds)
        for name in feeds.keys() & self._place.inputs:
            if is_numeric(array := feeds[name]) and np.isnan(array).any():
                feeds[name] = np.where(np.isnan(array), np.clip(0, *self._range(name)), array).astype(
                    array.dtype
                )
        return attempt._replace(feeds=feeds)

    def _difference(self, attempt: Attempt, got: Array, wanted: Array, slack: float | Array) -> Difference:
        name = self._place.result
        free = "not finite" if attempt.may_overflow else self._free
        return compare([{name: got}], [{name: wanted}], free=free, slack={name: slack})

    def _range(self, name: str) -> Range:
        """A repair may rest on what is proven in either graph."""
        old, new = (
            facts.ranges.of(facts.graph.values[name]) for facts in (self._places.old, self._places.new)
        )
        low, high = max(old.low, new.low), min(old.high, new.high)
        return Range(low, high) if low <= high else old

    def _with_other_counts(self, real: Feeds) -> Iterator[Attempt]:
        """With none, one and several elements where the data decides how many there are."""
        facts = self._places.new
        selecting = set(facts.nodes_of(*SELECTING_OPS))
        symbols = facts.shapes.symbols if selecting else {}
        counts = [name for name, own in symbols.items() if isinstance(own, NewSize) and own.node in selecting]
        for count in _SELECTED_COUNTS if counts else ():
            resized = {}
            for name, array in real.items():
                dims = facts.shapes.of(facts.graph.values[name]) or ()
                sizes = [size_at(dim, dict.fromkeys(counts, count)) for dim in dims]
                shape = tuple(
                    own if new is None else new for new, own in zip(sizes, array.shape, strict=False)
                )
                if len(sizes) == array.ndim and shape != array.shape and min(shape) >= 0:
                    resized[name] = np.resize(array, shape)
            if resized:
                yield Attempt(f"{count} selected in {quote(next(iter(resized)))}", real | resized)

    def _models(self, attempts: Sequence[Attempt]) -> tuple[Model, Model]:
        old = self._model(self._places.old, self._place.old, attempts)
        return old, self._model(self._places.new, self._place.new, attempts)

    def _model(self, facts: Facts, part: Slice, attempts: Sequence[Attempt]) -> Model:
        model = extract(facts, part.nodes, {}, [facts.graph.values[self._place.result]])
        graph = model.proto.graph
        # Annotations may be stale, and a place is run at other sizes than the model declares.
        del graph.value_info[:]
        graph.output[0].CopyFrom(ValueInfoProto(name=self._place.result))
        for info in graph.input:
            values = [attempt.feeds.get(info.name) for attempt in attempts]
            if arrays := [value for value in values if isinstance(value, np.ndarray)]:
                info.type.CopyFrom(type_for(arrays))
        return model


def slack_for(wanted: object, bound: Bound | None) -> float:
    if bound is None or not isinstance(wanted, np.ndarray) or not is_numeric(wanted):
        return 0.0
    largest = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
    return float(bound.absolute + bound.relative * largest)


def _with(attempt: Attempt, failure: str) -> str:
    return f"with {attempt.description}, {failure}" if attempt.description else failure
