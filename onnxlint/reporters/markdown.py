"""Findings as Markdown, for a job summary or a comment."""

import re
from collections.abc import Iterator, Sequence

from onnxlint.reporters.text import and_more, explanation, summary_of
from onnxlint.reports import CheckReport, Unreadable
from onnxlint.text import printable


def document(reports: Sequence[object]) -> str:
    checked = [report for report in reports if isinstance(report, CheckReport)]
    unread = [
        f"- **not checked** {_code(r.path)}: {_text(r.error)}" for r in reports if isinstance(r, Unreadable)
    ]
    for report in checked:
        unread += [f"- {_code(report.path)}: {_text(str(part))}" for part in report.skipped]
    blocks = ["## onnxlint", _text("".join(summary_of(checked))), "\n".join(unread)]
    blocks += [
        f"### {_code(report.path)}\n\n" + "\n".join(_lines(report)) for report in checked if report.findings
    ]
    return "\n\n".join(filter(None, blocks))


def _lines(report: CheckReport) -> Iterator[str]:
    for finding in report.findings:
        cell = f" cell {finding.cell}," if finding.cell else ""
        place = f"{cell} line {finding.line}:" if finding.line else ""
        heading = f"**{finding.severity} {finding.code}**{place}"
        yield f"- {heading} {_text(finding.message)}{and_more(finding.count)}"
        yield from (
            f"  - {name}: {_code(text) if name == 'fix' else _text(text)}"
            for name, text in explanation(report, finding)
        )


def _text(text: str) -> str:
    """Quoted names become code, where nothing is a link or a mention. The rest is escaped as well."""
    parts = re.split(r"((?<!\w)'[^']*'(?!\w))", text)
    return "".join(_code(part) if at % 2 else _escaped(part) for at, part in enumerate(parts))


def _escaped(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>|~&#$!]", r"\\\g<0>", printable(text))
    return re.sub(r"@|:(?=//)|(?<=www)\.", lambda match: f"{match[0]}&#8203;", escaped)


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}"
