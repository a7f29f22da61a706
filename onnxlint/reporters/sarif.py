"""Findings as SARIF 2.1.0, for code scanning."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from onnxlint.findings import Finding, Severity
from onnxlint.reporters.text import explanation, message_with_cell
from onnxlint.reports import CheckReport, Unreadable
from onnxlint.store.folders import relative_to, repository_root
from onnxlint.text import printable

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def document(reports: Sequence[object]) -> str:
    from onnxlint import __version__

    checked = [report for report in reports if isinstance(report, CheckReport)]
    failed = [report for report in reports if isinstance(report, Unreadable)]
    rules = _rules({finding.code for report in checked for finding in report.findings})
    notifications = [_notification("error", report.path, report.error) for report in failed]
    for report in checked:
        notifications += [_notification("note", report.path, str(part)) for part in report.skipped]
    run = {
        "tool": {"driver": {"name": "onnxlint", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not failed, "toolExecutionNotifications": notifications}],
        "results": [result for report in checked for result in _results(report)],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _notification(level: str, path: str, text: str) -> dict[str, Any]:
    return {"level": level, "message": _message(text), "locations": [_location(path)]}


def _rules(codes: set[str]) -> list[dict[str, Any]]:
    if not codes:
        return []
    from onnxlint.registry import all_rules
    from onnxlint.reporters.catalogue import summary

    return [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": summary(rule.explanation)},
            "help": {"text": rule.explanation or "", "markdown": rule.explanation or ""},
            "defaultConfiguration": {"level": _LEVELS[rule.severity]},
        }
        for rule in all_rules()
        if rule.code in codes
    ]


def _results(report: CheckReport) -> Iterator[dict[str, Any]]:
    seen: Counter[str] = Counter()
    lines: list[bytes] = []
    if any(finding.line for finding in report.findings):
        with suppress(OSError):
            lines = Path(report.path).read_bytes().splitlines()
    for finding in report.findings:
        identity = _identity(finding, lines)
        seen[identity] += 1  # only findings that nothing else tells apart are numbered
        mark = f"{identity}:{seen[identity]}"
        location = _location(report.path, finding)
        if name := finding.node or finding.tensor:
            location["logicalLocations"] = [{"name": name, "kind": "element"}]
        yield {
            "ruleId": finding.code,
            "level": _LEVELS[finding.severity],
            "message": _message(
                message_with_cell(finding),
                *(f"{name}: {text}" for name, text in explanation(report, finding)),
            ),
            "locations": [location],
            # GitHub reads only the first key, and cannot compute it for a binary file.
            "partialFingerprints": {"primaryLocationLineHash": mark, "onnxlint/v1": mark},
            "occurrenceCount": finding.count,
        }


def _identity(finding: Finding, lines: list[bytes]) -> str:
    """In a Python file the text of the line counts, and not its number."""
    line = b""  # in a notebook, the identity has it
    if finding.line and finding.line <= len(lines) and not finding.cell:
        line = lines[finding.line - 1].strip()
    providers = sorted({target.provider_title for target in finding.targets})
    digest = hashlib.sha256(ascii([finding.identity, providers, finding.fixed_in, line]).encode())
    return f"{finding.code}/{finding.severity}/{digest.hexdigest()[:16]}"


def _location(path: str, finding: Finding | None = None) -> dict[str, Any]:
    relative = relative_to(path, repository_root())
    is_inside = not relative.startswith("../") and not Path(relative).is_absolute()
    uri = quote(relative, errors="surrogateescape") if is_inside else Path(path).absolute().as_uri()
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": _region(finding)}}


def _region(finding: Finding | None) -> dict[str, int | None]:
    if finding and finding.file_line:
        return {"startLine": finding.file_line}
    if finding and finding.line:
        return {"startLine": finding.line, "startColumn": finding.column}
    return {"startLine": 1}


def _message(*lines: str) -> dict[str, str]:
    """In SARIF's plain text, `[a](b)` is a link and `{0}` a placeholder."""
    text = "\n".join(map(printable, lines)).replace("](", "] (")
    return {"text": text.replace("{", "{{").replace("}", "}}")}
