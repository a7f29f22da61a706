from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.runtime.availability import why_unavailable

EXPLANATION = explain(
    finds="""
    onnxlint has no static model of this provider, so it cannot say which nodes the provider takes.
    """,
    why="""
    The general rules still apply to the model, but a report with no other finding says nothing about
    placement.
    """,
    fix_safety="""
    There is no fixer. With `--probe`, a real session is created where the provider is available; use
    `--python` to point at an environment that has it.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    target = subject.target
    if (
        target.provider.is_cpu
        or target.provider.is_predicted
        or (subject.probe and subject.probed_target == target)
    ):
        return
    is_live = target.provider.package is not None
    if subject.probe:
        advice = "name an environment in which it works with --python"
        what = f"{target.provider_title} was not run, so placement on it"
    else:
        how = (
            "and installs the provider for that"
            if is_live
            else "in an environment that has the provider (--python)"
        )
        advice = f"--probe would check it, {how}"
        what = f"placement on {target.provider_title}"
    if target.provider.has_stand_in(subject.runtimes, target):
        advice = f"`onnxlint partitions --ep {target.ep}` can ask here which nodes it takes, and why not"
    rules = "the general rules and its own" if is_live else "the general rules"
    yield Problem(
        f"{what} was not checked; only {rules} ran",
        because=why_unavailable(subject.runtimes, target) if subject.probe else None,
        advice=advice,
    )


RULE = Rule("EP001", "placement-not-checked", Severity.INFO, EXPLANATION, check)
