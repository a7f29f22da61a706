"""Run one model on many targets, and hold each result against a control."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.reports import Verdict
from onnxlint.runtime.inputs import NoInputs, candidate_feeds
from onnxlint.runtime.instrument import exposing, measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import Difference, has_non_finite
from onnxlint.verify.divergence import Divergence, first_non_finite
from onnxlint.verify.judge import Judge
from onnxlint.verify.running import Control, find_control

_RUNS = 3
_MOST_GROWTH = 8
_MOST_NODES_FOR_HARSH = 500  # a large model may size its work by its values, as speech models do


@dataclass(frozen=True)
class Observation:
    verdict: Verdict
    session: SessionResult
    difference: Difference | None = None
    divergence: Divergence | None = None

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    def __str__(self) -> str:
        if self.verdict == "differs":
            return f"the outputs differ: {self.difference}"
        if self.ok and self.divergence:
            return f"every node agrees, and later ones amplify their rounding: {self.difference}"
        return str(self.session)


class Bench:
    def __init__(self, runtimes: Runtimes, facts: Facts, controls: list[Target], feeds: Feeds | None) -> None:
        """The control is the CPU with optimizations off, on the first of `controls` where that runs."""
        require_foldable(facts)
        self.runtimes, self.facts, self.has_real_inputs = runtimes, facts, feeds is not None
        self.model = measurable(facts.model)
        self._controls = list(dict.fromkeys(target.on_cpu().at_level("disable") for target in controls))
        self._candidates = [feeds] if feeds is not None else self._made_up()
        self._seen: dict[Target, Observation] = {}

    def _made_up(self) -> list[Feeds]:
        try:
            first, *others = candidate_feeds(self.facts)
        except NoInputs as error:
            self.runtimes.notify(f"the session is only created: {error}")
            return []
        if len(self.facts.nodes) > _MOST_NODES_FOR_HARSH:
            return [first, *others]
        return [first, {name: _harsher(value) for name, value in first.items()}, *others]

    @cached_property
    def control(self) -> Control | None:
        # Two Casts in a row are merged at every level, unless the tensor between them is an output.
        main = self.facts.graph
        between = [
            v.name
            for n in main.nodes
            if n.is_op("Cast")
            for v in n.outputs
            if v and any(u.node.is_op("Cast") for u in v.uses)
        ]
        names = [info.name for info in self.model.proto.graph.output]
        model = measurable(exposing(self.model, between, self.facts))
        found = find_control(self.runtimes, model, self._controls, self._candidates, _RUNS)
        if not isinstance(found, Control):
            return None
        result = found.result
        # Finding a divergence holds every tensor at once, so far larger inputs are left out.
        sizes = [sum(np.size(value) for value in feeds.values()) for feeds in result.feeds]
        count = next((at for at, size in enumerate(sizes) if size > _MOST_GROWTH * sizes[0]), None)
        outputs = [{name: run[name] for name in names} for run in result.outputs[:count]]
        return Control(found.target, replace(result, outputs=outputs, feeds=result.feeds[:count]))

    @property
    def feeds(self) -> list[Feeds]:
        return self.control.result.feeds if self.control else self._candidates

    def observe(self, target: Target) -> Observation:
        if target not in self._seen:
            self._seen[target] = self._observe(target)
        return self._seen[target]

    def _observe(self, target: Target) -> Observation:
        session = run_session(
            self.runtimes, self.model, target, self.feeds, enough=None if self.control else _RUNS
        )
        if not session.ok:
            return Observation(session.stage if session.status == "error" else session.status, session)
        if self.control is None:
            return Observation("ok", session)
        judge = Judge(self.runtimes, self.facts, self.model, self.control, self.has_real_inputs)
        found = judge.judge(target, session.outputs)
        difference = found.difference if session.outputs else None
        return Observation("ok" if found.is_same else "differs", session, difference, found.divergence)

    @cached_property
    def not_a_number(self) -> str | None:
        """Where NaN starts, if the control gives it for every set of inputs."""
        if (
            self.control is None
            or self.control.target is None
            or not self.feeds
            or not all(has_non_finite([run], only_nan=True) for run in self.control.result.outputs)
        ):
            return None
        return first_non_finite(self.runtimes, self.model, self.control.target, self.feeds[0])


def _harsher(value: object) -> object:
    """Larger numbers and some zeros, which reach the clamps and guards that ordinary ones do not."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or value.size < 2:
        return value
    harsh = value * value.dtype.type(6)
    harsh.flat[::5] = 0
    return harsh
