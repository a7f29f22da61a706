"""Annotate a tensor whose rank follows from the graph, though ONNX Runtime does not infer it."""

from onnx import helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.graph import Value
from onnxlint.text import quote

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
