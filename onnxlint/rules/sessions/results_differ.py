"""A real session gives other results than the CPU does with optimizations off.

It appears with `--probe`, where no other rule explains it. The finding names the optimizer responsible,
and the first node that differs when it is given the control's own inputs.
Rounding that later nodes amplify is not reported.
"""

from collections.abc import Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject


def check(subject: Subject) -> Iterator[Problem]:
    diagnosis = subject.diagnosis
    if diagnosis and diagnosis.verdict == "differs":
        value = subject.facts.graph.values.get(diagnosis.tensor or "")
        node = value.producer if value else None
        yield Problem(
            f"{node} is the first to give wrong values, and {diagnosis.detail}" if node else diagnosis.detail,
            node,
            diagnosis.tensor,
            because=diagnosis.cause,
            advice=diagnosis.code,
        )


RULE = Rule(
    "RUN002", "results-differ", Severity.ERROR, __doc__, check, evidence=Evidence.OBSERVED, vagueness=4
)
