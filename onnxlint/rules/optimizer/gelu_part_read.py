from collections.abc import Iterator

import numpy as np

from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use, Value
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses the tanh form of a Gelu, although one of its inner results is still needed.
    """,
    why="""
    It does not look whether other nodes read `0.5 * x`, nor whether the graph returns `x ** 3`. The optimized
    model then does not load, or before 1.23 gives a wrong value for such an output.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the last Mul of the Gelu. By hand, create the session with
    `disabled_optimizers=["FastGeluFusion"]`.
    """,
)

_OPTIMIZERS = ("FastGeluFusion",)
# The ops after the cube, each with its other operand: a constant, or else x.
_STEPS = (("Mul", 0.044715), ("Add", None), ("Mul", 0.7978845), ("Tanh", None), ("Add", 1.0))


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    if not facts.nodes_of("Tanh"):
        return
    for cube in facts.nodes_of("Pow"):
        last = _last_product(flow, cube) if facts.types.dtype(cube.output()) == "float" else None
        half = flow.producer(last.node.input(1 - last.position), "Mul") if last else None
        if last is None or half is None or flow.is_returned(half.output()) or not _halves(flow, half, cube):
            continue
        fused, repair = "the Gelu around it becomes FastGelu", block_fusion.barrier(facts, last)
        bugs = []
        if flow.use_count(half.output()) > 1:
            because = f"{fused}, although other nodes read its result"
            bugs.append(Bug(half, "load", because, repair, _OPTIMIZERS, "extended"))
        if flow.is_returned(cube.output()):
            because = f"{fused}, although the graph returns its result"
            bugs.append(Bug(cube, "load", because, repair, _OPTIMIZERS, "extended", span(23, 31)))
            bugs.append(Bug(cube, "wrong", because, repair, _OPTIMIZERS, "extended", span(fixed=23)))
        yield from one_of(subject, bugs)


def _is_number(flow: Flow, value: Value | None, wanted: float) -> bool:
    number = flow.scalar(value)
    return number is not None and bool(np.isclose(number, wanted))


def _last_product(flow: Flow, cube: Node) -> Use | None:
    """Where `1 + tanh(...)` is multiplied."""
    uses = flow.uses(cube.output())
    if len(uses) != 1 or flow.producer(cube.input(0), "Cast"):
        return None
    use: Use | None = uses[0]
    for op_type, number in _STEPS:
        if use is None or not use.node.is_op(op_type):
            return None
        other = use.node.input(1 - use.position)
        if number is not None and not _is_number(flow, other, number):
            return None
        if number is None and other and flow.source(other) is not flow.source(cube.input(0)):
            return None
        use = flow.sole_use(use.node.output())
    is_product = use is not None and use.node.is_op("Mul") and not flow.is_returned(use.node.output())
    return use if is_product and _is_number(flow, cube.input(1), 3) else None


def _halves(flow: Flow, node: Node, cube: Node) -> bool:
    others = [value for value in node.inputs if flow.source(value) is not flow.source(cube.input(0))]
    return len(others) == 1 and _is_number(flow, others[0], 0.5)


RULE = rule("OPT039", "gelu-part-read", EXPLANATION, find)
