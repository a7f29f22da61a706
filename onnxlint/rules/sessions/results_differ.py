from collections.abc import Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.sessions.relevance import diagnosed_node, why_failure_says_nothing

EXPLANATION = explain(
    finds="""
    A real session gives other results than the CPU does with optimizations off.

    It appears where no other rule explains it. The finding names the optimizer responsible, and the first
    node that differs when it is given the control's own inputs. Rounding that later nodes amplify is not
    reported. A difference that does not show in every session is a warning, and no optimizer is blamed for
    it.
    """,
    why="""
    The session reports no error, so the application gets other results than the graph describes.
    """,
    fix_safety="""
    This rule has no fixer of its own. `fix` tries general rewrites near the node, such as a node that only
    copies or another form of the op, and keeps the first with which real sessions agree. One that may change
    a result needs `--unsafe-fixes`. If nothing works, the finding names the session setting or the release
    that does.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    diagnosis = subject.diagnosis
    if diagnosis and diagnosis.verdict == "differs" and not why_failure_says_nothing(subject):
        yield Problem(
            diagnosis.summary,
            diagnosed_node(subject),
            diagnosis.tensor,
            because=diagnosis.cause,
            advice=diagnosis.code,
            severity=None if diagnosis.is_repeatable else Severity.WARNING,
            detail=diagnosis.detail,
        )


RULE = Rule(
    "RUN002", "results-differ", Severity.ERROR, EXPLANATION, check, evidence=Evidence.OBSERVED, vagueness=4
)
