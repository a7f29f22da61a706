"""Run one model on many targets, and hold each result against a control."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from onnxlint.diagnosis.control import (
    RUNS,
    ControlRuns,
    control_model,
    run_candidates,
    run_given,
    run_made_up,
)
from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.model.model import Model
from onnxlint.reports import Verdict
from onnxlint.runtime.inputs import NoInputs, candidate_feeds
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import Difference
from onnxlint.verify.divergence import Divergence
from onnxlint.verify.judge import Judge, exception_in
from onnxlint.verify.running import Control, select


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
        if self.ok and (exception := exception_in(self.divergence)):
            return f"every node agrees, except that {exception}"
        if self.ok and self.divergence:
            return f"every node agrees, and later ones amplify their rounding: {self.difference}"
        return str(self.session)


class Experiment:
    def __init__(
        self,
        runtimes: Runtimes,
        facts: Facts,
        controls: list[Target],
        feeds: Feeds | None,
        *,
        why_not_run: str | None = None,
    ) -> None:
        """The control is the CPU with optimizations off, on the first of `controls` where that runs.

        With `why_not_run`, sessions are only created.
        """
        require_foldable(facts)
        self.runtimes, self.facts, self.has_real_inputs = runtimes, facts, feeds is not None
        self.model = measurable(facts.model)
        self.why_not_run = why_not_run
        self._controls = list(dict.fromkeys(target.on_cpu().at_level("disable") for target in controls))
        self._candidates: list[Feeds] = []
        if why_not_run is None:
            try:
                self._candidates = candidate_feeds(facts) if feeds is None else [feeds]
            except NoInputs as error:
                self.why_not_run = str(error)
        self._seen: dict[Target, Observation] = {}

    @cached_property
    def control_model(self) -> Model:
        return control_model(self.facts)

    @cached_property
    def unoptimized(self) -> tuple[Target, ControlRuns] | None:
        """On the first release that runs the model, or else on the one that gets furthest."""
        failures = []
        for target in self._controls if self._candidates else ():
            with suppress(SetupError):
                runs = self._run_unoptimized(target)
                if runs.result.ok:
                    return target, runs
                failures.append((target, runs))
        return max(failures, key=lambda failure: failure[1].result.loaded, default=None)

    def _run_unoptimized(self, target: Target) -> ControlRuns:
        if self.has_real_inputs:
            return run_given(self.runtimes, self.facts, self.control_model, target, self._candidates[0])
        return run_made_up(self.runtimes, self.facts, self.control_model, target, self._candidates)

    @cached_property
    def control(self) -> Control | None:
        if self.unoptimized is None:
            return None
        target, runs = self.unoptimized
        if not runs.result.ok:
            return None
        names = [info.name for info in self.model.proto.graph.output]
        outputs = [select(run, names) for run in runs.result.outputs]
        return Control(target, replace(runs.result, outputs=outputs))

    @property
    def feeds(self) -> list[Feeds]:
        return self.control.result.feeds if self.control else self._candidates

    @property
    def not_reached(self) -> list[str]:
        """The branches and sizes that no run got to."""
        return [str(gap) for gap in self.unoptimized[1].gaps] if self.unoptimized else []

    def observe(self, target: Target) -> Observation:
        if target not in self._seen:
            self._seen[target] = self.observe_again(target)
        return self._seen[target]

    def observe_again(self, target: Target) -> Observation:
        """In a new session, whatever an earlier one showed."""
        if self.control:
            session = run_session(self.runtimes, self.model, target, self.feeds)
        else:
            session = run_candidates(self.runtimes, self.model, target, self.feeds, RUNS)
        if not session.ok:
            return Observation(session.stage if session.status == "error" else session.status, session)
        if self.control is None:
            return Observation("ok", session)
        judge = Judge(self.runtimes, self.facts, self.model, self.control, self.has_real_inputs)
        found = judge.judge(target, session.outputs)
        return Observation("ok" if found.is_same else "differs", session, found.difference, found.divergence)
