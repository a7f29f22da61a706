"""An imitation of the basic optimizations, for when ONNX Runtime cannot produce the graph."""

from contextlib import suppress
from dataclasses import replace

import onnx.inliner
from onnx import TensorProto, numpy_helper

from onnxlint.facts import Facts, dtypes
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model

_NEVER_FOLDED = ("DequantizeLinear", "RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike")


def approximate_graph(written: Model) -> Model:
    """Inline local functions, fold constants and drop Identity nodes. Nothing is fused."""
    model = written.copy()
    if model.proto.functions:
        with suppress(RuntimeError, ValueError, onnx.checker.ValidationError):
            model = replace(model, proto=onnx.inliner.inline_local_functions(model.proto))
    model.proto.ir_version = max(model.proto.ir_version, 4)
    facts, editor = Facts(model), Editor(model)
    folded: set[Value] = set()
    aliases: dict[Value, str] = {}
    for node in facts.graph.nodes:
        source, output = node.input(0), node.output()
        if _folds(facts, node, folded):
            for value in filter(None, node.outputs):
                folded.add(value)
                editor.define_constant(node, _tensor_for(facts, value))
            editor.remove(node)
        elif node.is_op("Identity") and source and output and not output.is_output:
            aliases[output] = aliases.get(source, source.name)
            editor.redirect(output, aliases[output])
    editor.finish()
    return model


def _folds(facts: Facts, node: Node, folded: set[Value]) -> bool:
    outputs = list(filter(None, node.outputs))
    if node.is_op(*_NEVER_FOLDED) or node.subgraphs or any(facts.shapes.static(v) is None for v in outputs):
        return False
    if not all(dtypes.is_element_type(facts.types.dtype(value) or "") for value in outputs):
        return False
    if node.is_op("Shape"):
        return facts.shapes.static(node.input(0)) is not None
    return all(value in folded or facts.constants.tensor(value) is not None for value in node.reads())


def _tensor_for(facts: Facts, value: Value) -> TensorProto:
    if (array := facts.shapes.array(value)) is not None:
        return numpy_helper.from_array(array, value.name)
    data_type = dtypes.number_of(facts.types.dtype(value) or "")
    return TensorProto(name=value.name, data_type=data_type, dims=facts.shapes.static(value))
