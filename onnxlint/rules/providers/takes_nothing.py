from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers.observed import why_placement_is_unseen
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The provider takes none of the nodes, so the whole model runs on the CPU.
    """,
    why="""
    The session is created without a word, and lists the provider as if it were in use. With `--probe`, where
    the provider is available, this is a failure of the session (RUN001).
    """,
    fix_safety="""
    This rule has no fixer of its own. `onnxlint partitions` gives the reason for each node.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    if subject.probe and not why_placement_is_unseen(subject.runtimes, subject.target):
        return
    plan = subject.plan
    if plan.partitions or plan.failures or not plan.refusals:
        return
    node, refusal = next(iter((plan.own_refusals or plan.refusals).items()))
    yield Problem(
        f"{subject.target.provider.title} takes no node, so the whole model runs on the CPU",
        because=f"for one, {plan.view.label(node)}: {refusal.reason}",
        advice="`onnxlint partitions` gives the reason for each node",
    )


RULE = Rule(
    "EP008",
    "provider-takes-nothing",
    Severity.INFO,
    EXPLANATION,
    check,
    for_providers=lambda provider: provider.is_predicted,
)
