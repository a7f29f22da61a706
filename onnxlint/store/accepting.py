"""Decide which of a file's findings the entries of a baseline cover.

An accepted place covers one place of the same rule: the node or tensor of that name, or else what a new
export has made of it. It covers no graver severity and no greater extent.
"""

import re
from collections import deque
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache

from onnxlint.findings import Extent, Finding, Place, Severity
from onnxlint.target import Target
from onnxlint.text import quoted_in

_MOST_TRIES = 20  # for one place, so that thousands of alike ones take no quadratic time


@dataclass(frozen=True)
class Entry:
    """One accepted finding."""

    code: str
    severity: Severity
    op_type: str
    providers: tuple[str, ...]
    count: int
    message: str
    places: tuple[Place, ...] | None
    """None in a baseline from before they were stored."""
    extent: Extent | None
    targets: tuple[str, ...]


@dataclass(eq=False)
class _Claim:
    """One place of a current finding, on one provider, that needs an accepted one."""

    finding: Finding
    ep: str
    place: Place
    is_covered: bool = False


@dataclass(eq=False)
class _Slot:
    entry: Entry
    ep: str
    place: Place
    is_taken: bool = False


def target_label(target: Target) -> str:
    return f"{target.provider_title} {target.release}"


def new_findings(
    findings: Sequence[Finding], entries: Sequence[Entry], read_names: Callable[[], Container[str]]
) -> list[Finding]:
    """`read_names` gives those of the nodes and tensors in the model. It is called only if needed."""
    return _Matcher(entries, cache(read_names)).new_among(findings)


@dataclass
class _Matcher:
    entries: Sequence[Entry]
    names: Callable[[], Container[str]]
    slots: list[_Slot] = field(default_factory=list)

    def new_among(self, findings: Sequence[Finding]) -> list[Finding]:
        for entry in self.entries:
            for ep in entry.providers:
                self.slots += [_Slot(entry, ep, place) for place in entry.places or ()]
        claims = [claim for finding in findings for claim in _claims_of(finding)]
        self._match(claims, _by_name, lambda old, new: True)
        self._match(claims, _by_number, self._may_be_renamed)
        self._match(claims, _by_pattern, self._may_be_renumbered)
        self._match_counts(claims)
        uncovered = {id(claim.finding) for claim in claims if not claim.is_covered}
        return [finding for finding in findings if id(finding) in uncovered or not self._is_within(finding)]

    def _is_within(self, finding: Finding) -> bool:
        """Against what was accepted for the same target, or for a new one, for any of its provider."""
        if finding.extent is None:
            return True
        what, amount = finding.extent
        entries = [entry for entry in self.entries if entry.code == finding.code]
        for target in finding.targets:
            measured = [e for e in entries if target.ep in e.providers and e.extent and e.extent.what == what]
            own = [entry for entry in measured if target_label(target) in entry.targets]
            limits = [entry.extent.amount for entry in own or measured if entry.extent]
            if not limits and any(entry.extent for entry in entries):
                return False  # it was over another budget
            if limits and amount > max(limits):
                return False
        return True

    def _match(
        self, claims: list[_Claim], key_of: Callable[[Place], Hashable], fits: Callable[[Place, Place], bool]
    ) -> None:
        free: dict[Hashable, deque[_Slot]] = {}
        # The mildest first, which leaves the graver ones to the findings that need them.
        for slot in sorted(self.slots, key=lambda slot: -slot.entry.severity.rank):
            if not slot.is_taken:
                free.setdefault((slot.entry.code, slot.ep, key_of(slot.place)), deque()).append(slot)
        for claim in (claim for claim in claims if not claim.is_covered):
            alike = free.get((claim.finding.code, claim.ep, key_of(claim.place)), deque())
            for _ in range(min(len(alike), _MOST_TRIES)):
                slot = alike.popleft()
                if slot.entry.severity.reaches(claim.finding.severity) and fits(slot.place, claim.place):
                    claim.is_covered = True
                    # Each target is held to its own extent, however the findings are grouped.
                    slot.is_taken = slot.entry.extent is None
                if not slot.is_taken:
                    alike.append(slot)
                if claim.is_covered:
                    break

    def _may_be_renamed(self, old: Place, new: Place) -> bool:
        """Unless the old place is still there beside the new one."""
        if not old.number or self._stays(old.name, new.name) or self._stays(old.tensor, new.tensor):
            return False
        if not old.inputs or not set(old.inputs).isdisjoint(new.inputs):
            return True
        return not all(name in self.names() for name in old.inputs)

    def _may_be_renumbered(self, old: Place, new: Place) -> bool:
        """Where nodes of its kind came or went, only the pattern of a generated name is left to go by."""
        return old.among != new.among and old.name not in self.names()

    def _stays(self, old: str, new: str) -> bool:
        """A name that differs only in its numbers may have moved to another node."""
        return _pattern(old) != _pattern(new) and old in self.names()

    def _match_counts(self, claims: list[_Claim]) -> None:
        """Entries without places accept so many of a kind. Their message names the first."""
        waiting: dict[tuple[str, str, str], list[_Claim]] = {}
        for claim in (claim for claim in claims if not claim.is_covered):
            key = (claim.finding.code, claim.finding.op_type or "", claim.ep)
            waiting.setdefault(key, []).append(claim)
        for key, alike in waiting.items():
            entries = [
                entry
                for entry in self.entries
                if entry.places is None
                and (entry.code, entry.op_type) == key[:2]
                and key[2] in entry.providers
            ]
            self._spend(entries, alike)

    def _spend(self, entries: list[Entry], claims: list[_Claim]) -> None:
        by_name: dict[str, list[_Claim]] = {}
        for claim in claims:
            for name in {claim.place.name, claim.place.tensor, *quoted_in(claim.finding.message)}:
                by_name.setdefault(name, []).append(claim)
        left = dict.fromkeys(Severity, 0)
        for entry in entries:
            first = next(iter(quoted_in(entry.message)), "")
            named = (claim for claim in by_name.get(first, ()) if first and not claim.is_covered)
            own = next((claim for claim in named if entry.severity.reaches(claim.finding.severity)), None)
            if own:
                own.is_covered = True
            is_spent = own is not None or (first and self._is_mended(first, claims[0].place))
            left[entry.severity] += entry.count - 1 if is_spent else entry.count
        for claim in (claim for claim in claims if not claim.is_covered):
            fitting = [each for each in Severity if each.reaches(claim.finding.severity) and left[each] > 0]
            if fitting:
                left[fitting[-1]] -= 1
                claim.is_covered = True

    def _is_mended(self, name: str, other: Place) -> bool:
        """Whether what had this name is known not to have become `other`."""
        is_in_graph = bool(other.kind)
        return not is_in_graph or self._stays(name, other.name)


def _claims_of(finding: Finding) -> list[_Claim]:
    places = finding.places or (Place(finding.node or finding.tensor or ""),) * finding.count
    eps = dict.fromkeys(target.ep for target in finding.targets)
    return [_Claim(finding, ep, place) for ep in eps for place in places]


def _by_name(place: Place) -> Hashable:
    return place.name, place.tensor, place.kind, place.types


def _by_number(place: Place) -> Hashable:
    return place.kind, place.types, place.number, place.among


def _by_pattern(place: Place) -> Hashable:
    return place.kind, place.types, place.inputs, _pattern(place.name)


def _pattern(name: str) -> str:
    return re.sub(r"_?\d+", "", name)
