"""Findings as the workflow commands that GitHub Actions shows as annotations."""

from collections.abc import Iterator, Sequence

from onnxlint.findings import Finding, Severity
from onnxlint.reporters.text import explanation, message_with_cell
from onnxlint.reports import CheckReport, Unreadable
from onnxlint.store.folders import relative_to, repository_root
from onnxlint.text import printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def document(reports: Sequence[object]) -> str:
    return "\n".join(line for report in reports for line in _lines(report))


def _lines(report: object) -> Iterator[str]:
    if isinstance(report, Unreadable):
        yield _command("error", report.path, [report.error], title="onnxlint")
    if not isinstance(report, CheckReport):
        return
    for part in report.skipped:
        yield _command("notice", report.path, [str(part)], title="onnxlint")
    for finding in report.findings:
        lines = [message_with_cell(finding)]
        lines += [f"{name}: {text}" for name, text in explanation(report, finding)]
        title = f"{finding.code} {finding.name}"
        yield _command(_COMMANDS[finding.severity], report.path, lines, **_place(finding), title=title)


def _place(finding: Finding) -> dict[str, int | None]:
    if finding.file_line:
        return {"line": finding.file_line}
    if finding.line:
        return {"line": finding.line, "col": finding.column}
    return {}


def _command(kind: str, path: str, lines: list[str], **properties: object) -> str:
    named = {"file": relative_to(path, repository_root()), **properties}
    listed = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in named.items()
    )
    return f"::{kind} {listed}::{'%0A'.join(map(_escaped, lines))}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
