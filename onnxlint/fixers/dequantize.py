"""Return quantized sections to float, for a provider that has no integer kernels.

It handles dynamic quantization (MatMulInteger, ConvInteger), QuantizeLinear and DequantizeLinear pairs,
quantized weights and tables, and the QLinear ops. The rounding of activations goes and their clamping
stays, so results move towards the float model's; that needs `--unsafe-fixes`.

The file keeps its 8-bit weights. ONNX Runtime expands them when it loads the model, so they take four
times the memory.
"""

from typing import Any, NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

FIXER = Fixer("dequantize", __doc__)

_INTEGER_OPS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
# The float op, the position of each operand (its scale and zero point follow it), and that of the
# result's scale.
_QLINEAR = {
    "QLinearConv": ("Conv", (0, 3), 6),
    "QLinearMatMul": ("MatMul", (0, 3), 6),
    "QLinearAdd": ("Add", (0, 3), 6),
    "QLinearMul": ("Mul", (0, 3), 6),
    "QLinearSigmoid": ("Sigmoid", (0,), 3),
    "QLinearLeakyRelu": ("LeakyRelu", (0,), 3),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,), 3),
    "QLinearAveragePool": ("AveragePool", (0,), 3),
}
QUANTIZED_OPS = ("DequantizeLinear", "DynamicQuantizeMatMul", *_INTEGER_OPS, *_QLINEAR)


class _Dynamic(NamedTuple):
    """An integer op on a dynamically quantized input, up to the Mul that scales its result."""

    quantize: Node
    last: Node
    weight_scale: Value
    bias: Value | None


def to_float(facts: Facts) -> Repair | None:
    nodes = [node for node in facts.nodes_of(*QUANTIZED_OPS) if not node.scope.is_in_function]
    if not nodes or min(node.scope.opsets[""] for node in nodes) < 10:
        return None

    def apply(editor: Editor) -> None:
        rewriter = _Rewriter(facts, editor)
        for node in (node for node in facts.nodes if not node.scope.is_in_function and not node.body):
            rewriter.visit(node)

    return Repair(
        FIXER, f"return {plural(len(nodes), 'quantized node')} to float", apply, nodes, Safety.UNSAFE
    )


class _Rewriter:
    def __init__(self, facts: Facts, editor: Editor) -> None:
        self._facts, self._editor = facts, editor
        self._real: dict[Value | None, str] = {}
        """For a quantized activation, the float value that it stands for."""

    def visit(self, node: Node) -> None:
        build, op = Builder(self._editor, node), node.op_type
        if op == "QuantizeLinear":
            self._stands_for(build, node.proto.input[0], 1)
        elif op == "DequantizeLinear":
            if name := self._float(build, 0, axis=node.attribute("axis", 1)):
                build.instead(name)
        elif node.is_op(*MOVING_OPS, "MaxPool") and node.input(0) in self._real:
            self._keep(
                node, build.op(op, self._real[node.input(0)], *node.proto.input[1:], **_attributes(node))
            )
        elif op in _QLINEAR and not node.attribute("channels_last"):
            self._qlinear(build)
        elif op in _INTEGER_OPS and (found := self._dynamic(node)):
            self._integer(node, found)
        elif op == "DynamicQuantizeMatMul" and self._facts.flow.is_constant(node.input(1)):
            product = build.op(
                "MatMul",
                node.proto.input[0],
                self._scaled(build, node.proto.input[1], node.input(2), node.input(3), 0),
            )
            build.instead(build.op("Add", product, node.proto.input[4]) if node.input(4) else product)

    def _keep(self, node: Node, name: str) -> None:
        self._real[node.output()] = name
        self._editor.release(name)  # it goes again if nothing comes to read it

    def _stands_for(self, build: Builder, name: str, scale_at: int) -> None:
        """A Relu or Clip before the quantization may have been dropped in favour of its clamping."""
        node, flow = build.node, self._facts.flow
        scale, zero = (
            flow.scalar(node.input(scale_at)),
            flow.scalar(node.input(scale_at + 1)) if node.input(scale_at + 1) else 0,
        )
        dtype = self._facts.types.dtype(node.input(scale_at)) or "float"
        if (
            scale is not None
            and zero is not None
            and (span := dtypes.INTEGERS.get(self._facts.types.dtype(node.output()) or ""))
        ):
            self._keep(node, build.clip(name, dtype, *(scale * (end - zero) for end in span)))

    def _float(self, build: Builder, at: int, axis: int) -> str | None:
        """The operand at this position in float, without quantizing anything at run time."""
        node, flow = build.node, self._facts.flow
        value, scale, zero = (node.input(at + offset) for offset in range(3))
        if value is None or value in self._real or node.attribute("block_size"):
            return self._real.get(value)
        if flow.is_constant(value):
            rank = len(self._facts.types.shape(value) or ())
            return self._scaled(build, value.name, scale, zero, rank - 1 - axis % max(rank, 1))
        lookup = flow.producer(value, "Gather")
        if lookup and flow.is_constant(lookup.input(0)) and flow.scalar(scale) is not None:
            table = self._scaled(build, lookup.proto.input[0], scale, zero, 0)
            return build.op("Gather", table, lookup.proto.input[1], **_attributes(lookup))
        return None

    def _scaled(
        self, build: Builder, name: str, scale: Value | None, zero: Value | None, trailing: int
    ) -> str:
        """`trailing` is the number of axes after the one that the scales run along."""
        dtype = self._facts.types.dtype(scale) or "float"

        def aligned(value: Value) -> str:
            is_vector = self._facts.types.shape(value) not in ((), (1,))
            return build.reshape(value.name, [-1, *[1] * trailing]) if trailing and is_vector else value.name

        result = build.cast(name, dtype)
        result = build.op("Sub", result, build.cast(aligned(zero), dtype)) if zero else result
        return build.op("Mul", result, aligned(scale)) if scale else result

    def _qlinear(self, build: Builder) -> None:
        node = build.node
        op, positions, scale_at = _QLINEAR[node.op_type]
        operands = [
            self._float(build, at, 0 if op == "Conv" else -1)
            or build.op("DequantizeLinear", *node.proto.input[at : at + 3])
            for at in positions
        ]
        if op == "Conv" and node.input(8):
            scale = build.op("Mul", node.proto.input[1], node.proto.input[4])
            operands.append(build.op("Mul", build.cast(node.proto.input[8], "float"), scale))
        result = build.op(op, *operands, **_attributes(node) | {"channels_last": None})
        self._stands_for(build, result, scale_at)
        build.instead(build.op("QuantizeLinear", result, *node.proto.input[scale_at : scale_at + 2]))

    def _dynamic(self, node: Node) -> _Dynamic | None:
        flow = self._facts.flow
        quantize, use, bias = (
            flow.producer(node.input(0), "DynamicQuantizeLinear"),
            flow.sole_use(node.output()),
            None,
        )
        if use and use.node.is_op("Add"):
            bias, use = use.node.input(1 - use.position), flow.sole_use(use.node.output())
            while step := flow.producer(bias, "Reshape", "Cast", "Floor", "Round"):
                bias = step.input(0)
            divide = flow.producer(bias, "Div")
            bias, use = (divide.input(0), use) if divide else (None, None)
        last = flow.sole_use(use.node.output(), "Mul") if use and use.node.is_op("Cast") else None
        scales = flow.producer(last.node.input(1 - last.position), "Mul") if last else None
        if not (
            quantize
            and last
            and scales
            and quantize.output(1) in scales.inputs
            and flow.is_constant(node.input(1))
        ):
            return None
        weight_scale = scales.input(1 - scales.inputs.index(quantize.output(1)))
        return (
            _Dynamic(quantize, last.node, weight_scale, bias)
            if weight_scale and flow.is_constant(weight_scale)
            else None
        )

    def _integer(self, node: Node, found: _Dynamic) -> None:
        build, is_conv = Builder(self._editor, found.last), node.op_type == "ConvInteger"
        trailing = len(self._facts.types.shape(node.input(1)) or ()) - 1 if is_conv else 0
        weights = self._scaled(build, node.proto.input[1], found.weight_scale, node.input(3), trailing)
        bias = [found.bias.name] if found.bias else []
        result = build.op(
            _INTEGER_OPS[node.op_type],
            found.quantize.proto.input[0],
            weights,
            *bias * is_conv,
            **_attributes(node),
        )
        build.instead(build.op("Add", result, *bias) if bias and not is_conv else result)


def _attributes(node: Node) -> dict[str, Any]:
    return {name: node.attribute(name) for name in node.attributes}
