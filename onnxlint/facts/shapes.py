"""Symbolic shapes: each dynamic dim as an expression over input dims and data-dependent sizes.

Annotations inside the graph are not trusted, since they go stale; they only stand in for an op that
nobody here knows. Static nodes go to onnx's inference, the rest to onnx-shape-inference.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
import onnx_shape_inference as symbolic
from onnx import GraphProto, helper, numpy_helper

from onnxlint.facts import dtypes
from onnxlint.facts.constants import SMALL, Constants
from onnxlint.facts.evaluate import FOLDABLE, evaluate
from onnxlint.facts.inference import InferenceFailure, infer_with_onnx
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Types, shape_of
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.tensors import Array
from onnxlint.text import listing

for library in ("onnx_ir", "onnx_shape_inference"):
    logging.getLogger(library).addHandler(logging.NullHandler())

Dim = int | ir.SymbolicDim
SymbolicShape = tuple[Dim, ...]

_SYMBOL = re.compile(r"\b(?:in|_d)\d+\b")
_LONGEST_EXPRESSION = 400  # sympy slows down sharply on longer ones
BROADCASTING_OPS = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Sum", "Mean", "Min", "Max", "Where", "And", "Or", "Xor"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"),
)
# Where onnx's inference objects to these, the kernel does too. For others, such as STFT, onnx is stricter.
_STRICT_OPS = (
    *BROADCASTING_OPS,
    "Concat",
    "Expand",
    "MatMul",
    "Gemm",
    "Reshape",
    "Split",
    "Squeeze",
    "Transpose",
)


@dataclass(frozen=True)
class NewSize:
    """A size that first appears at a node's output, since inference could not derive it."""

    node: Node
    axis: int


@dataclass(frozen=True)
class ShapeConflict:
    node: Node
    message: str
    is_conditional: bool
    """Whether the node is in a branch or loop body that may never run."""


class Shapes:
    def __init__(self, graph: Scope, types: Types, constants: Constants) -> None:
        self.conflicts: list[ShapeConflict] = []
        self.symbols: dict[str, InputDim | NewSize] = {}
        self.input_symbols: dict[str, InputDim] = {}
        self.dead: set[Scope] = set()
        """Branches whose condition is known to be against them."""
        self._types, self._constants = types, constants
        self._values: dict[Value, ir.Value] = {}
        self._arrays: dict[Value, Array] = {}
        self._context = symbolic.ShapeInferenceContext(graph.opsets, policy="override")
        self._conditional = False
        symbolic.registry.collect()
        self._define_inputs(graph)
        self._infer_scope(graph)

    def of(self, value: Value | None) -> SymbolicShape | None:
        shape = self._values[value].shape if value in self._values else None
        return None if shape is None else tuple(shape.dims)

    def static(self, value: Value | None) -> tuple[int, ...] | None:
        shape = self.of(value)
        sizes = tuple(dim for dim in shape or () if isinstance(dim, int))
        return sizes if shape is not None and len(sizes) == len(shape) else None

    def array(self, value: Value | None) -> Array | None:
        """The elements of a small value that is the same in every run."""
        return self._arrays.get(value) if value else None

    def elements(self, value: Value | None) -> list[Dim] | None:
        """The elements of a value that holds sizes, some of which may be dynamic."""
        return self._context.get_symbolic_value(self._values[value]) if value in self._values else None

    def sources(self, dim: Dim | str) -> list[InputDim | NewSize]:
        """What the expression is made of."""
        return [self.symbols[name] for name in self.symbols_in(dim) if name in self.symbols]

    def describe(self, value: Value | None) -> str:
        """The shape with the user's names for input dims, as '[batch, 3, ?]'."""
        shape = self.of(value)
        return "of unknown rank" if shape is None else f"[{', '.join(map(self.describe_dim, shape))}]"

    def describe_dim(self, dim: Dim) -> str:
        if not all(symbol in self.input_symbols for symbol in self.symbols_in(dim)) or len(str(dim)) > 24:
            return "?"
        return _SYMBOL.sub(lambda match: self.input_symbols[match[0]].name, str(dim))

    def symbols_in(self, dim: Dim | str) -> list[str]:
        return list(dict.fromkeys(_SYMBOL.findall(str(dim))))

    def _define(self, value: Value, shape: Sequence[Dim | None] | None) -> ir.Value:
        name = self._types.dtype(value)
        kind = (
            ir.TensorType(ir.DataType(dtypes.number_of(name)))
            if name and dtypes.is_element_type(name)
            else None
        )
        self._values[value] = ir.Value(name=value.name, type=kind)
        self._set_shape(value, shape)
        return self._values[value]

    def _set_shape(self, value: Value, shape: Sequence[Dim | None] | None) -> None:
        dims = [self._usable(dim) for dim in shape or ()]
        self._values[value].shape = None if shape is None else ir.Shape(dims)
        node = value.producer or value.scope.owner
        for axis, dim in enumerate(dims):
            if node and not isinstance(dim, int):
                for name in _SYMBOL.findall(str(dim)):
                    self.symbols.setdefault(name, NewSize(node, axis))

    def _usable(self, dim: Dim | None) -> Dim:
        if isinstance(dim, int):
            return dim if dim >= 0 else self._context.new_symbolic_dim()
        text = "" if dim is None else dim.value or ""
        if text.isdecimal():
            return int(text)
        return (
            dim
            if dim is not None and 0 < len(text) <= _LONGEST_EXPRESSION
            else self._context.new_symbolic_dim()
        )

    def _set_array(self, value: Value, array: Array) -> None:
        self._arrays[value] = array
        self._set_shape(value, array.shape)
        if array.dtype.kind in "iufb":
            self._values[value].const_value = ir.Tensor(array)

    def _define_inputs(self, graph: Scope) -> None:
        assert isinstance(graph.proto, GraphProto)
        # Our own symbols, since a model's names for its dims need not be identifiers.
        by_axis: dict[tuple[str, int], Dim] = {}
        for number, dim in enumerate(input_dims(graph.proto)):
            self.symbols[f"in{number}"] = self.input_symbols[f"in{number}"] = dim
            by_axis |= dict.fromkeys(dim.axes, ir.SymbolicDim(f"in{number}"))
        for value in graph.inputs:
            shape = self._types.shape(value)
            dims = [by_axis.get((value.name, axis), size) for axis, size in enumerate(shape or ())]
            self._define(value, None if shape is None else dims)

    def _infer_scope(self, scope: Scope) -> None:
        for value in scope.values.values():
            if value.argument in self._values:
                self._alias(value, value.argument)
            elif value.producer is None and (
                value not in self._values or self._constants.tensor(value) is not None
            ):
                # A loop may change the shape of what it carries, whatever the body declares.
                shape = self._types.shape(value)
                is_carried = value.is_input and scope.owner is not None and shape is not None
                self._define(value, [None] * len(shape or ()) if is_carried else shape)
                if (array := self._constants.array(value)) is not None:
                    self._set_array(value, array)
        for node in scope.nodes:
            self._infer_node(node)

    def _alias(self, value: Value, source: Value | None) -> None:
        if source in self._values:
            self._values[value] = self._values[source]
            if source in self._arrays:
                self._arrays[value] = self._arrays[source]

    def _infer_node(self, node: Node) -> None:
        outputs = list(filter(None, node.outputs))
        for output in outputs:
            self._define(output, None)
        if inner := node.body or self._taken_branch(node):
            self._infer_scope(inner)
            for target, result in zip(node.outputs, inner.outputs, strict=False):
                if target:
                    self._alias(target, result)
        elif node.subgraphs:
            self._infer_control_flow(node)
        elif outputs and self.expands_by_nothing(node):
            self._alias(outputs[0], node.input(0))
        elif node.is_op("Constant") and outputs:
            self._set_shape(outputs[0], self._types.shape(outputs[0]))
            if (array := self._constants.array(outputs[0])) is not None:
                self._set_array(outputs[0], array)
        else:
            self._infer_op(node, outputs)

    def expands_by_nothing(self, node: Node) -> bool:
        """Expand(x, Compress(_, Size(_) < 0)) is x, which ONNX Runtime's inference does not see."""
        steps = [node]
        for op_type, position in (("Expand", 1), ("Compress", 1), ("Less", 0)):
            source = steps[-1].input(position)
            if not steps[-1].is_op(op_type) or source is None or source.producer is None:
                return False
            steps.append(source.producer)
        bound = self.array(steps[2].input(1))
        return steps[3].is_op("Size") and bound is not None and not bound.any()

    def _taken_branch(self, node: Node) -> Scope | None:
        condition = self.array(node.input(0)) if node.is_op("If") else None
        if condition is None or condition.size != 1:
            return None
        taken = node.subgraphs.get("then_branch" if condition.item() else "else_branch")
        self.dead.update(
            inner for branch in node.subgraphs.values() if branch is not taken for inner in branch.scopes()
        )
        return taken

    def _infer_control_flow(self, node: Node) -> None:
        was_conditional, self._conditional = self._conditional, True
        for subgraph in node.subgraphs.values():
            self._infer_scope(subgraph)
        self._conditional = was_conditional
        for position, output in enumerate(node.outputs):
            if output and node.is_op("If"):
                results = [
                    self.of(b.outputs[position]) for b in node.subgraphs.values() if position < len(b.outputs)
                ]
                known = [shape for shape in results if shape is not None]
                if known and len(known) == len(results) and len(set(map(len, known))) == 1:
                    self._set_shape(
                        output,
                        [d[0] if len(set(map(str, d))) == 1 else None for d in zip(*known, strict=True)],
                    )
            elif output and (declared := shape_of(output.declared)) is not None:
                self._set_shape(output, [None] * len(declared))

    def _infer_op(self, node: Node, outputs: list[Value]) -> None:
        inputs = [value for value in node.inputs if value and not value.is_omitted]
        is_static = all(self.static(value) is not None for value in inputs)
        conflicts_before = len(self.conflicts)
        if is_static:
            self._ask_onnx(node, inputs)
            if len(self.conflicts) > conflicts_before:
                return
            self._compute(node, inputs, outputs)
        # Sizes that pass through a node with dynamic parts keep their symbols only in the library.
        holds_sizes = any(self.array(value) is None and self.elements(value) for value in inputs)
        if holds_sizes or not is_static or any(self.static(output) is None for output in outputs):
            self._ask_library(node, outputs)
        if not is_static and len(self.conflicts) == conflicts_before:
            self._ask_onnx(node, inputs)
        if is_static and node.is_op("Reshape"):
            self._require_same_size(node)
        for output in outputs:
            if self.of(output) is None and not self._is_standard(node):
                self._set_shape(output, shape_of(output.declared))

    def _is_standard(self, node: Node) -> bool:
        signature = signature_of(node)
        return signature is not None and signature.schema is not None

    def _ask_onnx(self, node: Node, inputs: list[Value]) -> None:
        """Fill in the ranks and sizes that are still unknown."""
        signature = signature_of(node)
        types = {value.name: self._as_proto(value) for value in inputs}
        if signature is None or None in types.values():
            return
        data = {
            value.name: numpy_helper.from_array(self._arrays[value])
            for value in inputs
            if value in self._arrays
        }
        try:
            inferred = infer_with_onnx(node, signature, types, data)
        except InferenceFailure as error:
            if (
                node.is_op(*_STRICT_OPS)
                and str(error).startswith("[ShapeInferenceError]")
                and " type" not in str(error)
            ):
                self._record(node, f"its inputs {listing(map(self.describe, inputs))} do not fit together")
            return
        for output in filter(None, node.outputs):
            shape, known = shape_of(inferred.get(output.name)), self.of(output)
            if shape is not None and (known is None or len(known) == len(shape)):
                self._set_shape(
                    output,
                    [
                        size if size is not None or not known else known[axis]
                        for axis, size in enumerate(shape)
                    ],
                )

    def _as_proto(self, value: Value) -> Any:
        name, shape = self._types.dtype(value), self.of(value)
        if name is None or not dtypes.is_element_type(name):
            return None
        dims = None if shape is None else [dim if isinstance(dim, int) else None for dim in shape]
        return helper.make_tensor_type_proto(dtypes.number_of(name), dims)

    def _compute(self, node: Node, inputs: list[Value], outputs: list[Value]) -> None:
        shapes = [self.static(output) for output in outputs]
        if not outputs or any(shape is None or math.prod(shape) > SMALL for shape in shapes):
            return
        results: list[Array] | None = None
        if node.is_op("Shape", "Size") and inputs:
            sizes = np.array(self.static(inputs[0]), np.int64)
            is_shape = node.op_type == "Shape"
            results = [
                sizes[node.attribute("start", 0) : node.attribute("end")]
                if is_shape
                else np.array(sizes.prod())
            ]
        elif node.is_op(*FOLDABLE) and all(value in self._arrays for value in inputs):
            results = evaluate(node, [self.array(value) for value in node.inputs])
        for output, result in zip(node.outputs, results or [], strict=False):
            name = self._types.dtype(output)
            if output and name and dtypes.is_element_type(name) and result.shape == self.static(output):
                self._set_array(output, result.astype(dtypes.numpy_type(name)))

    def _ask_library(self, node: Node, outputs: list[Value]) -> None:
        infer = symbolic.registry.get(node.domain, node.op_type, version=node.opset or 1)
        if infer is None:
            return
        try:
            attributes = [ir.serde.deserialize_attribute(attribute) for attribute in node.attributes.values()]
            inputs = [
                self._values.get(value) if value and not value.is_omitted else None for value in node.inputs
            ]
            mirror = ir.Node(node.domain, node.op_type, inputs, attributes, num_outputs=len(node.outputs))
            self._context.opset_imports = node.scope.opsets
            infer(self._context, mirror)
        except Exception:  # onnx's inference decides what is a conflict; a failure here only costs knowledge
            return
        for output, result in zip(node.outputs, mirror.outputs, strict=True):
            if output in outputs and output is not None:
                self._adopt(node, output, result)

    def _adopt(self, node: Node, output: Value, result: ir.Value) -> None:
        if result.shape is not None and self.static(output) is None:
            self._set_shape(output, self._clamped(node, list(result.shape.dims)))
        elements, shape, name = (
            self._context.get_symbolic_value(result),
            self.static(output),
            self._types.dtype(output),
        )
        # The library follows sizes through a Cast to float too, and then divides them as integers.
        if elements is None or shape is None or len(shape) > 1 or name not in ("int64", "int32"):
            return
        if len(elements) != math.prod(shape) or output in self._arrays:
            return
        if all(isinstance(element, int) for element in elements):
            self._set_array(
                output, np.array(elements, np.int64).astype(dtypes.numpy_type(name)).reshape(shape)
            )
        else:
            self._context.set_symbolic_value(self._values[output], elements)

    def _clamped(self, node: Node, dims: list[Dim]) -> list[Dim | None]:
        """Slice clamps its bounds to the data, which the library assumes to be long enough."""
        source = self.of(node.input(0)) if node.is_op("Slice") else None
        if source is None or len(source) != len(dims):
            return list(dims)
        return [
            None if isinstance(new, int) and not isinstance(old, int) else new
            for old, new in zip(source, dims, strict=True)
        ]

    def _require_same_size(self, node: Node) -> None:
        before, after = self.static(node.input(0)), self.static(node.output())
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            self._record(node, f"{math.prod(before)} elements do not fit the shape {list(after)}")

    def _record(self, node: Node, message: str) -> None:
        self.conflicts.append(ShapeConflict(node, message, self._conditional))
