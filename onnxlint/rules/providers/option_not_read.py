"""EP010: the target has an option that its release does not read."""

from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The target gives its provider an option that the release does not read.

    The option came with a later release, or another option overrides it.
    """,
    why="""
    CUDA does not start on an option that it does not know. CoreML says nothing, and runs as without it:
    from Python, 1.18 reads no option, 1.19 and 1.20 read only three or four names inside `flags`, and later
    releases read the named options only where `flags` is absent.

    For a named CoreML option before 1.21, the other findings still take it as set, since the C API has flags
    that do the same. If you set it that way, ignore this rule.
    """,
    fix_safety="""
    There is no fixer: change the option, or the release.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for unread in subject.target.provider.unread_options(subject.target):
        yield Problem(unread.message, because=unread.because, advice=unread.advice)


RULE = Rule("EP010", "option-not-read", Severity.WARNING, EXPLANATION, check)
