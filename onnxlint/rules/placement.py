"""Fit a problem of the CPU provider to a target that names another one."""

from collections.abc import Iterator
from dataclasses import replace

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Subject


def if_on_cpu(subject: Subject, problem: Problem) -> Iterator[Problem]:
    """Nothing where the provider takes the node, and a warning where it may."""
    assert problem.node
    is_on_cpu = subject.is_on_cpu(problem.node)
    if is_on_cpu is None:
        message = f"{problem.message}, unless {subject.target.provider.title} takes the node"
        yield replace(problem, message=message, severity=Severity.WARNING)
    elif is_on_cpu:
        yield problem
