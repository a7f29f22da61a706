"""Recognize the nodes that `fix` keeps on the CPU, and those that it adds to do so."""

from onnxlint.model.graph import Node, Value
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import Refusal, RefusalKind

KEPT_ON_CPU = Refusal(RefusalKind.KEPT_ON_CPU, "`onnxlint fix` keeps it on the CPU")
ADDED_BY_FIX = Refusal(RefusalKind.KEPT_ON_CPU, "`onnxlint fix` added it to keep other nodes on the CPU")


def mark(plan: Plan) -> None:
    """Give them their real reason, in place of the unknown rank."""
    hidden: set[Value | None] = set()
    for node in plan.view.facts.nodes:
        if node not in plan.refusals:
            continue
        if added := _hiding_steps(node):
            plan.refusals.update(dict.fromkeys(added, ADDED_BY_FIX))
        elif not hidden.isdisjoint(node.inputs):
            plan.refusals[node] = KEPT_ON_CPU
        else:
            continue
        hidden.update(value for value in node.outputs if value and plan.view.facts.types.shape(value) is None)


def _hiding_steps(node: Node) -> list[Node]:
    """An Expand by the empty shape that a Compress selects at run time, and the nodes that make it."""
    if not node.is_op("Expand"):
        return []
    steps = [node]
    for position, op_type in ((1, "Compress"), (1, "Less"), (0, "Size")):
        value = steps[-1].input(position)
        if value is None or value.producer is None or not value.producer.is_op(op_type):
            return []
        steps.append(value.producer)
    return steps
