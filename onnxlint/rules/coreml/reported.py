"""What the rules about failures on Apple's side share. None of those can be confirmed without a Mac."""

from collections.abc import Callable, Iterable, Iterator

from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import Fixer
from onnxlint.model.graph import Node
from onnxlint.providers.coreml.setup import Setup
from onnxlint.rules import Problem, Rule, Subject


def taken(
    subject: Subject, *op_types: str, ml_program: bool | None = None
) -> Iterator[tuple[Node, Node | None]]:
    """Each such node on CoreML as the provider sees it, and the user's own if that is the same op."""
    if ml_program in (None, Setup.of(subject.target).ml_program):
        plan = subject.plan
        for node in (node for node in plan.view.facts.nodes_of(*op_types) if node in plan.partition_of):
            original = plan.view.original(node)
            yield node, original if original and original.op_type == node.op_type else None


def rule(
    code: str,
    name: str,
    explanation: str | None,
    check: Callable[[Subject], Iterable[Problem]],
    *fixers: Fixer,
) -> Rule:
    return Rule(
        code,
        name,
        Severity.WARNING,
        explanation,
        check,
        fixers=fixers,
        evidence=Evidence.REPORTED,
        eps=("coreml",),
    )
