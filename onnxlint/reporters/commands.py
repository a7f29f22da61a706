"""The command line that a finding suggests."""

from onnxlint.findings import Finding, Safety
from onnxlint.releases import KNOWN, installed, select
from onnxlint.reports import CheckReport
from onnxlint.target import Target
from onnxlint.text import for_shell

_Flag = tuple[str, ...]


def fix_command(report: CheckReport, finding: Finding) -> str:
    assert finding.fix
    path = f"./{report.path}" if report.path.startswith("-") else report.path
    targeted = target_flags(finding.targets, is_explicit=report.has_configured_targets)
    words = ["onnxlint", "fix", path, *targeted, *report.pins, *finding.fix.flags, *report.flags]
    if finding.fix.safety is Safety.UNSAFE and "--unsafe-fixes" not in report.flags:
        words.append("--unsafe-fixes")
    return for_shell(words)


def target_flags(targets: tuple[Target, ...], *, is_explicit: bool = False) -> list[str]:
    """`is_explicit` names the default provider and release too, as the settings may have others."""
    targets = _in_one_command(targets)
    flags: list[_Flag] = []
    for target in targets:
        session = target.session
        if is_explicit or not target.is_cpu:
            flags.append(("--ep", target.ep))
        if target.build:
            flags.append(("--build", target.build))
        flags += [("--ep-option", f"{key}={value}") for key, value in target.options]
        if session.opt_level != "all":
            flags.append(("--opt-level", session.opt_level))
        flags += [("--disable-optimizer", name) for name in session.disabled_optimizers]
        flags += [("--custom-op-library", str(path)) for path in session.custom_op_libraries]
    if not all(target.has_usual_platform for target in targets):
        flags += [("--platform", target.platform) for target in targets]
    flags += _release_flags(targets, is_explicit)
    return [part for flag in dict.fromkeys(flags) for part in flag]


def _in_one_command(targets: tuple[Target, ...]) -> tuple[Target, ...]:
    """Flags give each provider one set of options, and all of them the same session and releases."""
    by_setup: dict[object, list[Target]] = {}
    for target in targets:
        by_setup.setdefault((target.kind, target.session, target.python), []).append(target)
    chosen: dict[str, list[Target]] = {}
    for group in by_setup.values():
        first = next(iter(chosen.values()), group)
        if _shared(group) == _shared(first):
            chosen.setdefault(group[0].ep, group)
    return tuple(target for group in chosen.values() for target in group)


def _shared(group: list[Target]) -> object:
    return group[0].session, group[0].python, {target.release for target in group}


def _release_flags(targets: tuple[Target, ...], is_explicit: bool) -> list[_Flag]:
    releases = sorted({target.release for target in targets})
    if python := next((target.python for target in targets if target.python), None):
        return [("--python", str(python))]
    if not releases or (releases == [installed()] and not is_explicit):
        return []
    span = f">=1.{releases[0].minor},<=1.{releases[-1].minor}"
    is_run = len(releases) > 2 and len(releases) == releases[-1].minor - releases[0].minor + 1
    if is_run and releases[0] in KNOWN and select(span, installed()) == releases:
        return [("--ort", span)]
    return [("--ort", ",".join(map(str, releases)))]
