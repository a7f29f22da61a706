"""The symbolic shapes of one op's outputs.

Static nodes go to onnx's inference, the rest to onnx-shape-inference. Layers repeat, and so do the passes
over a model, so answers are kept.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnx_shape_inference as symbolic
from onnx import TypeProto, helper, numpy_helper

from onnxlint.facts import dtypes
from onnxlint.facts.constants import SMALL
from onnxlint.facts.evaluate import FOLDABLE, evaluate
from onnxlint.facts.inference import InferenceFailure, infer_with_onnx
from onnxlint.facts.known import UNKNOWN, Dim, Known, of_array
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Types, shape_of
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.text import listing

BROADCASTING_OPS = (
    *("Add", "Sub", "Mul", "Div", "Pow", "Mod", "Sum", "Mean", "Min", "Max", "Where", "And", "Or", "Xor"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"),
)
# Where onnx's inference objects to these, the kernel does too. For others, such as STFT, onnx is stricter.
_STRICT_OPS = (
    *BROADCASTING_OPS,
    *("Concat", "Expand", "MatMul", "Gemm", "Reshape", "Split", "Squeeze", "Transpose"),
)
_LONGEST_EXPRESSION = 400  # sympy slows down sharply on longer ones
_MOST_ANSWERS = 4096
_answers: dict[Hashable, list[Known]] = {}


class Answer(NamedTuple):
    outputs: list[Known]
    """One for each output that is not left out."""
    conflict: str | None = None


class OpShapes:
    """Serves one model, and numbers the sizes that cannot be derived in it."""

    def __init__(self, types: Types, describe: Callable[[Value], str]) -> None:
        self.types, self.describe = types, describe
        self.context = symbolic.ShapeInferenceContext({}, policy="override")
        symbolic.registry.collect()

    def of_shape(self, shape: Sequence[Dim | None] | None) -> Known:
        """With a new symbol for each size that is unknown or unwieldy."""
        return UNKNOWN if shape is None else Known(tuple(map(self._usable, shape)))

    def infer(self, node: Node, inputs: Mapping[Value, Known]) -> Answer:
        """`inputs` has all that the node is really given."""
        question = self._question(node, inputs)
        if (kept := _answers.get(question)) is not None:
            return Answer(kept)
        answer = _Inference(self, node, inputs).run()
        given = {symbol for known in inputs.values() for symbol in known.symbols}
        # A size that is new here is another one at the next such node.
        if answer.conflict is None and all(known.symbols <= given for known in answer.outputs):
            if len(_answers) >= _MOST_ANSWERS:
                _answers.clear()
            _answers[question] = answer.outputs
        return answer

    def _question(self, node: Node, inputs: Mapping[Value, Known]) -> Hashable:
        """All that inference looks at, without the names."""
        dtype = self.types.dtype
        return (
            node.op_type,
            node.domain,
            node.opset,
            len(node.proto.attribute),
            tuple([attribute.SerializeToString() for attribute in node.attributes.values()]),
            tuple(
                [
                    (dtype(v), inputs[v].expressions, inputs[v].content) if v and v in inputs else None
                    for v in node.inputs
                ]
            ),
            tuple([value and (dtype(value),) for value in node.outputs]),
        )

    def _usable(self, dim: Dim | None) -> Dim:
        if isinstance(dim, int):
            return dim if dim >= 0 else self.context.new_symbolic_dim()
        text = "" if dim is None else dim.value or ""
        if text.isdecimal():
            return int(text)
        return (
            dim
            if dim is not None and 0 < len(text) <= _LONGEST_EXPRESSION
            else self.context.new_symbolic_dim()
        )


class _Inference:
    def __init__(self, ops: OpShapes, node: Node, inputs: Mapping[Value, Known]) -> None:
        self._ops, self._node, self._inputs = ops, node, inputs
        self._outputs = dict.fromkeys(filter(None, node.outputs), UNKNOWN)
        self._conflict: str | None = None

    def run(self) -> Answer:
        is_static = all(known.static is not None for known in self._inputs.values())
        if is_static:
            self._ask_onnx()
            if self._conflict:
                return Answer(list(self._outputs.values()), self._conflict)
            self._compute()
        # Sizes that pass through a node with dynamic parts keep their symbols only in the library.
        holds_sizes = any(known.sizes for known in self._inputs.values())
        if holds_sizes or not is_static or any(known.static is None for known in self._outputs.values()):
            self._ask_library()
        if not is_static:
            self._ask_onnx()
        elif self._node.is_op("Reshape"):
            self._require_same_size()
        return Answer(list(self._outputs.values()), self._conflict)

    def _input(self, value: Value | None) -> Known:
        return self._inputs.get(value, UNKNOWN) if value else UNKNOWN

    def _element_type(self, value: Value) -> str | None:
        name = self._ops.types.dtype(value)
        return name if name and dtypes.is_element_type(name) else None

    def _set_shape(self, output: Value, shape: Sequence[Dim | None]) -> None:
        self._outputs[output] = replace(self._outputs[output], shape=self._ops.of_shape(shape).shape)

    def _ask_onnx(self) -> None:
        """Fill in the ranks and sizes that are still unknown."""
        node, signature = self._node, signature_of(self._node)
        types = {value.name: proto for value in self._inputs if (proto := self._as_proto(value))}
        if signature is None or any(value.name not in types for value in self._inputs):
            return
        data = {
            v.name: numpy_helper.from_array(k.array) for v, k in self._inputs.items() if k.array is not None
        }
        try:
            inferred = infer_with_onnx(node, signature, types, data)
        except InferenceFailure as error:
            if (
                node.is_op(*_STRICT_OPS)
                and str(error).startswith("[ShapeInferenceError]")
                and " type" not in str(error)
            ):
                shapes = (
                    self._ops.describe(value) for value in node.inputs if value and value in self._inputs
                )
                self._conflict = f"its inputs {listing(shapes)} do not fit together"
            return
        for output in self._outputs:
            shape, known = shape_of(inferred.get(output.name)), self._outputs[output].shape
            if shape is not None and (known is None or len(known) == len(shape)):
                self._set_shape(
                    output,
                    [
                        size if size is not None or not known else known[axis]
                        for axis, size in enumerate(shape)
                    ],
                )

    def _as_proto(self, value: Value) -> TypeProto | None:
        name, shape = self._element_type(value), self._inputs[value].shape
        dims = None if shape is None else [dim if isinstance(dim, int) else None for dim in shape]
        return helper.make_tensor_type_proto(dtypes.number_of(name), dims) if name else None

    def _compute(self) -> None:
        node, shapes = self._node, [known.static for known in self._outputs.values()]
        if not shapes or any(shape is None or math.prod(shape) > SMALL for shape in shapes):
            return
        results: list[Array] | None = None
        if node.is_op("Shape", "Size") and self._inputs:
            sizes = np.array(next(iter(self._inputs.values())).static, np.int64)
            is_shape = node.op_type == "Shape"
            results = [
                sizes[node.attribute("start", 0) : node.attribute("end")]
                if is_shape
                else np.array(sizes.prod())
            ]
        elif node.is_op(*FOLDABLE) and all(known.array is not None for known in self._inputs.values()):
            results = evaluate(node, [self._input(value).array for value in node.inputs])
        for output, result in zip(node.outputs, results or [], strict=False):
            if (
                output
                and (name := self._element_type(output))
                and result.shape == self._outputs[output].static
            ):
                self._outputs[output] = of_array(result.astype(dtypes.numpy_type(name)))

    def _ask_library(self) -> None:
        node, context = self._node, self._ops.context
        infer = symbolic.registry.get(node.domain, node.op_type, version=node.opset or 1)
        if infer is None:
            return
        try:
            attributes = [ir.serde.deserialize_attribute(attribute) for attribute in node.attributes.values()]
            mirrors = {value: self._mirror(value) for value in self._inputs}
            inputs = [mirrors.get(value) if value else None for value in node.inputs]
            mirror = ir.Node(node.domain, node.op_type, inputs, attributes, num_outputs=len(node.outputs))
            context.opset_imports = node.scope.opsets
            infer(context, mirror)
        except Exception:  # onnx's inference decides what is a conflict; a failure here only costs knowledge
            return
        for output, result in zip(node.outputs, mirror.outputs, strict=True):
            if output:
                self._adopt(output, result)

    def _mirror(self, value: Value) -> ir.Value:
        name, known = self._element_type(value), self._inputs[value]
        mirror = ir.Value(
            name=value.name,
            type=ir.TensorType(ir.DataType(dtypes.number_of(name))) if name else None,
            shape=None if known.shape is None else ir.Shape(known.shape),
        )
        if known.array is not None and known.array.dtype.kind in "iufb":
            mirror.const_value = ir.Tensor(known.array)
        if known.sizes is not None:
            self._ops.context.set_symbolic_value(mirror, list(known.sizes))
        return mirror

    def _adopt(self, output: Value, result: ir.Value) -> None:
        if result.shape is not None and self._outputs[output].static is None:
            self._set_shape(output, self._clamped(list(result.shape.dims)))
        elements = self._ops.context.get_symbolic_value(result)
        known, name = self._outputs[output], self._element_type(output)
        # The library follows sizes through a Cast to float too, and then divides them as integers.
        if (
            elements is None
            or known.static is None
            or len(known.static) > 1
            or name not in ("int64", "int32")
        ):
            return
        if len(elements) != math.prod(known.static) or known.array is not None:
            return
        if all(isinstance(element, int) for element in elements):
            array = np.array(elements, np.int64).astype(dtypes.numpy_type(name))
            self._outputs[output] = of_array(array.reshape(known.static))
        else:
            self._outputs[output] = replace(known, sizes=tuple(elements))

    def _clamped(self, dims: list[Dim]) -> list[Dim | None]:
        """Slice clamps its bounds to the data, which the library assumes to be long enough."""
        source = self._input(self._node.input(0)).shape if self._node.is_op("Slice") else None
        if source is None or len(source) != len(dims):
            return list(dims)
        return [
            None if isinstance(new, int) and not isinstance(old, int) else new
            for old, new in zip(source, dims, strict=True)
        ]

    def _require_same_size(self) -> None:
        before, output = self._input(self._node.input(0)).static, self._node.output()
        after = self._outputs[output].static if output else None
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            self._conflict = f"{math.prod(before)} elements do not fit the shape {list(after)}"
