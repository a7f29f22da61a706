"""The fixer unsigned-weights."""

import math

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.tensors import as_unsigned

_EXPLANATION = """\
Store int8 weights as uint8, with 128 added to them and to their zero point.

The kernels for uint8 weights do not saturate. They are slower on a CPU with VNNI.

Precondition: the weights and their zero point are constants. They then stand for the same numbers.
"""
FIXER = BuiltInFixer("unsigned-weights", _EXPLANATION)


def shift(facts: Facts, node: Node, weights_at: int, scale_at: int | None, zero_at: int) -> Repair | None:
    """`node` reads the integers: a quantized product, or a DequantizeLinear."""
    weights, zero = node.input(weights_at), node.input(zero_at)
    scale = facts.shapes.static(node.input(scale_at)) if scale_at else ()
    if weights is None or scale is None or (zero and facts.constants.tensor(zero) is None):
        return None

    def apply(editor: Editor) -> None:
        numbers = facts.constants.array(weights, math.inf)
        points = facts.constants.array(zero, math.inf) if zero else np.zeros(scale, np.int8)
        assert numbers is not None
        assert points is not None
        editor.set_input(
            node, weights_at, editor.constant(node, as_unsigned(numbers), f"{weights.name}_uint8")
        )
        editor.set_input(
            node, zero_at, editor.constant(node, as_unsigned(points), f"{weights.name}_zero_point")
        )

    # Verification has a control without saturation for the standard ops, and for no others.
    summary = f"store the weights of {node} as uint8"
    return Repair(FIXER, summary, apply, [node], is_miscomputed=bool(node.domain))
