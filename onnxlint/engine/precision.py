"""The last part of `fix`: convert to float16 or repair what it breaks, and verify that in true float16."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from onnxlint.config.settings import Settings
from onnxlint.diagnosis.budget import why_not_run
from onnxlint.engine import placing
from onnxlint.engine.check import report_on
from onnxlint.engine.job import Job, label
from onnxlint.engine.lint import Linter, TargetProblem
from onnxlint.engine.repair import repair
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.half import half_share, with_own_bodies
from onnxlint.findings import Safety, Severity
from onnxlint.fixers import set_precision
from onnxlint.model import tensors
from onnxlint.model.listing import diff
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.model.save import draft, file_bytes
from onnxlint.precision.islands import with_islands, with_islands_on_cpu
from onnxlint.precision.retyping import Retyped, converted
from onnxlint.precision.trial import (
    HalfTrial,
    computed_in_half,
    computes_in_half,
    has_half_types,
    on_samples,
    try_in_half,
)
from onnxlint.reports import Change, FixReport, KeptInFloat32, Precision, Trial
from onnxlint.rules.numerics import half_fault
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.session import Feeds, run_session
from onnxlint.target import Target
from onnxlint.text import listing, percent, plural
from onnxlint.verify.drift import drift_of
from onnxlint.verify.half_runs import HalfRuns, NotRun
from onnxlint.verify.running import RAN_ON_CPU, run_apart

_MADE_UP = "the ranges are from made-up inputs, and real ones may overflow; give some with --inputs"
_REAL_SESSION_MARGIN = 3  # its kernels round in other places than the simulation does


@dataclass(frozen=True)
class HalfFault:
    found: TargetProblem
    trial: HalfTrial


def half_faults(linter: Linter, samples: Sequence[Feeds] | None, *, unsafe: bool) -> list[HalfFault]:
    """What `check` would report with its session, for the newest release of each provider."""
    rule, faults = half_fault.RULE, []
    for target in _newest(linter.settings.targets) if rule in linter.settings.rules else ():
        subject = replace(linter.subject(target), samples=samples)
        if not computes_in_half(linter.facts, target):
            continue
        # Without inputs, a float32 model could only get a warning.
        if (
            samples is None
            and not has_half_types(linter.facts)
            and (not unsafe or why_not_run(linter.facts, None))
        ):
            continue
        plan = linter.subject(target).plan if target.provider.is_predicted else None
        try:
            trial = try_in_half(subject.runtimes, linter.facts, target, plan, samples)
        except NotRun:
            continue  # verification says why the model does not run
        for problem in half_fault.problems(subject, trial) if trial else ():
            if trial and not linter.is_ignored(found := TargetProblem(rule, problem, target)):
                faults.append(HalfFault(found, trial))
    return faults


def _newest(targets: Sequence[Target]) -> list[Target]:
    by_provider = {t.kind: t for t in sorted(targets, key=lambda target: target.release)}
    return list(by_provider.values())


@dataclass(frozen=True)
class PrecisionFix:
    job: Job
    settings: Settings
    original: Model
    samples: Sequence[Feeds] | None
    tolerance: float
    output: Path | None
    wants_diff: bool

    def convert(self, report: FixReport, facts: Facts) -> FixReport:
        """`report` is that of the other changes, which gave the model of `facts`."""
        targets = _newest(self.settings.targets)
        sums_in_half = any(_arithmetic(target).sums_in_half for target in targets)
        runs = HalfRuns(
            self.job.runtimes, with_own_bodies(facts), targets[-1], HalfArithmetic(sums_in_half=sums_in_half)
        )
        try:
            runs = on_samples(runs, self.samples)
            result = converted(runs, self.settings.targets, self.tolerance)
        except NotRun as error:
            advice = "check them" if self.samples else "give real ones with --inputs"
            raise UsageError(
                f"the model must run to be converted, and on these inputs {error}; {advice}"
            ) from error
        if not result.changed and has_half_types(facts):
            return self._written(
                replace(report, notes=(*report.notes, "no more of it can be float16")), runs, None
            )
        if not result.changed:
            reasons = listing(dict.fromkeys(result.kept.values()), limit=3) or "no float32 node"
            return replace(report, failure=f"no node can compute in float16: the model has {reasons}")
        change = Change(
            set_precision.FIXER.name, f"compute {plural(result.changed, 'node')} in float16", Safety.UNSAFE
        )
        if all(target.is_cpu for target in targets):
            note = "no provider's kernels were checked; name yours with --ep"
            report = replace(report, notes=(*report.notes, note))
        return self._written(_with_changes(report, change, result), runs, result)

    def repair(self, report: FixReport, fault: HalfFault, linter: Linter) -> FixReport:
        runs = fault.trial.runs
        if runs.arithmetic.lowers_float32:
            result = with_islands_on_cpu(
                runs, fault.trial.half, linter.subject(runs.target).plan, self.tolerance
            )
            summary = f"keep {plural(result.changed, 'node')} on the CPU, in float32"
        else:
            result = with_islands(runs, self.tolerance)
            summary = f"compute {plural(result.changed, 'node')} in float32"
        change = Change(set_precision.FIXER.name, summary, Safety.UNSAFE, half_fault.RULE.code)
        return self._written(_with_changes(report, change, result), runs, result)

    def _written(self, report: FixReport, runs: HalfRuns, result: Retyped | None) -> FixReport:
        with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
            model = self._on_disk(result.model, Path(scratch)) if result else runs.facts.model
            # Float16 has faults of its own in ONNX Runtime's optimizer.
            final = repair(model, partial(placing.lint, self.job.runtimes, self.settings), unsafe=False)
            more = [
                Change(fix.fixer.name, fix.summary, fix.safety, f.rule.code, kind=fix.fixer.name)
                for f, fix in final.applied
            ]
            report = self._described(replace(report, changes=(*report.changes, *more)), final.linter, result)
            if any(finding.severity is Severity.ERROR for finding in report.remaining.findings):
                return replace(report, failure="the result has errors that cannot be repaired")
            return self._verified(report, runs, final.linter)

    def _on_disk(self, model: Model, scratch: Path) -> Model:
        """So that its new weights are not copied with each copy of the graph."""
        path = scratch / (self.output.with_suffix(".onnx").name if self.output else "model.onnx")
        with draft(model, path, self.original) as written:
            written.publish()
        return read_model(path)

    def _described(self, report: FixReport, linter: Linter, result: Retyped | None) -> FixReport:
        facts, path = linter.facts, label(self.original)
        kept: dict[str, list[str]] = {}
        for node, reason in result.kept.items() if result else ():
            kept.setdefault(reason, []).append(node.name)
        precision = Precision(
            half_share(facts),
            sum(
                {facts.types.dtype(v) for v in (*n.inputs, *n.outputs)} == {"float", "float16"}
                for n in facts.nodes_of("Cast")
            ),
            tuple(KeptInFloat32(reason, tuple(names)) for reason, names in kept.items()),
            self.samples is not None,
        )
        remaining = replace(report_on(self.job, linter), path=path, pins=report.remaining.pins)
        return replace(
            report,
            remaining=remaining,
            precision=precision,
            notes=report.notes if self.samples is not None else (*report.notes, _MADE_UP),
            plans=tuple(replace(p, after=linter.subject(p.target).plan.placement) for p in report.plans),
            diff=diff(self.original, facts.model, (path, str(self.output or "fixed")))
            if self.wants_diff
            else None,
            model=None,
            speeds=(),
        )

    def _verified(self, report: FixReport, runs: HalfRuns, linter: Linter) -> FixReport:
        model = linter.facts.model
        trials = [self._in_true_half(runs, linter, target) for target in _newest(self.settings.targets)]
        with ExitStack() as stack:
            written = stack.enter_context(draft(model, self.output, self.original)) if self.output else None
            stored = read_model(written.path) if written else model
            if all(trial.status == "passed" for trial in trials):
                sessions = dict.fromkeys(
                    t for asked in self.settings.targets for t in (asked.on_cpu(), asked)
                )
                trials += [self._in_session(runs, stored, target) for target in sessions]
            report = replace(report, trials=(*report.trials, *dict.fromkeys(trials)))
            if not report.verified:
                return replace(report, failure="the result failed verification")
            if written is None:
                return replace(report, model=tensors.whole(model, with_external=True))
            if self.original.path:
                report = replace(report, file_bytes=(file_bytes(self.original), file_bytes(stored)))
            written.publish()
            notes = (*report.notes, written.note) if written.note else report.notes
            return replace(report, output=self.output, notes=notes)

    def _in_true_half(self, runs: HalfRuns, linter: Linter, target: Target) -> Trial:
        facts, arithmetic = with_own_bodies(linter.facts), _arithmetic(target)
        plan = (
            linter.subject(target).plan
            if arithmetic.lowers_float32 and target.provider.is_predicted
            else None
        )
        drift = replace(runs, facts=facts, arithmetic=arithmetic).drift(
            computed_in_half(facts, arithmetic, plan)
        )
        inputs = plural(len(runs.samples), "sample" if self.samples is not None else "made-up sample")
        detail = f"in true float16 on {inputs}, {drift}; the tolerance is {percent(self.tolerance)}"
        status = "passed" if drift.error <= self.tolerance else "failed"
        return Trial(runs.target.on_cpu().at_level("disable"), status, detail)  # type: ignore[arg-type]

    def _in_session(self, runs: HalfRuns, stored: Model, target: Target) -> Trial:
        if reason := why_unavailable(self.job.runtimes, target, stored):
            return Trial(target, "not run", reason)
        model = measurable(stored)
        if model is stored and stored.path:  # the file itself, as the user will open it
            result = run_session(self.job.runtimes, stored.path, target, runs.samples)
        else:
            result = run_apart(self.job.runtimes, model, target, runs.samples)
        if result.uses_provider is False:
            return Trial(target, "not run", RAN_ON_CPU)
        if not result.ok:
            lacking = target.provider.why_no_device(result.message)
            return Trial(target, "not run", lacking) if lacking else Trial(target, "failed", str(result))
        drift = drift_of(result.outputs, runs.wanted)
        is_close = drift.error <= _REAL_SESSION_MARGIN * self.tolerance
        return Trial(target, "passed" if is_close else "failed", f"runs; {drift}")


def _arithmetic(target: Target) -> HalfArithmetic:
    return target.provider.half_arithmetic(target) or HalfArithmetic()


def _with_changes(report: FixReport, change: Change, result: Retyped) -> FixReport:
    changes = [change] if result.changed else []
    if result.rescaled:
        summary = f"compute {result.rescaled[0]} on smaller numbers, and scale its result back in float32"
        changes.append(replace(change, summary=summary, count=len(result.rescaled)))
    return replace(report, changes=(*report.changes, *changes))
