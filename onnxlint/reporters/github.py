"""Findings as the workflow commands that GitHub Actions shows as annotations."""

from collections.abc import Iterator, Sequence

from onnxlint.findings import Severity
from onnxlint.reporters.text import explanation
from onnxlint.reports import CheckReport, Unreadable
from onnxlint.store.folders import relative_to, repository_root
from onnxlint.text import printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def document(reports: Sequence[object]) -> str:
    return "\n".join(line for report in reports for line in _lines(report))


def _lines(report: object) -> Iterator[str]:
    if isinstance(report, Unreadable):
        yield _command("error", report.path, [report.error], title="onnxlint")
    for finding in report.findings if isinstance(report, CheckReport) else ():
        assert isinstance(report, CheckReport)
        lines = [finding.message, *(f"{name}: {text}" for name, text in explanation(report, finding))]
        place = {"line": finding.line, "col": finding.column} if finding.line else {}
        yield _command(
            _COMMANDS[finding.severity], report.path, lines, **place, title=f"{finding.code} {finding.name}"
        )


def _command(kind: str, path: str, lines: list[str], **properties: object) -> str:
    named = {"file": relative_to(path, repository_root()), **properties}
    listed = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in named.items()
    )
    return f"::{kind} {listed}::{'%0A'.join(map(_escaped, lines))}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
