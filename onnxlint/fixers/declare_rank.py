"""Annotate a tensor whose rank follows from the graph, though ONNX Runtime does not infer it.

Precondition: the rank, and each size that is written, holds in every run. That is not so after a Squeeze
without axes on dynamic sizes, or after an op of which only an annotation gives the shape.
"""

from collections.abc import Container

from onnx import TypeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.dims import static_size
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Value
from onnxlint.text import plural, quote

FIXER = Fixer("declare-rank", __doc__)


def declare(facts: Facts, value: Value) -> Repair | None:
    node, proto = value.producer, proven_type(facts, value)
    if node is None or proto is None or shape_of(value.declared) is not None:
        return None
    # A Loop that runs no round takes the shape of its empty result from the declaration.
    if value.is_output and value.scope.owner and value.scope.owner.is_op("Loop"):
        return None
    summary = f"declare that {quote(value.name)} has rank {len(proto.tensor_type.shape.dim)}"
    return Repair(FIXER, summary, lambda editor: editor.annotate(value, proto), [node])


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
    repairs = []
    for node in facts.graph.nodes:
        for value in (value for value in node.outputs if value and value.name in unknown):
            if facts.shapes.expands_by_nothing(node) or not hidden.isdisjoint(node.reads()):
                hidden.add(value)
            elif repair := declare(facts, value):
                repairs.append(repair)

    def apply(editor: Editor) -> None:
        for repair in repairs:
            assert repair.apply
            repair.apply(editor)

    return Repair(FIXER, f"declare the rank of {plural(len(repairs), 'tensor')}", apply) if repairs else None
