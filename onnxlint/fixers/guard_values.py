"""The fixer guard-values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, Witness
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.text import quote

_EXPLANATION = """\
Keep NaN and infinity out of the results.

A product that switches an input off gets a Where before it, which changes only results that were NaN.
A constant outside the range of float16 is brought inside; that changes other results a little, so it
needs `--unsafe-fixes`.

Precondition: for the Where to be safe, no later node tests for NaN.
"""
FIXER = BuiltInFixer("guard-values", _EXPLANATION)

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
    repair = Repair(FIXER, summary, apply, [node], cures_non_finite=True, witness=Witness(fills=fills))
    if test := _later_nan_test(facts, node):
        summary += f", after which {test} no longer finds that NaN"
        return replace(repair, summary=summary, safety=Safety.UNSAFE, bound=Bound())
    return repair


def _later_nan_test(facts: Facts, node: Node) -> Node | None:
    tests = {*facts.nodes_of("IsNaN"), *filter(_compares_with_itself, facts.nodes_of("Equal"))}
    pending, seen = [node], {node}
    while pending and tests:
        current = pending.pop()
        if current in tests:
            return current
        following = [inner for scope in current.subgraphs.values() for inner in scope.walk()]
        for value in filter(None, current.outputs):
            following += [use.node for use in facts.flow.uses(value)]
            if value.is_output and value.scope.owner:
                following.append(value.scope.owner)
        pending += [other for other in dict.fromkeys(following) if other not in seen]
        seen.update(following)
    return None


def _compares_with_itself(node: Node) -> bool:
    return node.input(0) is node.input(1)


def clamp(value: Value, stored: Value, numbers: Array) -> Repair | None:
    readers = [use.node for use in value.uses]
    if not readers:
        return None
    is_infinite = np.isinf(dtypes.convert(numbers, "float16"))
    limited = np.where(is_infinite, np.sign(numbers) * _LARGE, numbers).astype(np.float16)

    def apply(editor: Editor) -> None:
        editor.redirect(value, editor.constant(value.scope, limited, f"{stored.name}_clamped"))

    # What an infinity went into was not finite, but for a quotient, which was 0.
    is_divisor = any(node.is_op("Div") and position == 1 for node, position in value.uses)
    bound = Bound(absolute=dtypes.largest_float("float16") / _LARGE) if is_divisor else Bound()
    summary = f"clamp {quote(stored.name)} to {_LARGE:g} in size"
    return Repair(FIXER, summary, apply, readers, Safety.UNSAFE, cures_non_finite=True, bound=bound)


def raise_epsilon(facts: Facts, node: Node, position: int) -> Repair:
    shape = facts.shapes.static(node.input(position))

    def apply(editor: Editor) -> None:
        if shape is None:  # it is expanded to a dynamic shape, which the result may depend on
            build = Builder(editor, node)
            raised = build.op("Add", node.proto.input[position], build.constant(_SMALL))
        else:
            raised = editor.constant(node, np.full(shape, _SMALL), f"{node.name}/epsilon")
        editor.set_input(node, position, raised)

    summary = f"raise the epsilon of {node} to {_SMALL:.2g}"
    bound = Bound(absolute=float(_SMALL))
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, cures_non_finite=True, bound=bound)
