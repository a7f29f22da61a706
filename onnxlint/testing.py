"""Test a rule on examples, with real sessions for its repairs. The rule need not be installed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import onnx.parser

from onnxlint.config.options import Options
from onnxlint.engine.check import check_model
from onnxlint.engine.files import is_script
from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.engine.scripts import check_script
from onnxlint.findings import Finding
from onnxlint.model.adapters import to_model
from onnxlint.model.model import Model
from onnxlint.rules import Rule

Example = str | Path | onnx.ModelProto
"""A model in ONNX's text format, a model or Python file, or a proto."""


def check_rule(
    rule: Rule, *, failing: Sequence[Example], passing: Sequence[Example], **options: Unpack[Options]
) -> None:
    """Raises AssertionError unless the rule reports every failing example and no passing one.

    Each repair that it offers must pass verification, and leave the rule nothing that it could repair. A
    rule that names fixers must offer a repair for at least one example.
    """
    _require(bool(failing and passing), "give at least one failing and one passing example")
    with Job({"config": False, **options}) as job:
        job.resolver.adjust = lambda settings: replace(settings, rules=(rule,))
        for number, example in enumerate(passing, 1):
            found = _findings(job, example)
            _require(not found, f"{rule.code} reports passing example {number}: {[f.message for f in found]}")
        has_offered_repair = False
        for number, example in enumerate(failing, 1):
            found = _findings(job, example)
            _require(bool(found), f"{rule.code} does not report failing example {number}")
            if any(finding.fix for finding in found):
                has_offered_repair = True
            if any(map(_is_repairable, found)):
                _check_repair(job, rule, example, number, must_cure_all=all(map(_is_repairable, found)))
        _require(
            has_offered_repair or not rule.fixers,
            f"{rule.code} names fixers, and offers no repair for any failing example",
        )


def _is_repairable(finding: Finding) -> bool:
    return finding.fix is not None and not finding.fix.flags


def _check_repair(job: Job, rule: Rule, example: Example, number: int, *, must_cure_all: bool) -> None:
    report = fix_model(job, _model(example), FixRequest(unsafe=True))
    why = [report.failure, *(trial.detail for trial in report.trials if trial.status == "failed")]
    _require(report.verified, f"the repair of failing example {number} is not verified: {why}")
    left = [finding for finding in report.remaining.findings if must_cure_all or _is_repairable(finding)]
    _require(not left, f"{rule.code} still reports failing example {number} once repaired")


def _model(example: Example) -> Model:
    return to_model(onnx.parser.parse_model(example) if isinstance(example, str) else example)


def _findings(job: Job, example: Example) -> tuple[Finding, ...]:
    if isinstance(example, Path) and is_script(example):
        return check_script(job, example).findings
    return check_model(job, _model(example)).findings


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
