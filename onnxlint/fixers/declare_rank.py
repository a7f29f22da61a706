"""The fixer declare-rank."""

from collections.abc import Container

from onnx import TypeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.dims import static_size
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Value
from onnxlint.text import plural, quote

_EXPLANATION = """\
Annotate a tensor whose rank follows from the graph, though ONNX Runtime does not infer it.

Precondition: the rank, and each size that is written, holds in every run. That is not so after a Squeeze
without axes on dynamic sizes, or after an op of which only an annotation gives the shape.
"""
FIXER = BuiltInFixer("declare-rank", _EXPLANATION)


def declare(facts: Facts, value: Value) -> Repair | None:
    node, proto = value.producer, _missing_declaration(facts, value)
    if node is None or proto is None:
        return None
    summary = f"declare that {quote(value.name)} has rank {len(proto.tensor_type.shape.dim)}"
    return Repair(FIXER, summary, lambda editor: editor.annotate(value, proto), [node])


def _missing_declaration(facts: Facts, value: Value) -> TypeProto | None:
    if shape_of(value.declared) is not None:
        return None
    # A Loop that runs no round takes the shape of its empty result from the declaration.
    if value.is_output and value.scope.owner and value.scope.owner.is_op("Loop"):
        return None
    return proven_type(facts, value)


def proven_type(facts: Facts, value: Value) -> TypeProto | None:
    """With the proven sizes and the declared names.

    Another declared number stays only if ordinary inputs bear it out, or no node can be misled by it.
    None in the body of a function, as other calls may see other shapes.
    """
    shape, name = facts.shapes.of(value), dtypes.type_name(value.declared) or facts.types.dtype(value)
    if shape is None or name is None or not dtypes.is_element_type(name) or value.scope.is_in_function:
        return None
    proto = helper.make_tensor_type_proto(dtypes.number_of(name), [None] * len(shape))
    if value.declared is not None and len(shape_of(value.declared) or ()) == len(shape):
        proto.tensor_type.shape.CopyFrom(value.declared.tensor_type.shape)
        if value.declared.denotation:
            proto.denotation = value.declared.denotation
    expected = facts.shapes.expected(value) or ()
    is_only_returned = value.is_output and value.scope.owner is None and not value.readers
    for dim, size, usual in zip(proto.tensor_type.shape.dim, shape, expected, strict=True):
        if isinstance(size, int):
            dim.dim_value = size
        elif static_size(dim) not in (None, usual) and not is_only_returned:
            dim.ClearField("dim_value")
    return proto


def declare_missing(facts: Facts, unknown: Container[str]) -> Repair | None:
    """For the tensors with these names, except where the rank is hidden on purpose."""
    hidden: set[Value] = set()
    declarations: list[tuple[Value, TypeProto]] = []
    for node in facts.graph.nodes:
        for value in node.outputs:
            if value is None or value.name not in unknown:
                continue
            if facts.shapes.expands_by_nothing(node) or not hidden.isdisjoint(node.reads()):
                hidden.add(value)
            elif proto := _missing_declaration(facts, value):
                declarations.append((value, proto))
    if not declarations:
        return None

    def apply(editor: Editor) -> None:
        for value, proto in declarations:
            editor.annotate(value, proto)

    return Repair(FIXER, f"declare the rank of {plural(len(declarations), 'tensor')}", apply)
