from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer turns a Gather of a Range into a Slice, whose bounds mean something else.
    """,
    why="""
    A Slice counts a negative bound from the end. So a Range that reverses an axis by counting down to -1, or
    that takes the last elements by counting up to 0, gives nothing. A Range that the graph returns is lost.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Range and the Gather. By hand, create the session
    with `disabled_optimizers=["GatherToSliceFusion"]`.
    """,
)

_OPTIMIZERS = ("GatherToSliceFusion",)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("Range"):
        uses = flow.uses(node.output())
        if not uses or not uses[0].node.is_op("Gather") or uses[0].position != 1:
            continue
        if flow.use_count(node.output()) > 1 or uses[0].node.scope is not node.scope:
            continue
        if all(flow.is_constant(value) for value in node.inputs):
            continue
        gather, repair, bugs = uses[0].node, block_fusion.firm_barrier(uses[0]), []
        if flow.is_returned(node.output()):
            because = f"it becomes a Slice in place of {node}, whose result the graph returns"
            bugs.append(Bug(gather, "load", because, repair, _OPTIMIZERS, "extended", span(23, 31)))
            bugs.append(Bug(gather, "wrong", because, repair, _OPTIMIZERS, "extended", span(fixed=23)))
        elif (condition := _when_it_crosses_zero(facts, node)) is not None:
            because = (
                f"it becomes a Slice with the bounds of {node}, and a negative bound counts from the end"
            )
            bugs.append(Bug(gather, "wrong", because, repair, _OPTIMIZERS, "extended", condition=condition))
        yield from one_of(subject, bugs)


def _when_it_crosses_zero(facts: Facts, node: Node) -> str | None:
    """The condition under which only one bound is negative; empty for any Range that has elements."""
    start, limit, step = (facts.flow.scalar(node.input(at)) for at in range(3))
    if not step:
        return None
    if limit is not None:
        just_across = 0 if step > 0 else -1
        return "" if limit == just_across else None
    if start is not None and start < 0 < step:
        return "if the Range ends at 0 or above"
    return None


RULE = rule("OPT029", "range-as-slice", EXPLANATION, find)
