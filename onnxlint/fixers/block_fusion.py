"""Keep the optimizer from making a faulty rewrite, with a form that computes the same.

Where there is one, an equal form replaces the pattern: a plain scale for one with extra dims, a product
for a square, a constant for what folds to it. Otherwise a node that only copies goes between the two
nodes that would be fused: a Max of one operand, or a Reshape to the same shape.
"""

import math
from collections.abc import Callable

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Fixer, Repair, casting
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Use
from onnxlint.model.tensors import Array
from onnxlint.text import quote

FIXER = Fixer("block-fusion", __doc__)


def barrier(facts: Facts, use: Use) -> Repair:
    node, position = use
    name, dtype = node.proto.input[position], facts.types.dtype(node.input(position))
    opset = node.scope.opsets.get("", 0)
    has_max = dtype in ("float", "double") or (dtype in ("int32", "int64") and opset >= 12)

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        if has_max:
            copy = build.op("Max", name)
        elif node.is_op("Reshape", "Squeeze", "Unsqueeze"):
            copy = build.op("Concat", name, axis=0)
        else:
            copy = build.op("Reshape", name, build.op("Shape", name))
        editor.set_input(node, position, copy)

    return Repair(FIXER, f"copy {quote(name)} on its way to {node}", apply, [node])


def with_constants(node: Node, arrays: dict[int, Array], summary: str) -> Repair:
    def apply(editor: Editor) -> None:
        for position, array in arrays.items():
            value = node.input(position)
            assert value is not None
            editor.set_input(
                node, position, casting.replaced_constant(editor, node, value, array, value.name)
            )

    return Repair(FIXER, summary, apply, [node])


def _rewritten(node: Node, summary: str, make: Callable[[Builder], str]) -> Repair:
    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        build.instead(make(build))

    return Repair(FIXER, summary, apply, [node])


def square_as_product(node: Node) -> Repair:
    base = node.proto.input[0]
    return Repair(
        FIXER, f"square by Mul in {node}", lambda editor: editor.replace(node, "Mul", [base, base]), [node]
    )


def as_identity(node: Node) -> Repair:
    data = node.proto.input[0]
    return Repair(
        FIXER, f"replace {node} by Identity", lambda editor: editor.replace(node, "Identity", [data]), [node]
    )


def keep_small_step(node: Node, position: int, constant: Array) -> Repair:
    """For x + c or x * c with a double `c` that float takes for 0 or 1."""
    data = node.proto.input[1 - position]

    def make(build: Builder) -> str:
        if node.is_op("Add", "Sub"):
            return build.op("Sum", data, build.constant(constant if node.op_type == "Add" else -constant))
        return build.op("Neg", build.op(node.op_type, data, build.constant(-constant)))

    return _rewritten(node, f"write {node} in a form that the optimizer keeps", make)


def dequantized(facts: Facts, node: Node) -> Array | None:
    """What a DequantizeLinear of constants with one scale gives."""
    data, scale = facts.flow.constant(node.input(0)), facts.flow.constant(node.input(1))
    zero = facts.flow.scalar(node.input(2)) if node.input(2) else 0.0
    if data is None or scale is None or zero is None or scale.size != 1:
        return None
    return np.asarray((data.astype(np.float32) - np.float32(zero)) * scale.reshape(()), scale.dtype)


def requantize_bias(facts: Facts, bias: Node, real: Array, scale: Array) -> Repair | None:
    """Store the bias in the scale that the fused kernel assumes, where that changes none of its values."""
    steps = real / scale.astype(float)
    if not np.allclose(steps, np.rint(steps), rtol=0, atol=1e-3) or not dtypes.holds_exactly(
        np.rint(steps), "int32"
    ):
        return None
    old = facts.flow.constant(bias.input(1))
    scales = scale.reshape(() if scale.size == 1 else -1).astype(np.float32 if old is None else old.dtype)

    def apply(editor: Editor) -> None:
        build = Builder(editor, bias)
        inputs = [
            build.constant(np.rint(steps), "int32"),
            build.constant(scales),
            build.constant(np.zeros(scales.shape), "int32"),
        ]
        editor.replace(bias, "DequantizeLinear", inputs, axis=0 if math.prod(scales.shape) > 1 else None)

    return Repair(FIXER, f"store the bias of {bias} in the scale of input times weight", apply, [bias])
