"""The fixer correct-annotations."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import GraphProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, casting
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.text import listing, plural, quote

_EXPLANATION = """\
Bring a stale type or shape annotation in line with the graph.

An annotation inside the graph is dropped, since ONNX Runtime infers it again. The model's outputs keep
their declared types, by a Cast where needed. A Cast that a float16 conversion left at its old type
gets the type that its annotation and its readers agree on.

Precondition: the Cast of an output, or the Cast that gets another float type, loses nothing. Otherwise the
repair needs `--unsafe-fixes`, as does declaring an input with another type. A Cast to an integer or to bool
is never changed, since it truncates on purpose.
"""
FIXER = BuiltInFixer("correct-annotations", _EXPLANATION)

TYPED_BY_ATTRIBUTE = (
    *("Cast", "ConstantOfShape", "EyeLike", "Bernoulli"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
)
"""Ops that a conversion to float16 leaves at their old type, unless it knows their attribute."""


def correct_type(facts: Facts, value: Value, declared: str, actual: str) -> Repair | None:
    node, name = value.producer, quote(value.name)
    if node is None or declared not in dtypes.BY_WIDTH or actual not in dtypes.BY_WIDTH:
        return None
    is_interface = value.is_output and value.scope.owner is None
    is_wanted = is_interface or readers_expect(facts, value, declared)
    if is_wanted and (retargeted := _retargeted_cast(facts, node, declared, actual)):
        return retargeted
    is_left_over = is_wanted and node.is_op(*TYPED_BY_ATTRIBUTE) and not node.is_op("Cast")
    if is_interface or is_left_over:

        def apply(editor: Editor) -> None:
            if is_interface:
                _cast_output(editor, value, actual, declared)
            else:
                casting.convert_result(editor, value, actual, declared)

        what = f"output {name}" if is_interface else name
        repair = Repair(FIXER, f"cast {what} to the declared {declared}", apply, [node])
        return repair if casting.is_lossless(facts, value, declared) else _lossy(repair, actual, declared)
    proto = facts.types.of(value)
    assert proto is not None
    return Repair(FIXER, f"declare {name} as {actual}", lambda editor: editor.annotate(value, proto), [node])


def _retargeted_cast(facts: Facts, node: Node, declared: str, actual: str) -> Repair | None:
    source, to = node.input(0), dtypes.number_of(declared)
    if not node.is_op("Cast") or source is None or not {declared, actual} <= dtypes.FLOATS.keys():
        return None
    repair = Repair(
        FIXER, f"make {node} cast to {declared}", lambda editor: editor.set_attribute(node, "to", to), [node]
    )
    if all(casting.is_lossless(facts, source, name) for name in (declared, actual)):
        return repair
    # Where the declared type is the wider one, a second Cast keeps the rounding and loses nothing.
    return None if dtypes.widens(actual, declared) else _lossy(repair, actual, declared)


def _lossy(repair: Repair, actual: str, declared: str) -> Repair:
    return replace(
        repair,
        summary=f"{repair.summary}, which cannot hold every value",
        safety=Safety.UNSAFE,
        bound=casting.bound_of([(actual, declared)]),
    )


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
        f"declare input {quote(value.name)} as its initializer is, which changes what callers may feed",
        apply,
        nodes,
        Safety.UNSAFE,
        part=value,
        bound=Bound(),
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


def forget_ranks(stale: Sequence[Value]) -> Repair:
    """Their element types stay declared."""

    def apply(editor: Editor) -> None:
        for value in stale:
            if value.declared is not None:
                value.declared.tensor_type.ClearField("shape")
            if not value.is_input and not value.is_output:
                editor.forget_annotations([value])

    return Repair(FIXER, f"drop the declared shape of {listing(quote(value.name) for value in stale)}", apply)
