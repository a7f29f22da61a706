"""Run the rules on a model, and fold their problems into findings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from onnxlint.config.settings import Settings
from onnxlint.facts import Facts
from onnxlint.findings import Evidence, Finding, Fix, Safety, Severity
from onnxlint.model.model import Model
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target


@dataclass(frozen=True, eq=False)
class Found:
    rule: Rule
    problem: Problem
    target: Target

    @property
    def severity(self) -> Severity:
        """The rule's own judgement, before the user's settings."""
        return self.problem.severity or self.rule.severity


class Linter:
    """One model under its settings. No rule runs twice for a target."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        runtimes: Runtimes,
        *,
        probe: bool = False,
        feeds: Feeds | None = None,
    ) -> None:
        self.facts = Facts(model)
        self.settings = settings
        self._runtimes, self._probe, self._feeds = runtimes, probe, feeds
        self._subjects: dict[Target, Subject] = {}
        self._problems: dict[tuple[Rule, Target | None], list[Problem]] = {}

    def subject(self, target: Target) -> Subject:
        if target not in self._subjects:
            self._subjects[target] = Subject(
                target, self._runtimes, self.facts, self._probe, self._feeds, self.settings.budget
            )
        return self._subjects[target]

    def find(
        self, rules: Iterable[Rule] | None = None, targets: Sequence[Target] | None = None
    ) -> list[Found]:
        ordered = sorted(self.settings.rules if rules is None else rules, key=lambda rule: rule.vagueness)
        return [found for target in targets or self.settings.targets for found in self._on(target, ordered)]

    def _on(self, target: Target, rules: Sequence[Rule]) -> list[Found]:
        found: list[Found] = []
        least_vague_error = None
        for rule in rules:
            if least_vague_error is None or rule.vagueness <= least_vague_error:
                own = [Found(rule, problem, target) for problem in self._run(rule, target)]
                if least_vague_error is None and any(f.severity is Severity.ERROR for f in own):
                    least_vague_error = rule.vagueness
                found += own
        if self._probe:
            found = self._confirmed(found, target)
        return [f for f in found if not self.is_ignored(f)]

    def is_ignored(self, found: Found) -> bool:
        return self.settings.ignores(found.rule, _names(found.problem))

    def _run(self, rule: Rule, target: Target) -> list[Problem]:
        if rule.check is None or (rule.eps and target.ep not in rule.eps):
            return []
        key = (rule, None if rule.is_universal else target)
        if key not in self._problems:
            self._problems[key] = list(rule.check(self.subject(target)))
        return self._problems[key]

    def _confirmed(self, found: list[Found], target: Target) -> list[Found]:
        """A predicted error is observed if the real session failed with it."""
        subject = self.subject(target)
        ran = [f for f in found if not f.rule.eps or subject.probed_target == target]
        errors = [f for f in ran if f.severity is Severity.ERROR]
        session = subject.session
        if session is None or subject.bench.observe(subject.probed_target).ok:
            return found
        named = [
            f for f in errors if any(len(name) > 1 and name in session.message for name in _names(f.problem))
        ]
        shown = set(named or errors[:1] * (len(errors) == 1))
        return [
            replace(f, problem=replace(f.problem, evidence=Evidence.OBSERVED)) if f in shown else f
            for f in found
        ]


def _names(problem: Problem) -> list[str]:
    return [name for name in (problem.node and problem.node.name, problem.tensor) if name]


def to_findings(found: Iterable[Found], settings: Settings) -> tuple[Finding, ...]:
    """One finding for each cause, with all the targets that it affects. The gravest come first."""
    by_cause: dict[object, list[Found]] = {}
    found = list(found)
    alarms = {(item.rule, item.problem.node) for item in found if item.severity is not Severity.INFO}
    for item in found:
        problem = item.problem
        if item.severity is Severity.INFO and problem.node and (item.rule, problem.node) in alarms:
            continue  # a note about other releases, and those are targets too
        cause = (
            (problem.message, problem.node, problem.tensor, problem.position)
            if problem.cause is None
            else problem.cause
        )
        by_cause.setdefault((item.rule, item.target, item.severity, cause), []).append(item)
    merged: dict[Finding, list[Target]] = {}
    for group in by_cause.values():
        merged.setdefault(_finding(group, settings), []).append(group[0].target)
    findings = (
        replace(finding, targets=tuple(dict.fromkeys(targets))) for finding, targets in merged.items()
    )
    return tuple(sorted(findings, key=lambda finding: (finding.severity.rank, finding.line or 0)))


def _finding(group: list[Found], settings: Settings) -> Finding:
    rule, problem = group[0].rule, group[0].problem
    is_safe = all(item.problem.repair is None or item.problem.repair.safety is Safety.SAFE for item in group)
    repair, safety = problem.repair, Safety.SAFE if is_safe else Safety.UNSAFE
    line, column = problem.position or (None, None)
    # A note about other releases stays a note, whatever the user makes of the rule.
    is_aside = group[0].severity is Severity.INFO and rule.severity is not Severity.INFO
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
        count=len({(item.problem.node, item.problem.tensor, item.problem.position) for item in group}),
        fix=Fix(safety, repair.summary, repair.flags) if repair else None,
    )
