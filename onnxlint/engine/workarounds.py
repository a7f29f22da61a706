"""The part of `fix` that needs no rule: ask real sessions, and work around what they show."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace

from onnxlint.config.settings import Settings
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.diagnosis.wording import describe_failure, own_words
from onnxlint.engine.lint import Linter, TargetProblem
from onnxlint.errors import ModelError, SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.model.functions import merge_calls, separate_calls, shared_calls
from onnxlint.model.model import Model
from onnxlint.reports import Change, Trial
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.providers import budget_exceeded
from onnxlint.rules.sessions import results_differ, session_fails
from onnxlint.rules.sessions.relevance import why_failure_says_nothing
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target
from onnxlint.verify.claims import Claim
from onnxlint.verify.repairs import Faults
from onnxlint.workarounds.edits import Edit
from onnxlint.workarounds.faults import Fault, find_fault, is_small
from onnxlint.workarounds.search import Search, Workaround

RULES = (session_fails.RULE, results_differ.RULE)
_MOST_ROUNDS = 8  # one fault may hide the next


@dataclass
class Examined:
    model: Model
    faults: Faults = field(default_factory=Faults)
    """What verification must know of those that were worked around."""
    applied: list[tuple[Rule, Edit]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unrepaired: list[TargetProblem] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    """How the sessions of the last model ended."""

    @property
    def changes(self) -> list[Change]:
        """One for the repeats of each pattern."""
        found: dict[Hashable, Change] = {}
        for rule, edit in self.applied:
            repair = edit.repair
            key = rule, repair.fixer, repair.safety, edit.pattern
            first = found.get(
                key, Change(repair.fixer.name, repair.summary, repair.safety, rule.code, count=0)
            )
            found[key] = replace(first, count=first.count + 1)
        return list(found.values())

    @property
    def has_errors(self) -> bool:
        return any(found.severity is Severity.ERROR for found in self.unrepaired)

    @property
    def claims(self) -> list[Claim]:
        return [edit.repair.claim() for _, edit in self.applied]


def ends_of(targets: Sequence[Target]) -> list[Target]:
    """For each provider, the oldest and the newest release."""
    by_provider: dict[object, list[Target]] = {}
    for target in sorted(targets, key=lambda target: target.release):
        by_provider.setdefault(target.kind, []).append(target)
    return list(dict.fromkeys(end for own in by_provider.values() for end in (own[0], own[-1])))


def errors_of(linter: Linter) -> list[TargetProblem]:
    """Those that do not depend on the provider."""
    rules = [rule for rule in linter.settings.rules if rule.is_general and rule is not budget_exceeded.RULE]
    return [found for found in linter.find(rules) if found.severity is Severity.ERROR]


def is_due_early(linter: Linter) -> bool:
    """Whether to ask sessions before the model is rewritten for providers and verified.

    Verification would not be reached past an error, and does not see a kernel that is silently wrong.
    """
    if errors := errors_of(linter):
        # No workaround stands in for a repair that was not asked for, or mends a broken file.
        return all(error.problem.repair is None and not error.rule.code.startswith("STR") for error in errors)
    return is_small(linter.facts)


def is_among(target: Target, failed: Sequence[Target]) -> bool:
    """A trial may have had the CPU in its place, and optimizations off."""
    return any(
        other.release == target.release and (other.is_cpu or other.ep == target.ep) for other in failed
    )


@dataclass(frozen=True)
class Examination:
    runtimes: Runtimes
    settings: Settings
    feeds: Feeds | None
    unsafe: bool
    left_out: Collection[str]
    """The summaries of repairs that verification has refuted."""
    needs_cpu: bool
    """Whether the model must work on the CPU even where that only stands in for another provider."""

    def run(self, facts: Facts, targets: Sequence[Target], earlier: Faults) -> Examined:
        """`earlier` are the faults that were worked around before."""
        result, asked_for = Examined(facts.model, earlier), {target: target for target in targets}
        for asked in targets:
            asked_for.setdefault(asked.on_cpu(), asked)
        experiments: dict[tuple[Facts, Target], Experiment] = {}
        for target in sorted(asked_for, key=lambda target: not target.is_cpu):
            try:
                if reason := why_unavailable(self.runtimes, target):
                    raise SetupError(reason)
                facts = self._examine(facts, target, asked_for[target], experiments, result)
            except (SetupError, ModelError) as error:
                result.trials.append(Trial(target, "not run", str(error)))
        if result.applied:
            result.model = facts.model.copy()
            merge_calls(result.model)
        return result

    def _examine(
        self,
        start: Facts,
        target: Target,
        asked: Target,
        experiments: dict[tuple[Facts, Target], Experiment],
        result: Examined,
    ) -> Facts:
        """Returns the facts of the model once it works on `target`; else those given."""
        facts, cpu, own = start, target.on_cpu(), Examined(start.model, result.faults)
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            experiment = experiments.get((facts, cpu)) or Experiment(self.runtimes, facts, [cpu], self.feeds)
            experiments[facts, cpu] = experiment
            subject = Subject(
                asked,
                self.runtimes,
                facts,
                not target.is_cpu,
                self.feeds,
                has_session=True,
                experiments={cpu: experiment},
            )
            fault = find_fault(experiment, target)
            if fault is None or not self._counts(fault, subject):
                result.trials.append(_trial(subject))
                break
            if shared_calls(facts.nodes):
                facts = Facts(_separated(facts.model))
                continue
            search = Search(fault, self.left_out)
            if self.settings.ignores(_rule_for(fault), [node.name for node in search.suspects[:1]]):
                break
            found = search.workaround() if rounds_left else None
            if found is None or not (found.is_safe or self.unsafe):
                left = _findings(fault, subject, search, found)
                result.unrepaired += left
                if any(each.severity is Severity.ERROR for each in left):
                    return start
                result.trials.append(_trial(subject))
                break
            own.applied += [(_rule_for(fault), edit) for edit in found.edits]
            own.notes.append(_description(fault, search))
            own.faults, facts = _with(own.faults, fault, found), Facts(found.model)
        result.applied += own.applied
        result.notes += own.notes
        result.faults = own.faults
        return facts if own.applied else start

    def _counts(self, fault: Fault, subject: Subject) -> bool:
        if _rule_for(fault) not in self.settings.rules:
            return False
        if fault.target == subject.target or self.needs_cpu:
            return True
        return not (fault.kind == "values" or fault.is_doubtful or why_failure_says_nothing(subject))


def _separated(model: Model) -> Model:
    copy = model.copy()
    separate_calls(copy)
    return copy


def _rule_for(fault: Fault) -> Rule:
    return results_differ.RULE if fault.seen.verdict == "differs" else session_fails.RULE


def _with(faults: Faults, fault: Fault, found: Workaround) -> Faults:
    feeds = (
        [*fault.experiment.feeds, *faults.feeds]
        if fault.is_doubtful
        else faults.feeds or fault.experiment.feeds
    )
    witnesses = [found.witness.target] if found.witness else []
    if found.is_like_control:
        if fault.experiment.observe(fault.target.on_cpu().at_level("disable")).ok:
            return replace(faults, feeds=feeds, in_optimizer=True)
        witnesses = [None]  # two Casts in a row are merged with optimizations off too
    return replace(faults, feeds=feeds, in_kernel=True, witnesses=[*faults.witnesses, *witnesses])


def _trial(subject: Subject) -> Trial:
    """For a model against which nothing counts."""
    experiment, target = subject.experiment, subject.probed_target
    seen = experiment.observe(target)
    if not seen.ok:
        return Trial(target, "not run", why_failure_says_nothing(subject) or str(seen))
    if not seen.session.outputs:
        return Trial(target, "passed", f"loads, and was not run: {experiment.why_not_run}")
    if experiment.control is None or target == experiment.control.target:
        return Trial(target, "passed", "runs")
    return Trial(target, "passed", "outputs match those with optimizations off")


def _findings(
    fault: Fault, subject: Subject, search: Search, unsafe: Workaround | None
) -> list[TargetProblem]:
    """As `check` words and grades them. `unsafe` is a workaround that was not allowed."""
    rule = _rule_for(fault)
    assert rule.check
    if fault.kind != "values":
        problems = list(rule.check(subject))
    elif unsafe or not fault.is_doubtful:
        severity = Severity.WARNING if fault.is_doubtful else None
        node = next(iter(search.suspects), None)
        problems = [Problem(_wrong_values(fault, search), node, severity=severity)]
    else:
        problems = []
    if problems and unsafe:
        problems[0] = replace(problems[0], repair=unsafe.edits[0].repair)
    if problems and not problems[0].advice and (other := fault.witnesses.working_release()):
        problems[0] = replace(problems[0], advice=f"it works on ONNX Runtime {other.release}")
    return [TargetProblem(rule, problem, subject.target) for problem in problems]


def _wrong_values(fault: Fault, search: Search) -> str:
    witness, who = fault.dissenters[0].target, next(iter(search.suspects), "the model")
    other = f"ONNX Runtime {witness.release}" if witness else "onnx's reference evaluator"
    return f"{who} gives other values than on {other}, with optimizations off too: {fault.seen.difference}"


def _description(fault: Fault, search: Search) -> str:
    """Of a fault that was worked around, since no rule's page explains the change."""
    if fault.kind == "values":
        what = _wrong_values(fault, search)
    elif fault.kind == "optimizer" and (diagnosis := search.diagnosis):
        what = f"{diagnosis.summary}; {diagnosis.cause}"
    else:
        session = fault.seen.session
        what = describe_failure(session, search.suspects[:1])
        if session.status == "error":
            what += f": {own_words(session.message)}"
    return f"without the change, on {fault.target}, {what}"
