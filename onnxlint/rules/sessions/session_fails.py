"""A real session fails, crashes or hangs, and no other rule explains why.

Sessions run in a child process with a time limit (`--timeout`), so a segfault, an abort or an endless
loop becomes this finding. It appears with `--probe`, and when a targeted provider needs the optimized
graph and ONNX Runtime cannot produce it.

A run that fails on made-up inputs is a warning, since the model may only reject those inputs. Give
real ones with `--inputs`, and it is an error.
"""

import re
from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.findings import Evidence, Severity
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject


def check(subject: Subject) -> Iterator[Problem]:
    session = subject.session
    if session is None or session.ok:
        return
    may_be_the_inputs = session.loaded and session.status != "crash" and subject.feeds is None
    yield Problem(
        str(session),
        named_node(subject.facts, session.message),
        advice="the inputs were made up; give real ones with --inputs" if may_be_the_inputs else None,
        severity=Severity.WARNING if may_be_the_inputs else None,
    )


def named_node(facts: Facts, message: str) -> Node | None:
    names = set(re.findall(r"(?:[Nn]ame:? ?|[Nn]ode,? ?)[('\"]+(.+?)[)'\"]", message))
    return next((node for node in facts.nodes if node.proto.name in names), None)


RULE = Rule(
    "RUN001", "session-fails", Severity.ERROR, __doc__, check, evidence=Evidence.OBSERVED, vagueness=3
)
