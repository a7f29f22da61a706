from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers import MODELLED
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.target import PROVIDER_TITLES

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
    if subject.probe and subject.probed_target == subject.target:
        return
    plan = subject.plan
    if plan.partitions or plan.failures or not plan.refusals:
        return
    node, refusal = next(iter(plan.refusals.items()))
    yield Problem(
        f"{PROVIDER_TITLES[subject.target.ep]} takes no node, so the whole model runs on the CPU",
        because=f"for one, {plan.view.label(node)}: {refusal.reason}",
        advice="`onnxlint partitions` gives the reason for each node",
    )


RULE = Rule("EP008", "provider-takes-nothing", Severity.INFO, EXPLANATION, check, eps=tuple(MODELLED))
