from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels import faults

EXPLANATION = explain(
    finds="""
    The threads of a CPU kernel write to the same place, so some runs give wrong values.
    """,
    why="""
    A ScatterND with a reduction applies its updates in parallel. Where an index occurs twice, two threads
    read the same element, and one of their updates is lost. It takes about 200,000 updated elements for a
    second thread to start. A session with one thread never shows it, and a test may pass a hundred times
    before it does.
    """,
    fix_safety="""
    Safe. `fix` builds the ScatterND from ScatterElements.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    return faults.problems(subject, "race")


RULE = Rule(
    "KRN007",
    "kernel-race",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(rewrite_for_kernel.FIXER,),
    vagueness=2,
    effect="wrong",
)
