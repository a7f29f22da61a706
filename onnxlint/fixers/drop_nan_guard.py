"""Drop the `Where(IsNaN(p), 0, p)` that PyTorch's exporter puts after the Softmax of each attention layer.

CoreML has no IsNaN, so every layer ends a partition. The guard is for rows that a mask fills with minus
infinity, and it stays wherever a mask can hold that. Without it, scores that overflow give NaN and not 0,
so it needs `--unsafe-fixes`.
"""

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

FIXER = Fixer("drop-nan-guard", __doc__)

_LARGEST_MASK = 2**24
_MOST_STEPS = 64


def drop_idle(facts: Facts) -> Repair | None:
    guards = [node for node in facts.nodes_of("Where") if _is_idle_guard(facts, node)]

    def apply(editor: Editor) -> None:
        for node in guards:
            editor.replace(node, "Identity", [node.proto.input[2]])

    summary = f"drop {plural(len(guards), 'NaN guard')} after Softmax"
    return Repair(FIXER, summary, apply, guards, Safety.UNSAFE) if guards else None


def _is_idle_guard(facts: Facts, node: Node) -> bool:
    flow = facts.flow
    test, softmax = flow.producer(node.input(0), "IsNaN"), flow.producer(node.input(2), "Softmax")
    if test is None or softmax is None or flow.producer(test.input(0)) is not softmax:
        return False
    fill = flow.constant(node.input(1))
    # A fill with more elements or dims could widen the result.
    is_number = fill is not None and fill.size == 1 and fill.ndim <= 1
    return is_number and not node.scope.is_in_function and _is_finitely_masked(facts, softmax.input(0))


def _is_finitely_masked(facts: Facts, scores: Value | None) -> bool:
    """Whether they are made only of matrix products, integers and finite constants."""
    pending = [scores]
    for _ in range(_MOST_STEPS):
        if not pending:
            return True
        value = pending.pop()
        node, dtype = facts.flow.producer(value), facts.types.dtype(value) or ""
        if dtype.startswith(("int", "uint", "bool")) or (node and node.is_op("MatMul", "Einsum")):
            continue
        if (array := facts.flow.constant(value, _LARGEST_MASK)) is not None:
            if not np.isfinite(array).all():
                return False
        elif node is None or (node.is_op("Cast") and dtype not in ("float", "double")):
            return False  # in half precision, the usual -3.4e38 is infinite
        elif node.is_op("Add", "Sub", "Mul", "Where"):
            pending += node.inputs
        elif node.is_op(*MOVING_OPS, "Cast") or (node.is_op("Div") and facts.flow.scalar(node.input(1))):
            pending.append(node.input(0))
        else:
            return False
    return False
