"""Try one case after another, and shrink each new fault into a group."""

from collections.abc import Sequence
from random import Random

import numpy as np
import onnx

from onnxlint.releases import Release

from .cases import Case, Generator, make_case
from .choices import Unfit
from .groups import Findings, Group, essential
from .trials import Sessions, Symptom, Trial

# More groups than this with one symptom are mostly one cause in many guises.
_MOST_GROUPS_ALIKE = 12
# Each step of shrinking a crash starts a process, which costs as much as a hundred sessions.
_MOST_CRASHES_ALIKE = 2


class Search:
    def __init__(
        self, sessions: Sessions, findings: Findings, releases: Sequence[Release], *, false_alarms: bool
    ) -> None:
        self._sessions, self._findings, self._false_alarms = sessions, findings, false_alarms
        self._releases = sorted(releases, reverse=True)
        self._newest = self._releases[0]

    def try_next(self, generators: Sequence[Generator]) -> list[Group]:
        """Returns the groups that are new."""
        random = Random(self._findings.next_seed)
        self._findings.next_seed += 1
        [generator] = random.choices(generators, [generator.weight for generator in generators])
        try:
            trial = Trial(self._sessions, make_case(generator, random))
        except Unfit:
            return []
        releases = [release for release in self._releases if trial.loads_on(release)]
        if not releases:
            return []
        self._findings.totals["graphs"] += 1
        symptoms: dict[Symptom, Release] = {}
        for release in releases:
            if symptom := trial.symptom(release, self._newest):
                symptoms.setdefault(symptom, release)
        if self._false_alarms:
            release = random.choice(releases)
            if symptom := trial.false_alarm(release, self._newest):
                symptoms[symptom] = release
        new = [self._record(trial, symptom, release) for symptom, release in symptoms.items()]
        return [group for group in new if group]

    def _record(self, trial: Trial, symptom: Symptom, release: Release) -> Group | None:
        case, findings = trial.case, self._findings
        for group in findings.like(case.generator.name, symptom):
            is_covered = group.needs.items() <= case.choices.items() and release.minor in group.fails_on
            if is_covered and trial.shows(group.symptom, release, self._newest):
                group.count += 1
                return None
        rules = self._rules(case, symptom, release)
        for group in findings.like(case.generator.name, symptom):
            if rules and group.rules == rules:
                group.count += 1
                return None
        suspects = findings.crashing_optimizers() if symptom.effect == "crash" else []
        symptom = trial.blame(release, symptom, suspects)
        alike = list(findings.like(case.generator.name, symptom))
        if self._has_enough(alike, symptom):
            findings.totals["faults not shrunk"] += 1
            return None
        smallest = self._shrink(trial, symptom, release)
        for group in alike:
            if (
                group.needs.keys() == essential(smallest.case.choices).keys()
                and release.minor in group.fails_on
            ):
                group.count += 1
                return None
        return self._new_group(smallest, symptom, release)

    def _has_enough(self, alike: Sequence[Group], symptom: Symptom) -> bool:
        if symptom.effect != "crash":
            return sum(not group.rules for group in alike) >= _MOST_GROUPS_ALIKE
        if symptom.optimizers:
            alike = [group for group in self._findings.groups if group.symptom == symptom]
        return sum(not group.rules for group in alike) >= _MOST_CRASHES_ALIKE

    def _shrink(self, trial: Trial, symptom: Symptom, release: Release) -> Trial:
        """Take back each choice that the fault does not need, until none is left to take back."""
        tried = set()
        while name := next((name for name in reversed(trial.case.choices) if name not in tried), None):
            tried.add(name)
            rest = {other: value for other, value in trial.case.choices.items() if other != name}
            try:
                smaller = Trial(self._sessions, make_case(trial.case.generator, rest))
            except Unfit:
                continue
            if smaller.shows(symptom, release, self._newest):
                trial = smaller
                # What was needed to keep the larger graph valid may now go.
                tried.clear()
        return trial

    def _new_group(self, trial: Trial, symptom: Symptom, release: Release) -> Group:
        fails_on, _ = verdicts(trial, self._releases, symptom)
        case, groups = trial.case, self._findings.groups
        rules = self._rules(case, symptom, release)
        group = Group(
            len(groups),
            case.generator.name,
            symptom,
            case.choices,
            release.minor,
            rules,
            fails_on,
            case.tolerance,
            case.slack,
        )
        groups.append(group)
        self._write(case, group)
        return group

    def _rules(self, case: Case, symptom: Symptom, release: Release) -> list[str]:
        return [] if symptom.part == "rules" else self._sessions.rules_against(case, release)

    def _write(self, case: Case, group: Group) -> None:
        onnx.save(case.model, self._findings.folder / f"{group.number}.onnx")
        np.savez(self._findings.folder / f"{group.number}.npz", allow_pickle=False, **case.feeds)


def verdicts(trial: Trial, releases: Sequence[Release], symptom: Symptom) -> tuple[list[int], list[int]]:
    """The minor releases that have a fault in the same part, and those that run the case without one."""
    fails_on, passes_on, newest = [], [], max(releases)
    for release in sorted(filter(trial.loads_on, releases)):
        seen = (trial.false_alarm if symptom.part == "rules" else trial.symptom)(release, newest)
        if seen and seen.part == symptom.part:
            fails_on.append(release.minor)
        elif trial.outcome(release, "disable").outputs is not None:
            passes_on.append(release.minor)
    return fails_on, passes_on
