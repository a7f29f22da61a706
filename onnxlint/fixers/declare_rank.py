"""Annotate a tensor whose rank follows from the graph, though ONNX Runtime does not infer it."""

from collections.abc import Container

from onnx import helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Value
from onnxlint.text import plural, quote

FIXER = Fixer("declare-rank", __doc__)

_KEEPS_SHAPE = ("GroupNormalization", "MeanVarianceNormalization")


def declare(facts: Facts, value: Value) -> Repair | None:
    node, name = value.producer, facts.types.dtype(value)
    if node is None or name is None or value.scope.is_in_function or shape_of(value.declared) is not None:
        return None
    shape = facts.shapes.of(node.input(0) if node.is_op(*_KEEPS_SHAPE) else value)
    # Without axes, a Squeeze also drops each dynamic dim that happens to be 1.
    is_guess = node.is_op("Squeeze") and facts.shapes.static(node.input(0)) is None
    if shape is None or is_guess:
        return None
    sizes = [size if isinstance(size, int) else None for size in shape]
    proto = helper.make_tensor_type_proto(dtypes.number_of(name), sizes)
    summary = f"declare that {quote(value.name)} has rank {len(shape)}"
    return Repair(FIXER, summary, lambda editor: editor.annotate(value, proto), [node])


def declare_missing(facts: Facts, unknown: Container[str]) -> Repair | None:
    """For the tensors with these names, except where the rank is hidden on purpose or is a guess."""
    hidden: set[Value] = set()
    repairs = []
    for node in facts.graph.nodes:
        is_unsure = facts.shapes.expands_by_nothing(node) or (
            node.is_op("Squeeze") and not node.input(1) and "axes" not in node.attributes
        )
        for value in (value for value in node.outputs if value and value.name in unknown):
            if is_unsure or not hidden.isdisjoint(node.reads()):
                hidden.add(value)
            elif repair := declare(facts, value):
                repairs.append(repair)

    def apply(editor: Editor) -> None:
        for repair in repairs:
            assert repair.apply
            repair.apply(editor)

    return Repair(FIXER, f"declare the rank of {plural(len(repairs), 'tensor')}", apply) if repairs else None
