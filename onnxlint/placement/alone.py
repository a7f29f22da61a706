"""Cut a node out of the user's graph, as a model of its own.

That model declares only what is proven from the graph's inputs. ONNX Runtime believes annotations, which go
stale, so its view of the graph only says how much of that the provider will know.
"""

import math
from dataclasses import replace

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from onnxlint.facts import dtypes
from onnxlint.facts.types import Shape
from onnxlint.fixers.equivalents import EQUIVALENTS
from onnxlint.fixers.proven import proven_shape
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.providers.view import View

_MOST_ELEMENTS = 64  # larger constants only get in the way
_COUNTING_OUTPUTS = ("Split", "BatchNormalization")
"""What these compute depends on how many outputs they have, read or not."""


class Cutter:
    def __init__(self, view: View) -> None:
        self._facts, self._view = view.written, view.facts
        self._seen = {
            value.name: value for scope in view.facts.graph.scopes() for value in scope.values.values()
        }

    def cut_out(self, node: Node) -> tuple[list[Value], Model]:
        """The values that the model reads as `in0`, `in1` and so on. Its results are `out0` and so on."""
        before = _steps_before(node)
        results = {
            value: f"out{at}"
            for at, value in enumerate(node.outputs)
            if value and (value.uses or value.is_output or value.captured_by or at == 0)
        }
        if node.is_op(*_COUNTING_OUTPUTS):
            results = {value: f"out{at}" for at, value in enumerate(node.outputs) if value}
        names = results | {step.outputs[0]: f"between{at}" for at, step in enumerate(before)}
        read = [value for step in (*before, node) for value in step.inputs]
        operands = [value for value in dict.fromkeys(read) if value and value not in names]
        names |= {value: f"in{at}" for at, value in enumerate(operands)}

        graph = GraphProto()
        for step in (*before, node):
            outputs = [names.get(value, "") for value in step.outputs]
            while outputs and not outputs[-1] and not step.is_op(*_COUNTING_OUTPUTS):
                outputs.pop()
            graph.node.add(
                op_type=step.op_type,
                domain=step.domain,
                input=[names.get(value, "") for value in step.inputs],
                output=outputs,
                attribute=step.attributes.values(),
            )
        for value, name in results.items():
            graph.output.append(self._info(value, name, proven_shape(self._facts, value)))
        for value in operands:
            if (tensor := self._constant(value)) is None:
                graph.input.append(self._info(value, names[value], self._shape_for_provider(value)))
            else:
                tensor.name = names[value]
                graph.initializer.append(tensor)
        opsets = [helper.make_opsetid(*entry) for entry in node.scope.opsets.items()]
        proto = ModelProto(ir_version=8, opset_import=opsets, graph=graph)
        return operands, replace(self._facts.model, proto=proto)

    def _shape_for_provider(self, value: Value) -> Shape | None:
        proven, seen = proven_shape(self._facts, value), self._view.types.shape(self._seen.get(value.name))
        if proven is None or seen is None or len(proven) != len(seen):
            return proven
        return tuple(size if size == other else None for size, other in zip(proven, seen, strict=True))

    def _info(self, value: Value, name: str, shape: Shape | None) -> ValueInfoProto:
        dtype = self._facts.types.dtype(value) or ""
        if dtypes.is_element_type(dtype):
            return helper.make_tensor_value_info(name, dtypes.number_of(dtype), shape)
        return ValueInfoProto(name=name, type=self._facts.types.of(value))

    def _constant(self, value: Value) -> TensorProto | None:
        """Where the provider gets a constant. A large one has no elements here."""
        flow, seen = self._facts.flow, self._seen.get(value.name)
        is_folded = self._view.constants.tensor(seen) is not None if seen else flow.is_constant(value)
        shape, dtype = self._facts.shapes.static(value), self._facts.types.dtype(value) or ""
        if not is_folded or shape is None or not dtypes.is_element_type(dtype):
            return None
        if math.prod(shape) > _MOST_ELEMENTS:
            return TensorProto(data_type=dtypes.number_of(dtype), dims=shape)
        if (array := flow.constant(value)) is not None:
            return numpy_helper.from_array(array)
        # Only ONNX Runtime could fold it, maybe from a stale shape, so no form may read its elements.
        return TensorProto(data_type=dtypes.number_of(dtype), dims=shape)


def _steps_before(node: Node) -> list[Node]:
    ops = {op for form in EQUIVALENTS.of(node) for op in form.looks_back}
    producers = [value.producer for value in node.inputs if value and value.scope is node.scope]
    return [producer for producer in producers if producer and producer.is_op(*ops)]
