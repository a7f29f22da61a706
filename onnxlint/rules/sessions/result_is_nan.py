"""An output holds NaN even on the CPU with optimizations off.

It appears with `--probe`, and names the node where the NaN starts. On your own inputs (`--inputs`) it is
an error. On made-up ones it is a warning, and only if every set of them gives NaN.
"""

from collections.abc import Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import quote


def check(subject: Subject) -> Iterator[Problem]:
    if subject.probe and (value := subject.facts.graph.values.get(subject.bench.not_a_number or "")):
        is_made_up = subject.feeds is None
        yield Problem(
            f"NaN starts at {value.producer or f'input {quote(value.name)}'} and reaches the outputs",
            value.producer,
            value.name,
            advice="the inputs were made up; give real ones with --inputs" if is_made_up else None,
            severity=Severity.WARNING if is_made_up else None,
        )


RULE = Rule(
    "RUN003", "result-is-nan", Severity.ERROR, __doc__, check, evidence=Evidence.OBSERVED, vagueness=4
)
