"""Ask onnx's inference and onnx-shape-inference about one node, and compute its small values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnx_shape_inference as symbolic
from onnx import TypeProto, helper, numpy_helper

from onnxlint.facts import contrib_shapes, dtypes, kernel_shapes
from onnxlint.facts.constants import SMALL
from onnxlint.facts.evaluate import FOLDABLE, evaluate
from onnxlint.facts.inference import InferenceFailure, infer_with_onnx
from onnxlint.facts.known import UNKNOWN, Dim, Known, Outline, of_array, usual
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Shape, Types, shape_of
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
_SIZE_TYPES = ("int64", "int32")
_LONGEST_EXPRESSION = 400  # sympy slows down sharply on longer ones


class Answer(NamedTuple):
    outputs: list[Known]
    """One for each output that is not left out."""
    conflict: str | None = None
    is_confirmed: bool = False
    """Whether onnx's inference, which sees no symbols, gave all the ranks and numbers."""


class Inferrer:
    """Serves one model, and numbers the sizes that cannot be derived in it.

    It takes equal symbols for equal sizes, and every symbol for a size above 0.
    """

    def __init__(self, types: Types, describe: Callable[[Value], str]) -> None:
        self.types, self.describe = types, describe
        self.context = symbolic.ShapeInferenceContext({}, policy="override")
        symbolic.registry.collect()

    def infer(self, node: Node, inputs: Mapping[Value, Known]) -> Answer:
        return _Inference(self, node, inputs).run()

    def of_shape(self, shape: Sequence[Dim | None] | None) -> Known:
        """With a new symbol for each size that is unknown or unwieldy."""
        return UNKNOWN if shape is None else Known(tuple(map(self._usable, shape)))

    def _usable(self, dim: Dim | None) -> Dim:
        if isinstance(dim, int) and dim >= 0:
            return dim
        if isinstance(dim, ir.SymbolicDim) and 0 < len(dim.value or "") <= _LONGEST_EXPRESSION:
            return dim
        return self.new_size()

    def new_size(self) -> ir.SymbolicDim:
        size: ir.SymbolicDim = self.context.new_symbolic_dim()
        return size


class _Inference:
    def __init__(self, ops: Inferrer, node: Node, inputs: Mapping[Value, Known]) -> None:
        self._ops, self._node, self._inputs = ops, node, inputs
        self._outputs = dict.fromkeys(filter(None, node.outputs), UNKNOWN)
        self._conflict: str | None = None
        self._from_onnx: dict[Value, Shape | None] = {}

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
        self._follow_kernel()
        return Answer(
            list(self._outputs.values()), self._conflict, all(map(self._is_confirmed, self._outputs))
        )

    def _is_confirmed(self, output: Value) -> bool:
        known = self._outputs[output]
        if known.shape is None or known.sizes is not None or known.array is not None:
            return False
        numbers = tuple(dim if isinstance(dim, int) else None for dim in known.shape)
        return numbers == self._from_onnx.get(output)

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
            self._from_onnx[output] = shape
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
        alike = contrib_shapes.inferred_like(node)
        infer = symbolic.registry.get(*alike) if alike else None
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
            self._set_shape(output, [usual(dim) for dim in result.shape.dims])
        elements = self._ops.context.get_symbolic_value(result)
        known, name = self._outputs[output], self._element_type(output)
        # The library follows sizes through a Cast to float too, and then divides them as integers.
        if (
            elements is None
            or known.static is None
            or len(known.static) > 1
            or name not in _SIZE_TYPES
            or self._node.is_op("Slice")  # it errs with negative steps
        ):
            return
        if len(elements) == math.prod(known.static) and known.array is None:
            self._set_elements(output, name, elements)

    def _set_elements(self, output: Value, dtype: str, elements: Sequence[Dim]) -> None:
        known, limits = self._outputs[output], np.iinfo(dtype)
        numbers = [element for element in elements if isinstance(element, int)]
        if any(not limits.min <= number <= limits.max for number in numbers):
            return
        if len(numbers) == len(elements):
            self._outputs[output] = of_array(np.array(numbers, dtype).reshape(known.static or ()))
        else:
            self._outputs[output] = replace(known, sizes=tuple(elements))

    def _follow_kernel(self) -> None:
        node = self._node
        inputs = [self._inputs.get(value) if value else None for value in node.inputs]
        for position, output in enumerate(node.outputs):
            if output is None:
                continue
            inferred = self._outputs[output].shape
            shape = _corrected(kernel_shapes.Op(node, inputs, position, inferred))
            if shape is None or tuple(shape) != inferred:
                self._outputs[output] = self._ops.of_shape(shape)
            is_open = node.is_op("Slice") and self._outputs[output].array is None
            if is_open and (dtype := self._element_type(output)) in _SIZE_TYPES:
                elements = kernel_shapes.sliced_elements(kernel_shapes.Op(node, inputs, position, inferred))
                if elements is not None:
                    self._set_elements(output, dtype, elements)

    def _require_same_size(self) -> None:
        before, output = self._input(self._node.input(0)).static, self._node.output()
        after = self._outputs[output].static if output else None
        if before is not None and after is not None and math.prod(before) != math.prod(after):
            self._conflict = f"{math.prod(before)} elements do not fit the shape {list(after)}"


def _corrected(op: kernel_shapes.Op) -> Outline:
    domain, op_type = op.node.domain, op.node.op_type
    correct = (
        contrib_shapes.CORRECTIONS.get((domain, op_type))
        if domain
        else kernel_shapes.CORRECTIONS.get(op_type)
    )
    try:
        return op.inferred if correct is None else correct(op)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None  # a malformed node, which the rules report
