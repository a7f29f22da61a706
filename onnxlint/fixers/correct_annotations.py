"""Bring a stale type or shape annotation in line with the graph.

An annotation inside the graph is dropped, since ONNX Runtime infers it again. The model's outputs keep
their declared types, by a Cast where needed. A Cast that a float16 conversion left at its old type
gets the type that its annotation and its readers agree on.
"""

from collections.abc import Sequence
from dataclasses import replace

from onnx import GraphProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair, casting, safe_if
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Scope, Value
from onnxlint.text import plural, quote

FIXER = Fixer("correct-annotations", __doc__)


def correct_type(facts: Facts, value: Value, declared: str, actual: str) -> Repair | None:
    node, name = value.producer, quote(value.name)
    if node is None or declared not in dtypes.BY_WIDTH or actual not in dtypes.BY_WIDTH:
        return None
    is_interface = value.is_output and value.scope.owner is None
    if node.is_op("Cast") and (is_interface or readers_expect(facts, value, declared)):
        source, to = node.input(0), dtypes.number_of(declared)
        is_lossless = source is not None and all(
            casting.is_lossless(facts, source, t) for t in (declared, actual)
        )
        return Repair(
            FIXER,
            f"make {node} cast to {declared}",
            lambda e: e.set_attribute(node, "to", to),
            [node],
            safe_if(is_lossless),
        )
    if is_interface:
        return Repair(
            FIXER,
            f"cast output {name} to the declared {declared}",
            lambda editor: _cast_output(editor, value, actual, declared),
            [node],
            safe_if(casting.is_lossless(facts, value, declared)),
        )
    proto = facts.types.of(value)
    assert proto is not None
    return Repair(FIXER, f"declare {name} as {actual}", lambda editor: editor.annotate(value, proto), [node])


def _cast_output(editor: Editor, value: Value, actual: str, declared: str) -> None:
    assert value.producer
    casting.convert_result(editor, value, actual, declared)
    editor.redirect(value, value.producer.proto.output[value.producer.outputs.index(value)])


def readers_expect(facts: Facts, value: Value, declared: str) -> bool:
    """Whether the value meets an operand of its declared type, and clashes with it."""
    return any(
        declared in {operand.dtype for operand in conflict.operands}
        for conflict in facts.types.conflicts_of(value)
    )


def declare_like_default(value: Value) -> Repair:
    """For an input whose initializer has another type or shape."""
    tensor, declared = value.initializer, value.declared
    assert tensor is not None and declared is not None

    def apply(editor: Editor) -> None:
        declared.CopyFrom(helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        editor.forget_annotations([value])

    nodes = [use.node for use in value.uses]
    return Repair(
        FIXER,
        f"declare input {quote(value.name)} as its initializer is",
        apply,
        nodes,
        Safety.UNSAFE,
        part=value,
    )


def forget_in(scope: Scope, name: str) -> Repair:
    def apply(editor: Editor) -> None:
        editor.forget_annotations([Value(name, scope)])

    return Repair(
        FIXER, f"drop the annotation of {quote(name)}", apply, scope.owners[-1:], part=(scope, name)
    )


def forget_shape(value: Value, axes: Sequence[int]) -> Repair:
    nodes = [value.producer] if value.producer else []
    return replace(forget_shapes([(value, axes)]), nodes=nodes, part=value)


def forget_shapes(stale: Sequence[tuple[Value, Sequence[int]]]) -> Repair:
    """`stale` has the axes of each value whose declared size is wrong."""

    def apply(editor: Editor) -> None:
        for value, axes in stale:
            if value.is_output and value.declared is not None and isinstance(value.scope.proto, GraphProto):
                for axis in axes:
                    value.declared.tensor_type.shape.dim[axis].Clear()
            editor.forget_annotations([value])

    return Repair(FIXER, f"drop the stale sizes of {plural(len(stale), 'tensor')}", apply)
