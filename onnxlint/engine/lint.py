"""Run the rules on a model, and fold their problems into findings."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from onnxlint.config.settings import Settings
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.engine.hiding import Errors, names
from onnxlint.engine.places import Places, identity_of
from onnxlint.facts import Facts
from onnxlint.findings import Evidence, Finding, Fix, Safety, Severity
from onnxlint.model.model import Model
from onnxlint.placement.search import State
from onnxlint.rules import Problem, Rule, Subject, require_problems
from onnxlint.rules.sessions import result_is_nan, results_differ, session_fails
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target

SESSION_RULES = (session_fails.RULE, results_differ.RULE, result_is_nan.RULE)
STOPS_AT_IGNORED = "the session stops at an error that the settings ignore, so it shows nothing more"


@dataclass(frozen=True, eq=False)
class TargetProblem:
    rule: Rule
    problem: Problem
    target: Target
    is_confirmed: bool = False
    """Whether a real session has failed with it."""

    @property
    def severity(self) -> Severity:
        """The rule's own judgement, before the user's settings."""
        return self.problem.severity or self.rule.severity


class Linter:
    """One model under its settings. No rule runs twice for a target."""

    def __init__(
        self,
        model: Model | Facts,
        settings: Settings,
        runtimes: Runtimes,
        *,
        probe: bool = False,
        samples: Sequence[Feeds] | None = None,
    ) -> None:
        self.facts = model if isinstance(model, Facts) else Facts(model)
        self.settings = settings
        self.with_sessions: Collection[Target] = settings.targets if probe else ()
        """The targets on which a real session backs the rules. Set it before the first search."""
        self.stopped_at_ignored: set[Target] = set()
        """The targets whose session fails with an error that is not reported."""
        silenced = settings.ignored_rules.difference(settings.rules, SESSION_RULES)
        self._silenced = [] if probe else sorted(silenced, key=lambda rule: rule.code)
        self._experiments: dict[Target, Experiment] = {}
        self._runtimes, self._probe, self._samples = runtimes, probe, samples
        self._subjects: dict[Target, Subject] = {}
        self._problems: dict[tuple[Rule, Target | None], list[Problem]] = {}

    def subject(self, target: Target) -> Subject:
        if target not in self._subjects:
            self._subjects[target] = Subject(
                target,
                self._runtimes,
                self.facts,
                self._probe,
                self._samples[0] if self._samples else None,
                self.settings.budget,
                target in self.with_sessions,
                self._experiments,
                partial(self._foresee, target),
                self._samples,
            )
        return self._subjects[target]

    def _foresee(self, target: Target, unsafe: bool) -> State | None:
        from onnxlint.engine.placing import foresee  # it lints in turn

        return foresee(self, target, unsafe=unsafe)

    def find(
        self, rules: Iterable[Rule] | None = None, targets: Sequence[Target] | None = None
    ) -> list[TargetProblem]:
        chosen = list(self.settings.rules if rules is None else rules)
        return [
            found for target in targets or self.settings.targets for found in self._all_on(target, chosen)
        ]

    def _all_on(self, target: Target, rules: list[Rule]) -> list[TargetProblem]:
        found = self._on(target, _by_vagueness(rules))
        if self._silenced and any(item.rule in SESSION_RULES for item in found):
            # What the user has ignored must not come back under the code of a session.
            return self._on(target, _by_vagueness([*rules, *self._silenced]))
        return found

    def find_to_repair(self, rules: Iterable[Rule], *, unsafe: bool) -> list[TargetProblem]:
        """Like `find`, but vaguer rules wait while an error can be repaired: their facts are sounder then."""

        def can_be_repaired(found: TargetProblem) -> bool:
            repair = found.problem.repair
            is_allowed = repair and repair.apply and (unsafe or repair.safety is Safety.SAFE)
            return bool(is_allowed) and not self.is_ignored(found)

        chosen = _by_vagueness(rules)
        return [f for target in self.settings.targets for f in self._on(target, chosen, can_be_repaired)]

    def _on(
        self,
        target: Target,
        levels: list[list[Rule]],
        ends_search: Callable[[TargetProblem], bool] = lambda f: False,
    ) -> list[TargetProblem]:
        found: list[TargetProblem] = []
        errors = Errors(self.subject(target))
        for rules in levels:
            new = [
                TargetProblem(r, problem, target) for r in rules for problem in self._run(r, target, errors)
            ]
            for item in new:
                found += self._unless_hidden(item, errors)
            new_errors = [item for item in new if item.severity is Severity.ERROR]
            if any(map(ends_search, new_errors)):
                break
            for item in new_errors:
                errors.add(item.rule, item.problem)
        if target in self.with_sessions:
            found = _without_repeats(self._confirmed(found, target))
        return [f for f in found if not self.is_ignored(f)]

    def _unless_hidden(self, item: TargetProblem, errors: Errors) -> list[TargetProblem]:
        if not errors or not errors.hide(item.rule, item.problem):
            return [item]
        session = self.subject(item.target).session if item.target in self.with_sessions else None
        if item.rule.evidence is Evidence.OBSERVED and session and not session.ok and not item.problem.tensor:
            causes = (TargetProblem(*cause, item.target) for cause in errors.explaining(item.problem))
            if all(map(self.is_ignored, causes)):
                self.stopped_at_ignored.add(item.target)
                if self._probe:
                    note = Problem(STOPS_AT_IGNORED, detail=session.message, severity=Severity.INFO)
                    return [replace(item, problem=note)]
        return []

    def is_ignored(self, found: TargetProblem) -> bool:
        is_silenced = found.target in self.with_sessions and found.rule in self._silenced
        return is_silenced or self.settings.ignores(found.rule, _names(found.problem))

    def _run(self, rule: Rule, target: Target, errors: Errors) -> list[Problem]:
        if rule.check is None or not rule.is_for(target.provider):
            return []
        key = (rule, None if rule.is_universal else target)
        if key not in self._problems:
            problems: list[Problem] = []
            try:
                problems.extend(rule.check(self.subject(target)))
            except Exception as error:
                # A vaguer rule may count on a graph that is sound.
                if not errors:
                    raise
                message = "this rule could not finish, as the model has other errors"
                problems.append(Problem(message, because=str(error) or None, severity=Severity.INFO))
            require_problems(rule, problems)
            self._problems[key] = problems
        return self._problems[key]

    def _confirmed(self, found: list[TargetProblem], target: Target) -> list[TargetProblem]:
        """A predicted error is observed if the real session failed with it."""
        subject = self.subject(target)
        session = subject.session
        if session is None or subject.experiment.observe(subject.probed_target).ok:
            return found
        ran = [f for f in found if f.rule.is_general or subject.probed_target == target]
        suspects = [
            f for f in ran if f.severity is Severity.ERROR and (f.problem.node or not f.problem.evidence)
        ]
        confirmed = {f for f in suspects if names(session.message, f.problem)}
        if not confirmed and len(suspects) == 1:
            confirmed = set(suspects)
        return [replace(f, is_confirmed=True) if f in confirmed else f for f in found]


def _without_repeats(found: list[TargetProblem]) -> list[TargetProblem]:
    """Short of an error, what a session shows at a node adds nothing to a rule's finding there."""
    explained = {f.problem.node for f in found if f.rule not in SESSION_RULES and f.problem.node}
    return [
        f
        for f in found
        if f.rule not in SESSION_RULES or f.severity is Severity.ERROR or f.problem.node not in explained
    ]


def _by_vagueness(rules: Iterable[Rule]) -> list[list[Rule]]:
    levels: dict[int, list[Rule]] = {}
    for rule in rules:
        levels.setdefault(rule.vagueness, []).append(rule)
    return [levels[vagueness] for vagueness in sorted(levels)]


def _names(problem: Problem) -> list[str]:
    return [name for name in (problem.node and problem.node.name, problem.tensor) if name]


def to_findings(
    found: Iterable[TargetProblem], settings: Settings, facts: Facts | None = None
) -> tuple[Finding, ...]:
    """One finding for each cause, with all the targets that it affects. The gravest come first."""
    by_cause: dict[object, list[TargetProblem]] = {}
    found = list(found)
    alarms = {(f.rule, f.problem.node or f.problem.tensor) for f in found if f.severity is not Severity.INFO}
    for item in found:
        problem = item.problem
        at = problem.node or problem.tensor
        if item.severity is Severity.INFO and at and (item.rule, at) in alarms:
            continue  # a note about other releases, and those are targets too
        cause = (
            (problem.message, problem.node, problem.tensor, problem.position)
            if problem.cause is None
            else problem.cause
        )
        by_cause.setdefault((item.rule, item.target, item.severity, cause), []).append(item)
    merged: dict[Finding, list[TargetProblem]] = {}
    places = Places(facts)
    for group in by_cause.values():
        merged.setdefault(_finding(group, settings, places), []).extend(group)
    findings = (_on_targets(finding, group) for finding, group in merged.items())
    return tuple(sorted(findings, key=lambda finding: (finding.severity.rank, finding.line or 0)))


def _on_targets(finding: Finding, group: list[TargetProblem]) -> Finding:
    """It is observed if a session has confirmed it on each target, which for a range is seldom so."""
    targets = tuple(dict.fromkeys(item.target for item in group))
    confirmed = {item.target for item in group if item.is_confirmed}
    evidence = Evidence.OBSERVED if confirmed.issuperset(targets) else finding.evidence
    return replace(finding, targets=targets, evidence=evidence)


def _finding(group: list[TargetProblem], settings: Settings, places: Places) -> Finding:
    rule, problem = group[0].rule, group[0].problem
    is_safe = all(item.problem.repair is None or item.problem.repair.safety is Safety.SAFE for item in group)
    repair, safety = problem.repair, Safety.SAFE if is_safe else Safety.UNSAFE
    line, column = problem.position or (None, None)
    # A note about other releases stays a note, whatever the user makes of the rule.
    is_aside = group[0].severity is Severity.INFO and rule.severity is not Severity.INFO
    distinct = {(item.problem.node, item.problem.tensor, item.problem.position): item for item in group}
    return Finding(
        rule.code,
        rule.name,
        group[0].severity if is_aside else settings.severities.get(rule, group[0].severity),
        problem.message,
        problem.evidence or rule.evidence,
        node=problem.node.name if problem.node else None,
        op_type=problem.node.op_type if problem.node else None,
        tensor=problem.tensor,
        scope=problem.node.scope.path if problem.node else None,
        line=line,
        column=column,
        because=problem.because,
        advice=problem.advice,
        fixed_in=problem.fixed_in,
        count=len(distinct),
        extent=problem.extent,
        places=tuple(places.of(item.problem) for item in distinct.values()),
        identity=identity_of(problem),
        fix=Fix(safety, repair.summary, repair.flags) if repair else None,
        detail=problem.detail,
    )
