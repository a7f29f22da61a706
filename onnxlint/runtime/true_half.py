"""A copy of a model in which float16 is really rounded.

ONNX Runtime's CPU provider computes most float16 ops in float32, and does not round between two of them. So
here every op is float32, and Casts round the tensors of the nodes that are to count as float16.
"""

import math

import numpy as np
from onnx import GraphProto, TensorProto, TypeProto

from onnxlint.facts import Facts
from onnxlint.facts.half import HalfNodes
from onnxlint.model.edit import Editor
from onnxlint.model.functions import import_standard_ops
from onnxlint.model.graph import Node, Scope, Value, index_model
from onnxlint.model.model import Model
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.instrument import seed_random_ops

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "stash_type", "softmax_precision", "precision")
SUMMING_OPS = ("ReduceMean", "GlobalAveragePool", "AveragePool", "ReduceL2")


def in_true_half(facts: Facts, half: HalfNodes, arithmetic: HalfArithmetic) -> Model:
    """Tensors keep their names, and float16 outputs become float32. With no `half`, nothing is rounded.

    No two calls may share a function.
    """
    copy = facts.model.copy()
    seed_random_ops(copy)
    graph, editor = index_model(copy), Editor(copy)
    twins = dict(zip(facts.nodes, graph.walk(), strict=True))
    rounder = _Rounder(editor, arithmetic)
    for scope, own in zip(graph.scopes(), facts.graph.scopes(), strict=True):
        stored = [scope.values[name] for name, value in own.values.items() if _is_stored_half(facts, value)]
        rounder.exact.update(stored)
        _widen(editor, scope, stored)
    for node, slots in half.items():
        for position in slots.inputs:
            rounder.round_operand(twins[node], position)
        for value in slots.made(twins[node]):
            rounder.round_result(twins[node], value)
    editor.finish()
    import_standard_ops(copy)
    return copy


def _is_stored_half(facts: Facts, value: Value) -> bool:
    if facts.types.dtype(value) != "float16":
        return False
    if value.producer:
        return value.producer.is_op("Constant", "ConstantOfShape")
    return value.initializer is not None or (value.is_input and value.scope is facts.graph)


def _widen(editor: Editor, scope: Scope, stored: list[Value]) -> None:
    """What is stored or fed as float16 stays so, and gets a Cast."""
    unchanged = {value.name for value in stored if value.producer is None}
    for value in stored:
        if node := value.producer:
            inner = editor.rename_output(node, 0, f"{value.name} stored")
            editor.add(node, "Cast", [inner], value.name, outputs=[value.name], to=TensorProto.FLOAT)
        elif value.uses:
            wide = editor.add(
                scope.nodes[0], "Cast", [value.name], f"{value.name} wide", to=TensorProto.FLOAT
            )
            editor.redirect(value, wide)
    infos = list(scope.proto.value_info)
    if isinstance(scope.proto, GraphProto):
        infos += [*scope.proto.input, *scope.proto.output]
    for info in infos:
        if info.name not in unchanged:
            _widen_type(info.type)
    for node in scope.nodes:
        for name in node.attributes.keys() & _TYPE_ATTRIBUTES if not node.body else ():
            if node.attribute(name) == TensorProto.FLOAT16:
                editor.set_attribute(node, name, TensorProto.FLOAT)


def _widen_type(proto: TypeProto) -> None:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        _widen_type(getattr(proto, kind).elem_type)
    elif kind == "tensor_type" and proto.tensor_type.elem_type == TensorProto.FLOAT16:
        proto.tensor_type.elem_type = TensorProto.FLOAT


class _Rounder:
    def __init__(self, editor: Editor, arithmetic: HalfArithmetic) -> None:
        self._editor, self._arithmetic = editor, arithmetic
        self.exact: set[Value] = set()
        """The tensors that hold only numbers of float16."""
        self._copies: dict[tuple[Value, Scope], str] = {}

    def round_operand(self, node: Node, position: int) -> None:
        value = node.inputs[position]
        if value is None or value in self.exact:
            return
        if (value, node.scope) not in self._copies:
            self._copies[value, node.scope] = self._rounded(node, node.proto.input[position])
        self._editor.set_input(node, position, self._copies[value, node.scope])

    def round_result(self, node: Node, value: Value) -> None:
        if value in self.exact:
            return
        self.exact.add(value)
        result = self._editor.rename_output(node, node.outputs.index(value), f"{value.name} unrounded")
        if self._arithmetic.sums_in_half and node.is_op(*SUMMING_OPS):
            result = self._with_sum_rounded(node, result)
        self._rounded(node, result, value.name)

    def _rounded(self, place: Node, name: str, result: str | None = None) -> str:
        add = self._editor.add
        narrow = add(place, "Cast", [name], f"{name} half", to=TensorProto.FLOAT16)
        # Early releases merge two Casts in a row at every optimization level.
        kept = add(place, "Identity", [narrow], narrow)
        outputs = [result] if result else None
        return add(place, "Cast", [kept], f"{name} rounded", outputs=outputs, to=TensorProto.FLOAT)

    def _with_sum_rounded(self, node: Node, result: str) -> str:
        def op(op_type: str, *inputs: str, **attributes: int) -> str:
            return self._editor.add(node, op_type, inputs, f"{result} sum", **attributes)  # type: ignore[arg-type]

        if node.is_op("ReduceL2"):
            return op("Sqrt", self._rounded(node, op("Mul", result, result)))
        if node.is_op("AveragePool"):
            window = np.array(math.prod(node.attribute("kernel_shape")), np.float32)
            count = self._editor.constant(node, window, f"{result} count")
        else:
            sizes = (
                op("Cast", op("Size", name), to=TensorProto.FLOAT) for name in (node.proto.input[0], result)
            )
            count = op("Div", *sizes)
        return op("Div", self._rounded(node, op("Mul", result, count)), count)
