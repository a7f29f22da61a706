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

    Where it offers a repair, that must pass verification and leave the rule nothing to report.
    """
    _require(bool(failing and passing), "give at least one failing and one passing example")
    with Job({"config": False, **options}) as job:
        job.resolver.adjust = lambda settings: replace(settings, rules=(rule,))
        for number, example in enumerate(passing, 1):
            found = _findings(job, example)
            _require(not found, f"{rule.code} reports passing example {number}: {[f.message for f in found]}")
        for number, example in enumerate(failing, 1):
            found = _findings(job, example)
            _require(bool(found), f"{rule.code} does not report failing example {number}")
            if all(finding.fix and not finding.fix.flags for finding in found):
                report = fix_model(job, _model(example), FixRequest(unsafe=True))
                why = [report.failure, *(trial.detail for trial in report.trials if trial.status == "failed")]
                _require(report.verified, f"the repair of failing example {number} is not verified: {why}")
                _require(
                    not report.remaining.findings,
                    f"{rule.code} still reports failing example {number} once repaired",
                )


def _model(example: Example) -> Model:
    return to_model(onnx.parser.parse_model(example) if isinstance(example, str) else example)


def _findings(job: Job, example: Example) -> tuple[Finding, ...]:
    is_source = isinstance(example, Path) and is_script(example)
    return (
        check_script(job, Path(str(example))) if is_source else check_model(job, _model(example))
    ).findings


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
