from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer drops `x + c` or `x * c` where the double `c` rounds to 0 or 1 as a float.
    """,
    why="""
    An epsilon such as 1e-100 disappears, and the Log or Div that it guards gives infinity.
    """,
    fix_safety="""
    Safe. `fix` writes the node with Neg, in an equal form that the optimizer keeps. By hand, create the
    session with `disabled_optimizers=["NoopElimination"]`.
    """,
)

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def dropped_operand(facts: Facts, node: Node) -> int | None:
    """The position of the constant for which the optimizer takes the node to do nothing."""
    if not node.is_op(*_NEUTRAL):
        return None
    positions = (1, 0) if node.is_op("Add", "Mul") else (1,)
    for position in positions:
        number, other = facts.flow.scalar(node.input(position)), node.input(1 - position)
        with np.errstate(all="ignore"):
            if number is None or np.float32(number) != _NEUTRAL[node.op_type]:
                continue
        ranks = [facts.types.shape(value) for value in (node.input(position), other)]
        is_removable = facts.flow.has_edge(node, other) and not facts.flow.is_returned(node.output())
        if is_removable and ranks[1] is not None and len(ranks[0] or ()) <= len(ranks[1]):
            return position
    return None


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of(*_NEUTRAL):
        position = dropped_operand(facts, node) if facts.types.dtype(node.output()) == "double" else None
        constant = None if position is None else facts.flow.constant(node.input(position))
        if position is not None and constant is not None and constant.item() != _NEUTRAL[node.op_type]:
            because = (
                f"it is dropped, as its constant {constant.item()!r} is {_NEUTRAL[node.op_type]} as a float"
            )
            yield Bug(
                node,
                "wrong",
                because,
                block_fusion.keep_small_step(node, position, constant),
                ("NoopElimination",),
            )


RULE = rule("OPT006", "small-double-step", EXPLANATION, find)
