"""Have a model report the range of its float32 tensors, also those in branches, loops and functions."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from onnx import FunctionProto, GraphProto, TensorProto, ValueInfoProto, helper

from onnxlint.facts.ranges import Range
from onnxlint.facts.types import loop_layout
from onnxlint.model.edit import Editor
from onnxlint.model.functions import import_standard_ops
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array

_WHERE_SINCE = 9


@dataclass(frozen=True)
class Gauges:
    """A vector with two numbers for each tensor: its largest value, and the negative of its smallest.

    So the readings of two runs combine by their maximum, and minus infinity stands for no reading.
    """

    name: str
    values: list[Value]

    def read(self, vector: Array) -> dict[Value, Range]:
        """Without the tensors that were empty or not computed."""
        pairs = zip(self.values, vector.reshape(-1, 2).tolist(), strict=True)
        return {value: Range(-negated, high) for value, (high, negated) in pairs if -negated <= high}


def add_gauges(model: Model, graph: Scope, values: Collection[Value]) -> Gauges | None:
    """Edits `model`, whose index is `graph`, to return the vector. An infinity or a NaN counts as 0."""
    editor = Editor(model)
    gauges = _Installer(editor, values).in_scope(graph)
    if gauges:
        model.proto.graph.output.append(_vector(gauges.name))
    editor.finish()
    import_standard_ops(model)
    return gauges


def _vector(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)


class _Installer:
    def __init__(self, editor: Editor, values: Collection[Value]) -> None:
        self._editor, self._wanted = editor, values
        self._constants: dict[tuple[Scope, float, int], str] = {}

    def in_scope(self, scope: Scope) -> Gauges | None:
        parts = [self._of(value) for value in scope.values.values() if value in self._wanted]
        parts += filter(None, map(self._inside, scope.nodes))
        return self._joined(scope, parts) if parts else None

    def _op(self, scope: Scope, op_type: str, *inputs: str) -> str:
        if op_type == "Concat":
            return self._editor.add(scope, op_type, inputs, "gauge", axis=0)
        return self._editor.add(scope, op_type, inputs, "gauge")

    def _filled(self, scope: Scope, number: float, count: int = 1) -> str:
        if (scope, number, count) not in self._constants:
            array = np.full(count, number, np.int64 if isinstance(number, int) else np.float32)
            self._constants[scope, number, count] = self._editor.constant(scope, array, "gauge")
        return self._constants[scope, number, count]

    def _blank(self, scope: Scope, gauges: Gauges) -> Gauges:
        return Gauges(self._filled(scope, -np.inf, 2 * len(gauges.values)), gauges.values)

    def _joined(self, scope: Scope, parts: list[Gauges]) -> Gauges:
        name = self._op(scope, "Concat", *(part.name for part in parts))
        return Gauges(name, [value for part in parts for value in part.values])

    def _of(self, value: Value) -> Gauges:
        scope = value.scope
        flat = self._op(scope, "Reshape", value.name, self._filled(scope, -1))
        if scope.opsets[""] >= _WHERE_SINCE:
            is_finite = self._op(scope, "Less", self._op(scope, "Abs", flat), self._filled(scope, np.inf))
            flat = self._op(scope, "Where", is_finite, flat, self._filled(scope, 0.0))
        # Not every release reduces an empty tensor.
        high = self._op(scope, "ReduceMax", self._op(scope, "Concat", flat, self._filled(scope, -np.inf)))
        low = self._op(scope, "ReduceMin", self._op(scope, "Concat", flat, self._filled(scope, np.inf)))
        return Gauges(self._op(scope, "Concat", high, self._op(scope, "Neg", low)), [value])

    def _inside(self, node: Node) -> Gauges | None:
        if node.body:
            return self._in_call(node, node.body)
        if node.is_op("If"):
            return self._in_branches(node)
        if node.is_op("Loop", "Scan") and not loop_layout(node).skipped:
            return self._in_loop(node, node.subgraphs["body"])
        return None

    def _new_result(self, node: Node, position: int, values: list[Value]) -> Gauges:
        name = self._editor.fresh_name("gauges")
        node.proto.output.extend([""] * (position - len(node.proto.output)))
        node.proto.output.insert(position, name)
        return Gauges(name, values)

    def _in_call(self, node: Node, body: Scope) -> Gauges | None:
        inner = self.in_scope(body)
        if inner is None:
            return None
        assert isinstance(body.proto, FunctionProto)
        body.proto.output.append(inner.name)
        return self._new_result(node, len(body.outputs), inner.values)

    def _in_branches(self, node: Node) -> Gauges | None:
        found = {branch: inner for branch in node.subgraphs.values() if (inner := self.in_scope(branch))}
        if not found:
            return None
        for branch in node.subgraphs.values():
            parts = [each if own is branch else self._blank(branch, each) for own, each in found.items()]
            joined = self._joined(branch, parts)
            assert isinstance(branch.proto, GraphProto)
            branch.proto.output.append(_vector(joined.name))
        return self._new_result(node, len(branch.outputs), joined.values)

    def _in_loop(self, node: Node, body: Scope) -> Gauges | None:
        """The readings so far are carried from round to round."""
        inner = self.in_scope(body)
        if inner is None:
            return None
        assert isinstance(body.proto, GraphProto)
        layout, so_far = loop_layout(node), self._editor.fresh_name("gauges")
        node.proto.input.extend([""] * (layout.first_carried - len(node.proto.input)))
        node.proto.input.insert(layout.first_carried, self._blank(node.scope, inner).name)
        body.proto.input.insert(layout.first_carried, _vector(so_far))
        body.proto.output.insert(layout.first_result, _vector(self._op(body, "Max", so_far, inner.name)))
        return self._new_result(node, 0, inner.values)
