"""`check` of a Python file or a notebook."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from onnxlint import registry
from onnxlint.config.options import as_list
from onnxlint.engine.job import Job
from onnxlint.engine.lint import TargetProblem, to_findings
from onnxlint.errors import UsageError
from onnxlint.findings import Finding
from onnxlint.reports import CheckReport
from onnxlint.rules import Context, require_problems
from onnxlint.source.read import read_script
from onnxlint.source.script import Script

_IGNORE_COMMENT = re.compile(r"#\s*onnxlint:\s*ignore\b\s*(?:\[(?P<rules>[^\]]*))?")


def check_script(job: Job, path: Path) -> CheckReport:
    settings, script = job.resolver.settings(path), read_script(path)
    for part in script.skipped:
        job.notify(f"{path}: {part}")
    found = []
    for target, rule in product(settings.targets, settings.rules):
        if rule.check_script:
            problems = list(rule.check_script(script, Context(target, job.runtimes)))
            require_problems(rule, problems)
            found += [TargetProblem(rule, problem, target) for problem in problems]
    findings = tuple(_as_written(to_findings(found, settings), script))
    return CheckReport(str(path), findings, settings.targets, settings.fail_on, skipped=script.skipped)


def _as_written(findings: Iterable[Finding], script: Script) -> Iterator[Finding]:
    """Without those that a comment ignores. Rules count the lines of all cells; users count those of one."""
    for finding in findings:
        if finding.line is None:
            yield finding
            continue
        if _is_ignored(finding.code, script, finding.line):
            continue
        line = script.lines[finding.line - 1]
        if line.cell is None:
            yield finding
        else:
            identity = f"{finding.identity} {line.text.strip()}"
            yield replace(
                finding, cell=line.cell, line=line.number, file_line=line.in_file, identity=identity
            )


def _is_ignored(code: str, script: Script, line: int) -> bool:
    comment = _IGNORE_COMMENT.search(script.lines[line - 1].text)
    if comment is None:
        return False
    if comment["rules"] is None:
        return True
    codes: set[str] = set()
    for selector in as_list(comment["rules"]):
        try:
            codes.update(rule.code for rule in registry.matching(selector))
        except UsageError as error:
            raise UsageError(f"the comment on {script.describe_line(line)}: {error}") from error
    return code in codes
