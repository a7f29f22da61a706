"""`fix`: copy, rewrite, lint again until stable, verify, write."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path

from onnxlint.engine import placing, workarounds
from onnxlint.engine.backing import as_run_here, stand_ins
from onnxlint.engine.check import report_on
from onnxlint.engine.controls import CHANGE_THE_INTERFACE, with_interface_of, without_saturation
from onnxlint.engine.job import Job, label, user_feeds, user_samples
from onnxlint.engine.lint import Linter, to_findings
from onnxlint.engine.precision import HalfFault, PrecisionFix, half_faults
from onnxlint.engine.repair import NoConvergence, Repaired, repair
from onnxlint.engine.workarounds import Examination, Examined
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.findings import Finding, Severity
from onnxlint.fixers import dequantize, pin_dims, simplify, unfuse_attention, unsigned_weights
from onnxlint.model.dims import Pins, describe_pins
from onnxlint.model.fixed_inputs import fixed_inputs
from onnxlint.model.listing import diff
from onnxlint.model.model import Model
from onnxlint.model.read import TEXT_FORMATS, read_model
from onnxlint.model.save import draft, file_bytes
from onnxlint.precision.trial import has_half_types
from onnxlint.providers.support import support_of
from onnxlint.registry import may_repair
from onnxlint.reports import Change, CheckReport, FixReport, Placement, PlanChange
from onnxlint.rules import Rule
from onnxlint.rules.providers import budget_exceeded, placement_not_checked
from onnxlint.runtime.meanwhile import in_pauses, tidy_up_during_next_job
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target
from onnxlint.text import plural, quote
from onnxlint.verify.claims import Claim
from onnxlint.verify.compare import HALF_PRECISION, require_tolerance
from onnxlint.verify.repairs import InputsRefused, Models, Step, Verifier

_MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class FixRequest:
    output: Path | None = None
    """None writes nothing."""
    write_unchanged: bool = False
    unsafe: bool = False
    simplify: bool = False
    diff: bool = False
    precision: str | None = None
    tolerance: float | None = None
    """For a conversion to float16, or a repair of one."""

    def __post_init__(self) -> None:
        require_tolerance(self.tolerance)
        if self.precision not in (None, "float16"):
            raise UsageError(f"the precision to convert to is float16, not {quote(str(self.precision))}")


def fix_model(job: Job, original: Model, request: FixRequest) -> FixReport:
    """The report's `model` is the result, unless that was written to a file."""
    left_out: dict[str, str] = {}
    reports = []
    for _ in range(_MOST_ATTEMPTS):
        attempt = _Fix(job, original, request, left_out)
        reports.append(attempt.run())
        # A rewrite for a provider is optional and a workaround has rivals, so one that is refuted must not
        # cost the other changes.
        if not attempt.refuted_rewrites:
            break
        left_out |= attempt.refuted_rewrites
    last = reports[-1]
    report = reports[0] if last.failure and last.remaining.ok else last
    if not report.trials:
        return report
    notes = (*report.notes, *stand_ins(report.remaining.targets))
    return replace(report, trials=as_run_here(report.trials), notes=notes)


class _Fix:
    def __init__(self, job: Job, original: Model, request: FixRequest, left_out: Mapping[str, str]) -> None:
        """`left_out` has the summaries of searched-for rewrites that were refuted, each with how."""
        self._job, self._original, self._request = job, original, request
        self._left_out = frozenset(left_out)
        self.refuted_rewrites: dict[str, str] = {}
        """The same, from this attempt."""
        self._settings = job.settings(original)
        self._searched = [
            target for target in self._settings.targets if placing.can_be_searched(job.runtimes, target)
        ]
        self._changes: list[Change] = []
        self._claims: list[Claim] = []
        """Of the changes since the last of `_steps`."""
        self._steps: list[Step] = []
        self._repaired_rules: set[Rule] = set()
        self._searched_for: list[Claim] = []
        self._unsaturated: set[str] = set()
        """The results of integer products that a change has made exact on every CPU."""
        self._notes = [
            f"left out ({summary}), which failed verification: {how}" for summary, how in left_out.items()
        ]
        self._pinned: Model | None = None
        self._examined = Examined(original)
        self._examined_targets: list[Target] = []
        self._placements_before: dict[Target, Callable[[], Placement]] = {}

    @cached_property
    def _before(self) -> Linter:
        return Linter(self._original, replace(self._settings, pins=Pins()), self._job.runtimes)

    def run(self) -> FixReport:
        try:
            final = self._rewrite()
            # Verification runs a changed model anyway, so that is examined only once it has failed there.
            is_unexamined = final.model is self._original and not self._examined_targets
            if is_unexamined and not workarounds.errors_of(final.linter):
                final = self._worked_around(final, workarounds.ends_of(self._settings.targets))
            return self._concluded(final)
        except NoConvergence as error:
            return FixReport(label(self._original), report_on(self._job, self._before), failure=str(error))

    def _concluded(self, final: Repaired) -> FixReport:
        """Where verification fails on a target, look for a fault there that no rule knows."""
        while True:
            refusal: UsageError | None = None
            try:
                report = self._judged(final)
                failed = [trial.target for trial in report.trials if trial.status == "failed"]
            except InputsRefused as error:
                refusal, failed = error, list(self._settings.targets)
            targets = [t for t in self._settings.targets if workarounds.is_among(t, failed)]
            targets = [t for t in workarounds.ends_of(targets) if t not in self._examined_targets]
            result = self._worked_around(final, targets) if targets and not self.refuted_rewrites else None
            if result is None or (result is final and not self._examined.has_errors):
                if refusal:
                    raise refusal
                return report
            final = result

    def _worked_around(self, start: Repaired, targets: Sequence[Target]) -> Repaired:
        self._examined_targets += targets
        if not any(rule in self._settings.rules for rule in workarounds.RULES):
            return start
        feeds, is_changed = user_feeds(start.model, self._settings), start.model is not self._original
        examination = Examination(
            self._job.runtimes, self._settings, feeds, self._request.unsafe, self._left_out, is_changed
        )
        self._examined = found = examination.run(start.linter.facts, targets, self._examined.faults)
        if not found.applied:
            return start
        self._changes += found.changes
        self._notes += found.notes
        self._claims += found.claims
        self._searched_for += found.claims
        if self._steps and found.faults.in_kernel:
            self._steps = [replace(step, has_errors=True) for step in self._steps]
        linter = self._lint(found.model.copy())
        return self._noted(self._repaired(Repaired(found.model, linter), unsafe=self._request.unsafe))

    def _judged(self, final: Repaired) -> FixReport:
        tidy_up_during_next_job(self._job.runtimes, final.model)
        remaining = report_on(self._job, final.linter)
        remaining = replace(remaining, findings=tuple(filter(self._still_holds, remaining.findings)))
        # A rule that has found an error says more than the session does.
        if self._examined.unrepaired and not _errors_in(remaining):
            shown = to_findings(self._examined.unrepaired, self._settings)
            remaining = replace(remaining, findings=(*shown, *remaining.findings))
        samples = user_samples(final.model, self._settings)
        faults = (
            [] if _errors_in(remaining) else half_faults(final.linter, samples, unsafe=self._request.unsafe)
        )
        curable = [fault for fault in faults if fault.found.problem.repair and self._request.unsafe]
        if not curable:
            shown = to_findings([fault.found for fault in faults], self._settings)
            remaining = replace(remaining, findings=(*shown, *remaining.findings))
        report = FixReport(label(self._original), remaining, tuple(self._changes), notes=tuple(self._notes))
        if errors := _errors_in(remaining):
            return replace(report, failure=f"{plural(len(errors), 'error')} cannot be repaired")
        if final.model is not self._original:
            names = (label(self._original), str(self._request.output or "fixed"))
            changed = diff(self._original, final.model, names) if self._request.diff else None
            report = replace(report, plans=self._plans(final.linter), diff=changed)
            if worse := self._harm(final.linter) or self._new_miscomputation(final.linter):
                return replace(report, failure=worse)
        else:
            report = replace(report, trials=tuple(self._examined.trials))
        if curable or self._request.precision:
            return self._with_precision(report, final, curable, samples)
        return self._prove_and_write(report, final, self._request.output)

    def _still_holds(self, finding: Finding) -> bool:
        """The search has seen the placement on a provider that no rule predicts."""
        is_seen = set(finding.targets) <= set(self._searched)
        return not (is_seen and finding.code == placement_not_checked.RULE.code)

    def _with_precision(
        self, report: FixReport, final: Repaired, faults: Sequence[HalfFault], samples: Sequence[Feeds] | None
    ) -> FixReport:
        """The other changes are verified first, while they can still be compared closely."""
        report, request = self._prove_and_write(report, final, None), self._request
        if report.failure:
            return report
        ran = [trial for trial in report.trials if trial.status == "passed" and report.changes]
        report = replace(report, trials=tuple(replace(t, detail=f"before float16: {t.detail}") for t in ran))
        tolerance = HALF_PRECISION if request.tolerance is None else request.tolerance
        stage = PrecisionFix(
            self._job, self._settings, self._original, samples, tolerance, request.output, request.diff
        )
        if request.precision and not (faults and has_half_types(final.linter.facts)):
            return stage.convert(report, final.linter.facts)
        return stage.repair(report, faults[0], final.linter)

    def _lint(self, model: Model) -> Linter:
        return placing.lint(self._job.runtimes, self._settings, model)

    def _rewrite(self) -> Repaired:
        pins = self._settings.pins
        # Without pins, the first plan that the repairs ask for is that of the original.
        for target in self._searched if pins.dims or pins.shapes or pins.values else ():
            work = partial(placing.placement_of, self._original, target)
            self._placements_before[target] = in_pauses(self._job.runtimes, self._original, work)
        model = self._pinned = pin_dims.pin(self._original, pins)
        if model is self._original:
            self._placements_before.clear()
        if shapes := describe_pins(self._original, model):
            self._changes.append(Change(pin_dims.FIXER.name, f"pin {shapes}"))
        for name in sorted(fixed_inputs(model).keys() - fixed_inputs(self._original).keys()):
            summary = f"fix input {quote(name)} at {self._settings.pins.values[name]}, and remove it"
            self._changes.append(Change(pin_dims.FIXER.name, summary))
        result = self._noted(self._safely_repaired(model))
        if self._request.unsafe:
            result = self._noted(self._repaired(result, unsafe=True))
        if workarounds.is_due_early(result.linter):
            result = self._worked_around(result, workarounds.ends_of(self._settings.targets))
        for target, move in product(self._searched, placing.MOVES):
            result = self._noted(self._placed(result, target, move))
        if self._request.simplify:
            result = self._noted(self._repaired(self._simplified(result), unsafe=self._request.unsafe))
        return result

    def _noted(self, result: Repaired) -> Repaired:
        """Keep the model as a step for verification, if anything has changed since the last."""
        last = self._steps[-1].model if self._steps else self._original
        if result.model is not last:
            self._steps.append(Step(result.model, self._claims, has_errors=_has_errors(result.linter)))
            self._claims = []
        return result

    def _safely_repaired(self, pinned: Model) -> Repaired:
        first = self._lint(pinned.copy())
        result = self._repaired(Repaired(pinned, first), unsafe=False)
        for target in self._settings.targets if pinned is self._original else ():
            if plan := first.subject(target).plan_if_made:
                self._before.subject(target).adopt(plan)
        return result

    def _repaired(self, start: Repaired, *, unsafe: bool) -> Repaired:
        result = repair(start.model, self._lint, unsafe=unsafe, linter=start.linter)
        keys = [
            (fix.fixer.name, found.rule.code, fix.safety, found.problem.cause or fix)
            for found, fix in result.applied
        ]
        first = dict(zip(keys[::-1], result.applied[::-1], strict=True))
        self._changes += [
            Change(key[0], first[key][1].summary, key[2], key[1], n, kind=key[0])
            for key, n in Counter(keys).items()
        ]
        self._claims += [fix.claim() for _, fix in result.applied]
        for _, fix in result.applied:
            if fix.fixer is unsigned_weights.FIXER:
                self._unsaturated |= fix.claim().tensors
        self._repaired_rules |= {found.rule for found, _ in result.applied}
        return Repaired(result.model, result.linter)

    def _placed(self, start: Repaired, target: Target, move: placing.Move) -> Repaired:
        unsafe = self._request.unsafe
        placed = placing.place(start, target, move, unsafe=unsafe, left_out=self._left_out)
        self._notes += [note for note in dict.fromkeys(placed.notes) if note not in self._notes]
        if not placed.applied:
            return start
        counts, code = Counter(each.change for each in placed.applied), placing.placement_rule(target).code
        self._changes += [replace(change, code=code, count=n) for change, n in counts.items()]
        for each in placed.applied:
            self._claims.append(each.claim)
            self._searched_for.append(each.claim)
            if each.fixer is dequantize.FIXER:
                self._unsaturated |= each.claim.tensors
        return self._repaired(placed.result, unsafe=unsafe)

    def _simplified(self, start: Repaired) -> Repaired:
        try:
            model = simplify.simplify(self._job.runtimes, start.model)
        except simplify.NotSimplified as error:
            self._notes.append(f"not simplified: {error}")
            return start
        linter = self._lint(model.copy())
        counts = len(start.linter.facts.nodes), len(linter.facts.nodes)
        self._changes.append(
            Change(simplify.FIXER.name, f"onnxsim: {plural(counts[0], 'node')} became {counts[1]}")
        )
        self._claims.append(Claim(self._changes[-1].summary))
        return Repaired(model, linter)

    def _harm(self, after: Linter) -> str | None:
        """With several providers: one that had no repair of its own, and is worse off than with
        pins alone.
        """
        targets, codes = self._settings.targets, {change.code for change in self._changes}
        repaired = [rule for rule in self._settings.rules if rule.code in codes]
        helped = {provider for rule in repaired for provider in rule.providers()}
        unhelped = [target for target in targets if target.provider not in helped]
        if not (helped and unhelped) or self._pinned is None:
            return None
        before = self._lint(self._pinned)
        for target in unhelped:
            if _is_worse(before, after, target):
                return f"the repairs would make the model worse for {target}; fix it for each target apart"
        return None

    def _new_miscomputation(self, after: Linter) -> str | None:
        """A provider's rule that only warns of wrong values stops no fix, unless the fix is their cause."""
        rules = [rule for rule in self._settings.rules if rule.effect == "wrong" and not rule.is_general]
        for found in after.find(rules):
            if found.severity is Severity.WARNING and not self._before.find([found.rule], [found.target]):
                return f"the repairs would cause {found.rule.code} on {found.target}"
        return None

    def _plans(self, after: Linter) -> tuple[PlanChange, ...]:
        changes = []
        for target in self._searched:
            started = self._placements_before.get(target)
            old = started() if started else self._before.subject(target).plan.placement
            new = after.subject(target).plan
            changes.append(
                PlanChange(target, old, new.placement, support_of(target).alternative(new), new.evidence)
            )
        return tuple(changes)

    def _prove_and_write(self, report: FixReport, final: Repaired, output: Path | None) -> FixReport:
        is_changed = final.model is not self._original
        if output is None or not (is_changed or self._request.write_unchanged):
            output = None
        with ExitStack() as stack:
            written = stack.enter_context(draft(final.model, output, self._original)) if output else None
            if is_changed:
                if written and self._original.path:
                    sizes = file_bytes(self._original), file_bytes(read_model(written.path))
                    report = replace(report, file_bytes=sizes)
                report = self._verified(report, final, written.path if written else None)
                if not report.verified:
                    return replace(report, failure="the result failed verification")
            if written:
                written.publish()
                if written.note:
                    report = replace(report, notes=(*report.notes, written.note))
        return replace(report, output=output, model=None if output else final.model)

    def _verified(self, report: FixReport, final: Repaired, file: Path | None) -> FixReport:
        facts = final.linter.facts
        if file and file.suffix.lower() in TEXT_FORMATS:
            # ONNX Runtime opens no text, so it gets what the text is read as.
            facts, file = Facts(read_model(file)), None
        control = self._as_control(
            pin_dims.with_inputs_fixed(self._original, self._settings.pins), final.model
        )
        original = self._before.facts if control is self._original else Facts(control)
        steps = [replace(step, model=self._as_control(step.model, final.model)) for step in self._steps[:-1]]
        steps += self._steps[-1:]
        gained = [plan.target for plan in report.plans if plan.after.is_better_than(plan.before)]
        # Only a fused op says what its lengths and positions must be.
        is_unfused = any(change.fixer == unfuse_attention.FIXER.name for change in self._changes)
        inputs_from = Facts(self._pinned) if is_unfused and self._pinned else None
        verifier = Verifier(
            self._job.runtimes,
            Models(original, steps, facts, file, self._examined.faults, gained, inputs_from),
            self._settings.targets,
            self._is_original_right_on,
            user_feeds(final.model, self._settings),
        )
        trials = verifier.verify()
        if verifier.refuted:
            suspects = _suspects(self._searched_for, verifier.refuted.tensors)
            self.refuted_rewrites = {claim.summary: str(verifier.refuted) for claim in suspects}
        report = replace(report, trials=tuple(trials))
        return replace(report, speeds=verifier.speeds()) if report.verified else report

    def _as_control(self, model: Model, result: Model) -> Model:
        if any(change.fixer in CHANGE_THE_INTERFACE for change in self._changes):
            model = with_interface_of(model, result)
        return without_saturation(model, self._unsaturated)

    def _is_original_right_on(self, target: Target) -> bool:
        for found in self._before.find(self._repaired_rules, [target]):
            repair = found.problem.repair
            if repair and repair.is_miscomputed:
                return False
            # Results that were NaN are left out of the comparison, so those faults spoil no control.
            keeps_control = repair is not None and (repair.cures_non_finite or repair.runs_as_written)
            if found.severity is Severity.ERROR and not keeps_control:
                return False
        return True


def _suspects(claims: Sequence[Claim], tensors: Collection[str]) -> Sequence[Claim]:
    """Those that changed one of these tensors, or else the whole model. All, where no place is known."""
    if not tensors:
        return claims
    local = [claim for claim in claims if not (claim.tensors | claim.enclosing).isdisjoint(tensors)]
    return local or [claim for claim in claims if not claim.tensors]


def _errors_in(report: CheckReport) -> list[Finding]:
    errors = (finding for finding in report.findings if finding.severity is Severity.ERROR)
    return [finding for finding in errors if finding.code != budget_exceeded.RULE.code]


def _has_errors(linter: Linter) -> bool:
    """On the CPU, where a step is run."""
    rules = [rule for rule in linter.settings.rules if may_repair(rule) and rule.is_general]
    return any(found.severity is Severity.ERROR for found in linter.find(rules))


def _is_worse(before: Linter, after: Linter, target: Target) -> bool:
    if _alarms(after, target) - _alarms(before, target):
        return True
    if not target.provider.is_predicted:
        return False
    old, new = before.subject(target).plan, after.subject(target).plan
    return not old.failures and old.placement.is_better_than(new.placement)


def _alarms(linter: Linter, target: Target) -> set[str]:
    found = linter.find(targets=[target])
    return {each.rule.code for each in found if each.severity is not Severity.INFO}
