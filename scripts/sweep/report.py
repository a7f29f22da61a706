"""Print the groups."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import onnx.printer

from onnxlint.releases import KNOWN, Release, describe
from onnxlint.verify.compare import compare

from .cases import Case
from .generators import GENERATORS
from .groups import Findings, Group
from .search import verdicts
from .trials import Outcome, Sessions, Trial

_RELEASES = {release.minor: release for release in KNOWN}


def totals(findings: Findings) -> str:
    counts = [f"{count:,} {what}" for what, count in findings.totals.items()]
    return ", ".join([*counts, f"{len(findings.groups)} groups"])


def line(group: Group) -> str:
    needs = ", ".join(f"{name}={value}" for name, value in group.choices.items())
    releases = " ".join(f"1.{minor}" for minor in group.fails_on)
    rules = f" known to {', '.join(group.rules)}" if group.rules else ""
    return f"{group.number} {group.generator} x{group.count} [{releases}] {group.symptom} <- {needs}{rules}"


def list_groups(sessions: Sessions, findings: Findings, only: Sequence[str], *, everything: bool) -> None:
    """The rules are asked again, as they may have grown since the search."""
    settled = tomllib.loads(Path(__file__).with_name("settled.toml").read_text())
    for group in sorted(findings.groups, key=lambda group: (group.generator, str(group.symptom))):
        if not any(fnmatchcase(group.generator, pattern) for pattern in only):
            continue
        verdict = next((verdict for verdict, entries in settled.items() if _is_among(group, entries)), None)
        if verdict and not everything:
            continue
        rules, unknown_on = _ask_rules(sessions, _smallest(findings, group), group)
        if everything or unknown_on:
            note = f", not on {describe(unknown_on)}" if rules and unknown_on else ""
            note += f" settled: {verdict}" if verdict else ""
            print(line(replace(group, rules=rules)) + note)
    print(totals(findings))


def _ask_rules(sessions: Sessions, case: Case, group: Group) -> tuple[list[str], list[Release]]:
    """The rules that object to the case, and the releases on which the rules are wrong about it."""
    releases = [_RELEASES[minor] for minor in group.fails_on or [group.release]]
    if group.symptom.part == "rules":
        return [], [r for r in releases if Trial(sessions, case).false_alarm(r, KNOWN[-1])]
    by_release = {release: sessions.rules_against(case, release) for release in releases}
    codes = sorted(set().union(*by_release.values()))
    return codes, [release for release in releases if not by_release[release]]


def _is_among(group: Group, entries: Sequence[dict[str, str]]) -> bool:
    for entry in entries:
        names = entry["for"].split()
        if any(fnmatchcase(group.generator, name) for name in names) and entry["with"] in line(group):
            return True
    return False


def show_groups(
    sessions: Sessions, findings: Findings, numbers: Sequence[int], releases: Sequence[Release]
) -> None:
    for number in numbers:
        group = findings.groups[number]
        trial, release = Trial(sessions, _smallest(findings, group)), _RELEASES[group.release]
        print(line(group))
        for text in onnx.printer.to_text(trial.case.model).splitlines():
            print(text if len(text) < 400 else f"{text[:400]} ...")
        fails_on, passes_on = verdicts(trial, releases, group.symptom)
        print("fails on:", describe(_RELEASES[minor] for minor in fails_on))
        print("passes on:", describe(_RELEASES[minor] for minor in passes_on))
        _print_outcomes(
            {
                "reference": trial.reference(),
                f"{release} disable": trial.outcome(release, "disable"),
                f"{release} all": trial.outcome(release, "all"),
            }
        )


def _print_outcomes(outcomes: dict[str, Outcome]) -> None:
    """Of each output that differs, the shape and a few values from where they first part."""
    results = {label: outcome.outputs for label, outcome in outcomes.items() if outcome.outputs}
    for label, outcome in outcomes.items():
        if label not in results:
            print(f"{label}: {outcome.effect}: {outcome.message[:400]}")
    first, *others = list(results.values()) or [{}]
    for name, value in first.items():
        differing = [o[name] for o in others if not compare([{"": o[name]}], [{"": value}]).is_within(1e-3)]
        if not differing:
            continue
        start = 0
        if differing[0].shape == value.shape:
            start = int(np.isclose(differing[0], value, rtol=1e-3, atol=1e-3, equal_nan=True).argmin())
        for label, outputs in results.items():
            array = outputs[name]
            print(f"{label}: {name} {array.dtype}{list(array.shape)} at {start}: {array.ravel()[start:][:6]}")
    print()


def _smallest(findings: Findings, group: Group) -> Case:
    """From its files, which outlive a change to the generator."""
    model = onnx.load(findings.folder / f"{group.number}.onnx")
    with np.load(findings.folder / f"{group.number}.npz") as arrays:
        feeds = dict(arrays)
    generator, opset = GENERATORS[group.generator], model.opset_import[0].version
    return Case(generator, group.choices, model, feeds, opset, group.tolerance, group.slack)
