"""Prove a fix with real sessions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnxlint.engine.rewrites import compare_at, rewritten_tensors
from onnxlint.errors import SetupError, UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.facts.dtypes import type_name
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.violations import forbidden_types, form_errors
from onnxlint.fixers import Repair
from onnxlint.model.model import Model
from onnxlint.reports import Trial
from onnxlint.runtime.compare import (
    Difference,
    compare,
    has_non_finite,
    is_telling,
    tolerance_of,
    tolerance_on,
)
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, run_reference, run_session, why_unavailable
from onnxlint.target import SessionSettings, Target
from onnxlint.text import plural, quote

_RUNS = 2
_NOISE_MARGIN = 10


@dataclass(frozen=True)
class Control:
    """A run of the original that can be believed."""

    result: SessionResult
    target: Target | None
    """None for onnx's reference implementation."""


class Verifier:
    def __init__(
        self,
        runtimes: Runtimes,
        original: Model,
        facts: Facts,
        targets: Sequence[Target],
        repairs: Sequence[Repair],
        is_sound: Callable[[Target], bool],
        feeds: Feeds | None,
    ) -> None:
        """`facts` are the fixed model's. `is_sound` says whether the original is right on a target."""
        require_foldable(facts)
        self._runtimes, self._facts, self._targets = runtimes, facts, targets
        self._original = measurable(original)
        self._repairs, self._is_sound, self._user_feeds = repairs, is_sound, feeds
        self._only_finite = any(repair.cures_non_finite for repair in repairs)
        self._may_fall_back = any(repair.leaves_provider for repair in repairs)
        self._tolerance = tolerance_of(facts)
        self._original_failure: SessionResult | None = None

    def verify(self, fixed: Model, *, is_exact: bool) -> list[Trial]:
        """Stops at the first failure. Unless `is_exact`, a difference in values is measured, not refused."""
        fixed = measurable(fixed)
        trials: list[Trial] = []
        for target in self._runnable(trials):
            for tried in dict.fromkeys([target.at_level("disable"), target]):
                trials.append(self._trial(fixed, target, tried, is_exact))
                if trials[-1].status == "failed":
                    return trials
        return sorted(trials, key=lambda trial: trial.status == "not run")

    def agrees(self, model: Model) -> Trial | None:
        """One comparison of a model that is only part of the way; None if either side does not run."""
        if self._control is None or self._control.target is None:
            return None
        model, target = measurable(model), self._control.target
        result = run_session(self._runtimes, model, target, self._control.result.feeds)
        return self._judge(model, target, result, is_exact=True) if result.ok else None

    def _runnable(self, trials: list[Trial]) -> list[Target]:
        runnable = []
        for target in dict.fromkeys(t for asked in self._targets for t in (asked.on_cpu(), asked)):
            if reason := why_unavailable(self._runtimes, target):
                trials.append(Trial(target, "not run", reason))
            else:
                runnable.append(target)
        return runnable or [self._installed(self._targets[0].session)]

    def _installed(self, session: SessionSettings) -> Target:
        return Target("cpu", self._runtimes.installed or self._targets[0].release, session=session)

    @cached_property
    def _candidates(self) -> list[Feeds]:
        sizes = {name: size for repair in self._repairs for name, size in repair.baseline.items()}
        return [self._user_feeds] if self._user_feeds is not None else candidate_feeds(self._facts, sizes)

    @cached_property
    def _control(self) -> Control | None:
        """The original with optimizations off; else on another release, or on onnx's evaluator."""
        own = self._targets[-1].on_cpu()
        tried = dict.fromkeys(
            [own.at_level("disable"), self._installed(own.session).at_level("disable"), own]
        )
        for target in filter(self._is_sound, tried):
            try:
                result = run_session(self._runtimes, self._original, target, self._candidates, enough=_RUNS)
            except SetupError:
                continue
            if result.ok:
                return Control(result, target)
            self._original_failure = self._original_failure or result
        if not _is_valid(Facts(self._original)):
            return None  # the evaluator would run it by numpy's rules, which are not the model's
        result = run_reference(self._runtimes, self._original, self._candidates, enough=_RUNS)
        return Control(result, None) if result.ok else None

    def _trial(self, fixed: Model, wanted: Target, target: Target, is_exact: bool) -> Trial:
        control, witnesses = self._control, self._witnesses()
        feeds = control.result.feeds if control else self._candidates
        result = run_session(self._runtimes, fixed, target, feeds, enough=None if control else _RUNS)
        if not result.ok:
            return self._failure(wanted, target, result)
        if witnesses:
            shown = run_session(self._runtimes, fixed, target, witnesses)
            if not shown.ok or (self._only_finite and has_non_finite(shown.outputs)):
                fault = f"{quote(has_non_finite(shown.outputs) or '')} is not finite" if shown.ok else shown
                return Trial(target, "failed", f"on the inputs that showed the fault, {fault}")
        trial = self._judge(fixed, target, result, is_exact=is_exact)
        return replace(trial, detail=f"{trial.detail}; the bad case is gone") if witnesses else trial

    def _failure(self, wanted: Target, target: Target, result: SessionResult) -> Trial:
        before = self._original_failure
        if result.uses_provider is False and self._may_fall_back:
            return Trial(target, "not run", "the repair leaves the provider no node")
        if self._control is None and result.loaded and result.status == "error" and before and before.loaded:
            advice = (
                "check them and the pinned sizes"
                if self._user_feeds
                else "give real ones with --inputs FILE.npz"
            )
            raise UsageError(f"the original does not run on these inputs either ({before.message}); {advice}")
        if (
            target != wanted
            and not result.loaded
            and self._control
            and self._control.target == wanted.on_cpu()
        ):
            return Trial(target, "not run", "like the original, it loads only when optimized")
        return Trial(target, "failed", str(result))

    def _witnesses(self) -> list[Feeds]:
        made = []
        for witness in list({str(r.witness): r.witness for r in self._repairs if r.witness}.values())[:4]:
            usable = self._control.result.feeds[0] if self._control and not witness.sizes else None
            feeds = dict(usable or candidate_feeds(self._facts, witness.sizes)[1])
            made.append(
                feeds | {name: np.full_like(feeds[name], fill) for name, fill in witness.fills.items()}
            )
        return made

    def _judge(self, fixed: Model, target: Target, result: SessionResult, *, is_exact: bool) -> Trial:
        control = self._control
        if control is None:
            return Trial(target, "passed", "runs; there is no original to compare with")
        tolerance = tolerance_on(target, self._tolerance)
        difference = compare(result.outputs, control.result.outputs, only_finite=self._only_finite)
        source = "the original's" + ("" if control.target else " on onnx's reference evaluator")
        if control.target and control.target.release != target.release:
            source += f" on {control.target.release}"

        def trial(is_good: bool, detail: str) -> Trial:
            return Trial(target, "passed" if is_good else "failed", detail, difference.largest)

        if not is_exact and difference.mismatch and control.target is None:
            return Trial(target, "passed", "runs; there is no original to compare with")
        is_plain = target.ep == "cpu" and target.session.opt_level == "disable"
        if not is_exact and difference.mismatch is None:
            return trial(True, f"runs; against {source} outputs, {difference}")
        matched = (
            f"outputs match {source}" + " where those are finite" * self._only_finite + f" ({difference})"
        )
        if difference.is_within(tolerance) and (not is_plain or is_telling(control.result.outputs)):
            return trial(True, matched)
        if is_plain and (local := self._at_rewrites(fixed, target)):
            count, at_rewrites = local
            places = f"at the {plural(count, 'rewritten tensor')}"
            if not at_rewrites.is_within(tolerance):
                return trial(False, f"values differ from {source} {places}: {at_rewrites}")
            if difference.is_within(tolerance):
                return trial(
                    True, f"{matched}; as they hardly vary, so do the values {places} ({at_rewrites})"
                )
            if at_rewrites.largest:
                return trial(
                    True,
                    f"values match {source} {places} ({at_rewrites}); later nodes amplify that: {difference}",
                )
        if difference.is_within(tolerance):
            return trial(True, matched)
        if not is_plain and (noise := self._noise(target, tolerance)) and _is_like(difference, noise):
            return trial(
                True, f"outputs differ ({difference}) like the original's own do on this target ({noise})"
            )
        return trial(False, f"outputs differ from {source}: {difference}")

    def _at_rewrites(self, fixed: Model, target: Target) -> tuple[int, Difference] | None:
        control = self._control
        if (
            control is None
            or control.target is None
            or not (names := rewritten_tensors(self._original, fixed))
        ):
            return None
        sides, feeds = ((self._original, control.target), (fixed, target)), control.result.feeds[0]
        return len(names), compare_at(self._runtimes, names, *sides, feeds, only_finite=self._only_finite)

    def _noise(self, target: Target, tolerance: float) -> Difference | None:
        """How far the original strays from itself on this target, if it does and no known fault is why."""
        if self._control is None or not self._is_sound(target):
            return None
        result = run_session(self._runtimes, self._original, target, self._control.result.feeds)
        noise = compare(result.outputs, self._control.result.outputs) if result.ok else None
        return noise if noise and not noise.is_within(tolerance / _NOISE_MARGIN) else None


def _is_valid(facts: Facts) -> bool:
    for node in facts.nodes:
        signature = signature_of(node)
        if signature and (forbidden_types(node, signature, facts.types) or form_errors(node, signature)):
            return False
        if any(type_name(v.declared) not in (None, facts.types.dtype(v)) for v in node.outputs if v):
            return False
    return not facts.types.conflicts


def _is_like(difference: Difference, noise: Difference) -> bool:
    if difference.mismatch or noise.mismatch:
        return (
            difference.mismatch is not None
            and noise.output == difference.output
            and noise.mismatch is not None
        )
    return difference.relative <= noise.relative * _NOISE_MARGIN and (
        noise.in_integers or not difference.in_integers
    )
