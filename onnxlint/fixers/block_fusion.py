"""The fixer block-fusion."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Use
from onnxlint.model.tensors import Array
from onnxlint.text import quote

_EXPLANATION = """\
Keep the optimizer from making a faulty rewrite, with a form that computes the same.

Where there is one, an equal form replaces the pattern: a plain scale for one with extra dims, a product
for a square, a constant for what folds to it. Otherwise a node that only copies goes between the two
nodes that would be fused: the Max of a value and itself, a Reshape to the same shape, or an Expand
by no dims.

Precondition: none for the copy. An equal form needs constants that keep the shape of the result, and a
bias is stored in another scale only where it is a whole number of steps of that scale.
"""
FIXER = BuiltInFixer("block-fusion", _EXPLANATION)

_HAS_MAX_SINCE = {"float": 6, "double": 8, "int32": 12, "int64": 12}
_HAS_EXPAND_SINCE = 8


def barrier(facts: Facts, use: Use) -> Repair:
    node, position = use
    name, dtype = node.proto.input[position], facts.types.dtype(node.input(position))
    opset = node.scope.opsets.get("", 0)
    has_max = dtype in _HAS_MAX_SINCE and opset >= _HAS_MAX_SINCE[dtype]

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        if has_max:
            copy = build.op("Max", name, name)  # CoreML crashes on a Max of one operand
        elif node.is_op("Reshape", "Squeeze", "Unsqueeze") and position == 1:
            copy = build.op("Concat", name, axis=0)
        else:
            copy = build.op("Reshape", name, build.op("Shape", name))
        editor.set_input(node, position, copy)

    return Repair(FIXER, f"copy {quote(name)} on its way to {node}", apply, [node])


def firm_barrier(use: Use) -> Repair | None:
    """A copy that neither Transposes nor quantization are moved through, for any type of whole bytes."""
    node, position = use
    name = node.proto.input[position]
    if node.scope.opsets.get("", 0) < _HAS_EXPAND_SINCE:
        return None

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        editor.set_input(node, position, build.op("Expand", name, build.ints([])))

    return Repair(FIXER, f"copy {quote(name)} on its way to {node}", apply, [node])


def with_constants(node: Node, arrays: dict[int, Array], summary: str) -> Repair:
    def apply(editor: Editor) -> None:
        for position, array in arrays.items():
            editor.set_input(node, position, editor.constant(node, array, node.proto.input[position]))

    return Repair(FIXER, summary, apply, [node])


def _rewritten(node: Node, summary: str, make: Callable[[Builder], str]) -> Repair:
    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        build.instead(make(build))

    return Repair(FIXER, summary, apply, [node])


def square_as_product(facts: Facts, node: Node) -> Repair | None:
    """For a Pow whose exponent is one 2."""
    base_shape, exponent_shape = (facts.shapes.of(node.input(at)) for at in (0, 1))
    if exponent_shape is None or len(exponent_shape) > len(base_shape or ()):
        return None  # the exponent may add dims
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
            step = build.constant(constant if node.op_type == "Add" else -constant)
            return build.op("Sub", step, build.op("Neg", data))
        return build.op("Neg", build.op(node.op_type, data, build.constant(-constant)))

    return _rewritten(node, f"write {node} in a form that the optimizer keeps", make)


def dequantized(facts: Facts, node: Node) -> Array | None:
    """What a DequantizeLinear of constants with one scale gives."""
    data, scale = facts.flow.constant(node.input(0)), facts.flow.constant(node.input(1))
    zero = facts.flow.scalar(node.input(2)) if node.input(2) else 0.0
    if data is None or scale is None or zero is None or scale.size != 1:
        return None
    real = (data.astype(float) - zero) * scale.astype(float).reshape(())
    return dtypes.convert(np.asarray(real), facts.types.dtype(node.output()) or "float")


def requantize_bias(facts: Facts, bias: Node, real: Array, scale: Array) -> Repair | None:
    """Store the bias in the scale that the fused kernel assumes, where that changes none of its values."""
    old, zero = facts.flow.constant(bias.input(1)), facts.flow.constant(bias.input(2))
    has_zero_point = bias.input(2) is not None and (zero is None or zero.any())
    if bias.domain or old is None or has_zero_point or facts.shapes.static(bias.output()) != real.shape:
        return None
    scales = scale.reshape(() if scale.size == 1 else -1).astype(old.dtype)
    if scale.size not in (1, real.size) or not scales.all() or (scale.size > 1 and bias.opset < 13):
        return None
    steps = real / scales.astype(float)
    whole = np.rint(steps)
    if not np.allclose(steps, whole, rtol=1e-6, atol=0) or not dtypes.holds_exactly(whole, "int32"):
        return None

    def apply(editor: Editor) -> None:
        build = Builder(editor, bias)
        zeros = build.constant(np.zeros(scales.shape), "int32")
        inputs = [build.constant(whole, "int32"), build.constant(scales), zeros]
        axis, result = 0 if scales.size > 1 else None, bias.attribute("output_dtype")
        editor.replace(bias, "DequantizeLinear", inputs, axis=axis, output_dtype=result)

    return Repair(FIXER, f"store the bias of {bias} in the scale of input times weight", apply, [bias])


def without_output_dtype(node: Node) -> Repair:
    """For a QuantizeLinear whose zero point gives the type anyway."""
    summary = f"drop the output_dtype of {node}, which its zero point implies"
    return Repair(FIXER, summary, lambda editor: editor.set_attribute(node, "output_dtype", None), [node])


def with_slice_axes(facts: Facts, node: Node) -> Repair | None:
    """For a Slice that leaves out its axes, which are then the first ones."""
    starts = facts.flow.constant(node.input(1))
    if starts is None:
        return None
    axes = np.arange(starts.size, dtype=starts.dtype)

    def apply(editor: Editor) -> None:
        editor.set_input(node, 3, Builder(editor, node).constant(axes))

    return Repair(FIXER, f"write out the axes of {node}", apply, [node])


def emptied_by_tile(facts: Facts, node: Node) -> Repair | None:
    """For an Expand that only takes dims from 1 to 0."""
    before, after = facts.shapes.static(node.input(0)), facts.shapes.static(node.output())
    if before is None or after is None or len(before) != len(after):
        return None
    repeats = [1 if old == new else new for old, new in zip(before, after, strict=True)]
    data = node.proto.input[0]
    return _rewritten(
        node, f"write {node} as a Tile", lambda build: build.op("Tile", data, build.ints(repeats))
    )


def with_named_outputs(node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        for position in (at for at, value in enumerate(node.outputs) if value is None):
            editor.rename_output(node, position, f"{node.name}/unused")

    return Repair(FIXER, f"name the outputs that {node} leaves out", apply, [node])


def with_plain_strings(node: Node, tensors: dict[str, TensorProto]) -> Repair:
    """For a LabelEncoder, which takes keys, values and default as strings or as tensors of them."""

    def apply(editor: Editor) -> None:
        for name, strings in [(name, list(tensor.string_data)) for name, tensor in tensors.items()]:
            editor.set_attribute(node, name, None)
            if name == "default_tensor":
                editor.set_attribute(node, "default_string", strings[0])
            else:
                editor.set_attribute(node, name.replace("_tensor", "_strings"), strings)

    return Repair(FIXER, f"give {node} its strings as plain attributes", apply, [node])
