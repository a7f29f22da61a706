"""A real session fails, crashes or hangs, and no other rule explains why.

Sessions run in a child process with a time limit (`--timeout`), so a segfault, an abort or an endless
loop becomes this finding. It appears with `--probe`, and when a targeted provider needs the optimized
graph and ONNX Runtime cannot produce it. With `--probe`, a failure that comes from optimization is
traced to the optimizer responsible.

A run that fails on made-up inputs even with optimizations off is a warning, since the model may only
reject those inputs. Give real ones with `--inputs`, and it is an error.
"""

from collections.abc import Iterator

from onnxlint.diagnosis.wording import named_node
from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject


def check(subject: Subject) -> Iterator[Problem]:
    session, diagnosis = subject.session, subject.diagnosis
    if session is None or session.ok:
        return
    may_be_the_inputs = (
        session.loaded
        and session.status != "crash"
        and subject.feeds is None
        and subject.bench.control is None
    )
    code = diagnosis.code if diagnosis else None
    yield Problem(
        str(session),
        named_node(subject.facts, session.message),
        because=diagnosis.cause if diagnosis else None,
        advice="the inputs were made up; give real ones with --inputs" if may_be_the_inputs else code,
        severity=Severity.WARNING if may_be_the_inputs else None,
    )


RULE = Rule(
    "RUN001", "session-fails", Severity.ERROR, __doc__, check, evidence=Evidence.OBSERVED, vagueness=4
)
