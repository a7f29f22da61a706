from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.providers.coreml.advice import other_format
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural

EXPLANATION = explain(
    finds="""
    The provider would take the model better with another option.
    """,
    why="""
    CoreML's default format, NeuralNetwork, has no float16 and far fewer ops than MLProgram. MLProgram needs
    macOS 12 or iOS 15.
    """,
    fix_safety="""
    There is no fixer, since the model stays as it is. Give the provider the option that the finding names.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    if plan.refusals and (better := other_format(plan)):
        now = (
            f"{plural(len(plan.partitions), 'partition')} with {plan.placement.compute_share:.0%} "
            "of the compute"
        )
        yield Problem(better, because=f"{subject.target.provider_title} gets {now}")


RULE = Rule("EP003", "other-setting-is-better", Severity.INFO, EXPLANATION, check, eps=("coreml",))
