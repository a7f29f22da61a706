"""Keep NaN and infinity out of the results.

A product that switches an input off gets a Where before it, which changes only results that were NaN.
A constant outside the range of float16 is brought inside; that changes other results a little, so it
needs `--unsafe-fixes`.
"""

from collections.abc import Mapping

import numpy as np

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair, Witness
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.text import quote

FIXER = Fixer("guard-values", __doc__)

_LARGE = 1e4
_SMALL = np.finfo(np.float16).smallest_normal


def select_before(facts: Facts, node: Node, gate: int, fills: Mapping[str, float]) -> Repair | None:
    """`gate` is the position of the flag in the Mul, and `fills` are inputs that show the fault."""
    if node.opset < 9:
        return None

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        zero = build.constant(0, facts.types.dtype(node.output()))
        is_on = build.cast(node.proto.input[gate], "bool")
        editor.set_input(node, 1 - gate, build.op("Where", is_on, node.proto.input[1 - gate], zero))

    summary = f"select 0 with Where before {node}"
    return Repair(FIXER, summary, apply, [node], cures_non_finite=True, witness=Witness(fills=fills))


def clamp(value: Value, stored: Value, numbers: Array) -> Repair | None:
    readers = [use.node for use in value.uses]
    limited = np.where(np.abs(numbers) > np.finfo(np.float16).max, np.sign(numbers) * _LARGE, numbers)

    def apply(editor: Editor) -> None:
        editor.redirect(
            value, editor.constant(value.scope, limited.astype(np.float16), f"{stored.name}_clamped")
        )

    summary = f"clamp {quote(stored.name)} to {_LARGE:g} in size"
    return Repair(FIXER, summary, apply, readers, Safety.UNSAFE, cures_non_finite=True) if readers else None


def raise_epsilon(node: Node, position: int, shape: tuple[int, ...]) -> Repair:
    def apply(editor: Editor) -> None:
        editor.set_input(
            node, position, editor.constant(node, np.full(shape, _SMALL), f"{node.name}/epsilon")
        )

    summary = f"raise the epsilon of {node} to {_SMALL:.2g}"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, cures_non_finite=True)
