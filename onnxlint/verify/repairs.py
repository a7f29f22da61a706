"""Prove the result of `fix` in real sessions: its changes hold, and each target computes it right."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.facts.dtypes import type_name
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.violations import forbidden_types, form_errors
from onnxlint.model.dims import input_dims
from onnxlint.model.graph import is_large
from onnxlint.model.model import Model, bodies
from onnxlint.reports import Speed, Trial
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.instrument import is_random, measurable
from onnxlint.runtime.meanwhile import is_worth_second_worker, meanwhile
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.text import listing, plural, quote
from onnxlint.verify import speed
from onnxlint.verify.alone import Sides
from onnxlint.verify.at_places import Refuted
from onnxlint.verify.claims import Claim
from onnxlint.verify.compare import Free, compare, has_non_finite, tolerance_of
from onnxlint.verify.judge import Judge, exception_in
from onnxlint.verify.rewrites import Evidence, RewriteCheck
from onnxlint.verify.running import RAN_ON_CPU, Control, Runner, find_control

_RUNS = 2
_MOST_RUNS = 8
_MOST_WITNESSES = 4


class InputsRefused(UsageError):
    """Neither the original nor the result runs on the inputs."""


@dataclass(frozen=True)
class Step:
    """The model after some of the changes."""

    model: Model
    claims: Sequence[Claim]
    """Of the changes since the step before."""
    has_errors: bool


@dataclass(frozen=True)
class Faults:
    """What real sessions showed of the original, and the changes work around."""

    in_optimizer: bool = False
    in_kernel: bool = False
    """Whether it is no control even with optimizations off."""
    witnesses: Sequence[Target | None] = ()
    """Where it is right instead: on other releases, or with None on onnx's evaluator."""
    feeds: Sequence[Feeds] = ()
    """The inputs on which it showed."""

    def spoil(self, target: Target) -> bool:
        return self.in_kernel or (self.in_optimizer and target.session.opt_level != "disable")


@dataclass(frozen=True)
class Models:
    original: Facts
    steps: Sequence[Step]
    fixed: Facts
    """Of the last step."""
    file: Path | None
    """Holds the result, and opens as the published one will."""
    faults: Faults = Faults()
    rewritten_for: Collection[Target] = ()
    """The targets whose provider was predicted to take nodes of the result, and to gain by the changes."""
    inputs_from: Facts | None = None
    """A model with the same inputs as the result, which shows better what values they may have."""


class Verifier:
    def __init__(
        self,
        runtimes: Runtimes,
        models: Models,
        targets: Sequence[Target],
        is_sound: Callable[[Target], bool],
        feeds: Feeds | None,
    ) -> None:
        """`is_sound` says whether the original is right on a target. `feeds` are the user's own."""
        require_foldable(models.fixed)
        self._runtimes, self._targets, self._user_feeds = runtimes, targets, feeds
        self._faults, self._is_sound_by_rules = models.faults, is_sound
        self._runs = max(_RUNS, min(len(models.faults.feeds), _MOST_RUNS))
        self._original, self._fixed = _measurable(models.original), _measurable(models.fixed)
        self._steps, self._file = models.steps, models.file
        self._rewritten_for = models.rewritten_for
        self._inputs_from = _measurable(models.inputs_from) if models.inputs_from else self._fixed
        self._runs_as_it_is = self._fixed is models.fixed
        self._source = models.file if models.file and self._runs_as_it_is else self._fixed.model
        self._claims = [claim for step in models.steps for claim in step.claims]
        self._baseline = {name: size for claim in self._claims for name, size in claim.baseline.items()}
        self._cures_non_finite = any(claim.cures_non_finite for claim in self._claims)
        self._free: Free = "not finite" if self._cures_non_finite else "NaN"
        self._original_failure: SessionResult | None = None
        self.refuted: Refuted | None = None
        """Once verified: how the changes themselves were shown wrong, if they were."""
        self._results: dict[Target, SessionResult] = {}
        self._started: dict[Target, Callable[[], SessionResult]] = {}
        """Optimized runs of a large graph. They take longest, and so start first."""

    def verify(self) -> list[Trial]:
        """Stops at the first failure."""
        not_run: list[Trial] = []
        targets = self._runnable(not_run)
        for target in targets if is_worth_second_worker(self._fixed.model) else ():
            if target.is_cpu and target.session.opt_level != "disable":
                work = partial(
                    run_session, model=self._source, target=target, feeds=self._candidates, enough=self._runs
                )
                self._started[target] = meanwhile(self._runtimes, self._fixed.model, work)
        plain = self._plain_run(targets[0])
        assert plain.target
        if not plain.result.ok:
            return [*not_run, self._failure(plain.target, plain.target, plain.result)]
        try:
            withstood = _describe(self._check_steps(plain))
        except Refuted as error:
            self.refuted = error
            return [*not_run, Trial(plain.target, "failed", str(error))]
        judge = Judge(self._runtimes, self._fixed, self._fixed.model, plain, self._user_feeds is not None)
        trials: list[Trial] = []
        for wanted in targets:
            for target in dict.fromkeys([wanted.at_level("disable"), wanted]):
                trial = self._trial(judge, wanted, target)
                if trial.status == "passed" and withstood:
                    trial, withstood = replace(trial, detail=f"{trial.detail}; {withstood}"), ""
                trials.append(trial)
                if trial.status == "failed":
                    return [*not_run, *trials]
        return sorted([*trials, *not_run], key=lambda trial: trial.status == "not run")

    def speeds(self) -> tuple[Speed, ...]:
        """Once verified. Of the releases of a provider, only the newest is timed."""
        newest = {target.kind: target for target in self._targets if not target.is_cpu}
        speeds = []
        for target in newest.values():
            result = self._results.get(target)
            if result and result.ok and result.feeds:
                models = self._original.model, self._fixed.model
                speeds.append(speed.measure(self._runtimes, *models, target, result.feeds[0]))
            else:
                speeds.append(Speed(target, not_measured="it did not run here"))
        return tuple(speeds)

    def _is_sound(self, target: Target) -> bool:
        return not self._faults.spoil(target) and self._is_sound_by_rules(target)

    def _runnable(self, not_run: list[Trial]) -> list[Target]:
        runnable = []
        for target in dict.fromkeys(t for asked in self._targets for t in (asked.on_cpu(), asked)):
            if reason := why_unavailable(self._runtimes, target, self._fixed.model):
                not_run.append(Trial(target, "not run", reason))
            else:
                runnable.append(target)
        return runnable or [self._installed]

    @property
    def _installed(self) -> Target:
        own = self._targets[-1]
        return Target("cpu", self._runtimes.installed or own.release, session=own.session)

    @cached_property
    def _candidates(self) -> list[Feeds]:
        if self._user_feeds is not None:
            return [self._user_feeds]
        made_up = candidate_feeds(self._inputs_from, self._baseline)
        return made_up if self._baseline else [*self._faults.feeds, *made_up]

    @cached_property
    def _control(self) -> Control | None:
        """The original with optimizations off, or else optimized, or else on onnx's evaluator."""
        own = [self._targets[-1].on_cpu(), self._installed]
        targets = [
            *filter(self._is_sound_by_rules, filter(None, self._faults.witnesses)),
            *filter(self._is_sound, [*(target.at_level("disable") for target in own), *own]),
        ]
        found = find_control(self._runtimes, self._original.model, targets, self._candidates, self._runs)
        if isinstance(found, Control):
            return found
        self._original_failure = found
        if found and found.loaded:
            return None  # the inputs are at fault, and the evaluator checks them less
        if self._faults.in_kernel and None not in self._faults.witnesses:
            return None
        if is_random(self._original.model):
            return None  # the evaluator draws other numbers
        if not is_valid(self._original):
            return None  # the evaluator would run it by numpy's rules, which are not the model's
        result = Runner(self._runtimes, None).run(self._original.model, self._candidates, self._runs)
        return Control(None, result) if result.ok else None

    def _plain_run(self, own: Target) -> Control:
        """The result where the control ran, so that only the changes set them apart; else on `own`."""
        control, cpu = self._control, own.on_cpu()
        fallback = [cpu.at_level("disable"), cpu]
        for target in [control.target, *fallback] if control and control.target else fallback:
            result = self._run(target, control.result.feeds if control else None)
            if result.loaded:
                return Control(target, result)
        return Control(fallback[0], self._results[fallback[0]])

    def _run(self, target: Target, feeds: list[Feeds] | None) -> SessionResult:
        """The file itself, as the user will open it. Without `feeds`, on the candidates that it accepts."""
        if target in self._results and (self._control or not self._results[target].loaded or feeds is None):
            return self._results[target]
        result = self._run_ahead(target, feeds)
        if result is None:
            enough = self._runs if feeds is None else None
            result = run_session(
                self._runtimes, self._source, target, feeds or self._candidates, enough=enough
            )
        if result.ok and self._file and not self._runs_as_it_is:
            opened = run_session(self._runtimes, self._file, target)
            result = result if opened.ok else opened
        self._results[target] = result
        return result

    def _run_ahead(self, target: Target, feeds: list[Feeds] | None) -> SessionResult | None:
        """That of the second worker, if it has run on just these inputs."""
        if target not in self._started or feeds is None:
            return None
        result = self._started[target]()
        is_same = not result.failed_runs and list(map(id, result.feeds)) == list(map(id, feeds))
        return result if result.ok and is_same else None

    def _check_steps(self, plain: Control) -> list[Evidence]:
        """Safe changes are compared with the original all at once; else each step with the one before."""
        runner, control, old = Runner(self._runtimes, plain.target), self._control, self._original
        has_session = control is not None and control.target is not None
        is_one_step = has_session and all(claim.is_safe for claim in self._claims)
        started: list[Callable[[], Evidence]] = []
        claims: list[Claim] = []
        steps = self._steps[1:] if self._pins_need_no_step(plain) else self._steps
        for step in steps:
            claims += step.claims
            is_last = step is self._steps[-1]
            if not is_last and (is_one_step or (step.has_errors and not has_session)):
                continue
            new = self._fixed if is_last else Facts(measurable(step.model))
            result = plain.result if is_last else runner.run(new.model, plain.result.feeds)
            if not result.ok:
                continue
            if control:
                sides = Sides(Runner(self._runtimes, control.target), runner, self._free)
                check = RewriteCheck(sides, old, new, claims)
                started.append(check.start(control.result, result.outputs, self._baseline))
            old, control, claims = new, Control(plain.target, result), []
        # A second worker takes them from the front.
        return [finish() for finish in reversed(started)]

    def _pins_need_no_step(self, plain: Control) -> bool:
        """A step costs three sessions, which take seconds each for a large graph.

        With every size pinned and no control flow, what pinning folds is the same in every run. The next
        step compares it with the original's, as it does its own tensors.
        """
        control, first = self._control, self._steps[0]
        if len(self._steps) < 2 or first.claims or not is_large(first.model):
            return False
        if control is None or control.target != plain.target:
            return False
        if input_dims(first.model.proto.graph) or len(list(bodies(first.model.proto))) > 1:
            return False
        if not all(claim.is_limited for claim in self._claims):
            return False
        # Else an unsafe change would be taken for the cause of a difference that pinning has made.
        difference = compare(plain.result.outputs, control.result.outputs, free=self._free)
        return difference.is_within(tolerance_of(self._fixed))

    def _trial(self, judge: Judge, wanted: Target, target: Target) -> Trial:
        is_plain = target == judge.control.target
        result = judge.control.result if is_plain else self._run(target, judge.control.result.feeds)
        if not result.ok:
            return self._failure(wanted, target, result)
        witnesses = self._witnesses(judge.control.result.feeds[0])
        if witnesses:
            shown = run_session(self._runtimes, self._fixed.model, target, witnesses)
            if not shown.ok or (self._cures_non_finite and has_non_finite(shown.outputs)):
                fault = f"{quote(has_non_finite(shown.outputs) or '')} is not finite" if shown.ok else shown
                return Trial(target, "failed", f"on the inputs that showed the fault, {fault}")
        trial = self._judged(judge, target, result)
        return replace(trial, detail=f"{trial.detail}; the bad case is gone") if witnesses else trial

    def _judged(self, judge: Judge, target: Target, result: SessionResult) -> Trial:
        control, judgement = self._control, judge.judge(target, result.outputs)
        own = judgement.difference
        if not judgement.is_same:
            if control and self._is_sound(target):
                before = replace(judge, facts=self._original, model=self._original.model, control=control)
                if noise := before.noise_like(own, target):
                    detail = f"outputs differ ({own}) like the original's own do on this target ({noise})"
                    return Trial(target, "passed", detail, own.largest)
            detail = f"outputs differ from those on {judge.control.target} with optimizations off: {own}"
            return Trial(target, "failed", detail, own.largest)
        if control is None:
            return Trial(target, "passed", "runs; there is no original to compare with")
        source = "the original's"
        if control.target is None:
            source += " on onnx's reference evaluator"
        elif control.target.release != target.release:
            source += f" on {control.target.release}"
        difference = compare(result.outputs, control.result.outputs, free=self._free)
        if not all(claim.is_safe for claim in self._claims):
            detail = f"runs; against {source} outputs, {difference}"
        elif difference.is_within(judge.tolerance(target)):
            where = " where those are finite" if self._cures_non_finite else ""
            detail = f"outputs match {source}{where} ({difference})"
        elif exception := exception_in(judgement.divergence):
            detail = f"each node matches {source}, except that {exception}"
        else:
            detail = f"each node matches {source}, and later ones amplify their rounding: {difference}"
        return Trial(target, "passed", detail, difference.largest)

    def _failure(self, wanted: Target, target: Target, result: SessionResult) -> Trial:
        before = self._original_failure
        if result.uses_provider is False:
            return Trial(target, "not run", self._why_on_cpu(wanted, target))
        if self._control is None and result.loaded and result.status == "error" and before and before.loaded:
            advice = "give real ones with --inputs FILE.npz"
            if self._user_feeds:
                advice = "check them and the pinned sizes"
            raise InputsRefused(
                f"the original does not run on these inputs either ({before.message}); {advice}"
            )
        is_unloaded = target != wanted and not result.loaded and result.status == "error"
        if is_unloaded and not run_session(self._runtimes, self._original.model, target).ok:
            return Trial(target, "not run", "like the original, it does not load with optimizations off")
        return Trial(target, "failed", str(result))

    def _why_on_cpu(self, wanted: Target, target: Target) -> str:
        """That the provider takes no node is no failure: the CPU has trials of its own."""
        if any(claim.leaves_provider for claim in self._claims):
            return "the repair leaves the provider no node"
        if target != wanted:
            return f"with optimizations off, {RAN_ON_CPU}"
        if wanted in self._rewritten_for:
            return f"{RAN_ON_CPU}, although the changes were predicted to put nodes on the provider"
        return RAN_ON_CPU

    def _witnesses(self, usual: Feeds) -> list[Feeds]:
        distinct = {str(claim.witness): claim.witness for claim in self._claims if claim.witness}
        made = []
        for witness in list(distinct.values())[:_MOST_WITNESSES]:
            feeds = candidate_feeds(self._fixed, witness.sizes)[1] if witness.sizes else usual
            made.append(
                feeds | {name: np.full_like(feeds[name], fill) for name, fill in witness.fills.items()}
            )
        return made


def _measurable(facts: Facts) -> Facts:
    model = measurable(facts.model)
    return facts if model is facts.model else Facts(model)


def _describe(evidence: Sequence[Evidence]) -> str:
    hard = min((each.hard_inputs for each in evidence), default=0)
    matching = sum(len(each.places.matching) for each in evidence)
    bounded = sum(len(each.places.bounded) for each in evidence)
    unbounded = sum(len(each.places.unbounded) for each in evidence)
    tried = [f"on {plural(hard, 'set')} of hard inputs"] if hard else []
    if matching:
        tried.append(f"at {plural(matching, 'rewritten tensor')}")
    parts = [f"the safe changes hold {listing(tried)}"] if tried else []
    if bounded:
        parts.append(f"the unsafe ones stay within their bounds at {plural(bounded, 'tensor')}")
    if unbounded:
        parts.append(f"no bound could be held at {plural(unbounded, 'tensor')}")
    if not all(each.places.is_complete for each in evidence):
        parts.append("the rewritten nodes could not be run on their own")
    return "; ".join(parts)


def is_valid(facts: Facts) -> bool:
    """Whether the standard gives the model a meaning, for onnx's evaluator to compute."""
    for node in facts.nodes:
        signature = signature_of(node)
        if signature and (forbidden_types(node, signature, facts.types) or form_errors(node, signature)):
            return False
        if any(type_name(v.declared) not in (None, facts.types.dtype(v)) for v in node.outputs if v):
            return False
    return not facts.types.conflicts
