from collections.abc import Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.runtime.availability import why_unavailable

EXPLANATION = explain(
    finds="""
    `--probe` could not run the provider here, so its sessions were on the CPU alone.

    The build of ONNX Runtime lacks the provider, or lists it but cannot start it, as without CUDA's
    libraries. For a provider that onnxlint cannot predict, EP001 says the same.
    """,
    why="""
    That is no fault of the model. The provider's own findings are then predictions.
    """,
    fix_safety="""
    There is no fixer. Name an environment in which the provider works with `--python`.
    """,
)

_OTHER_PYTHON = "name an environment in which it works with --python"


def check(subject: Subject) -> Iterator[Problem]:
    if subject.probe and (reason := why_unavailable(subject.runtimes, subject.target, subject.facts.model)):
        yield Problem(
            f"{subject.target.provider.title} was not run; the sessions were on the CPU alone",
            because=reason,
            advice=_OTHER_PYTHON if subject.target.provider.is_in_python else None,
        )


RULE = Rule(
    "EP009",
    "provider-not-run",
    Severity.INFO,
    EXPLANATION,
    check,
    evidence=Evidence.OBSERVED,
    for_providers=lambda provider: provider.is_predicted or not provider.is_in_python,
)
