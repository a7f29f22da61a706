"""The command line that a finding suggests."""

import os
import re
import shlex

from onnxlint.findings import Finding, Safety
from onnxlint.releases import installed
from onnxlint.reports import CheckReport
from onnxlint.target import Target


def fix_command(report: CheckReport, finding: Finding) -> str:
    assert finding.fix
    path = f"./{report.path}" if report.path.startswith("-") else report.path
    words = ["onnxlint", "fix", path, *target_flags(finding.targets), *report.pins, *finding.fix.flags]
    return " ".join(map(_quoted, words + ["--unsafe-fixes"] * (finding.fix.safety is Safety.UNSAFE)))


def target_flags(targets: tuple[Target, ...]) -> list[str]:
    flags: dict[tuple[str, str], None] = {}
    for target in targets:
        session = target.session
        flags |= dict.fromkeys([("--ep", target.ep)] * (target.ep != "cpu"))
        flags |= dict.fromkeys(("--ep-option", f"{key}={value}") for key, value in target.options)
        flags |= dict.fromkeys([("--opt-level", session.opt_level)] * (session.opt_level != "all"))
        flags |= dict.fromkeys(("--disable-optimizer", name) for name in session.disabled_optimizers)
        flags |= dict.fromkeys(("--custom-op-library", str(path)) for path in session.custom_op_libraries)
    releases = sorted({target.release for target in targets})
    if python := next((target.python for target in targets if target.python), None):
        flags["--python", str(python)] = None
    elif len(releases) > 2 and len(releases) == releases[-1].minor - releases[0].minor + 1:
        flags["--ort", f">=1.{releases[0].minor},<=1.{releases[-1].minor}"] = None
    elif releases != [installed()]:
        flags["--ort", ",".join(map(str, releases))] = None
    return [part for flag in flags for part in flag]


def _quoted(word: str) -> str:
    """A name from a model must stay one argument when the command is pasted into a shell."""
    if os.name != "nt":
        return shlex.quote(word)
    # No one quoting is safe in both cmd and PowerShell, so what either would expand is left out.
    return word if re.fullmatch(r"[\w.:/\\=-]+", word) else '"' + re.sub(r'["$`%!]', "?", word) + '"'
