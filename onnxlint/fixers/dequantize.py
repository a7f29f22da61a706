"""The fixer dequantize."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, fit_operands
from onnxlint.fixers.building import Builder
from onnxlint.fixers.dynamic_quantization import (
    INTEGER_OPS,
    RELATIVE_ERROR,
    DynamicProduct,
    bound_of,
    dynamic_product,
)
from onnxlint.fixers.quantized import QLINEAR, Grid, Operand, error_of_result, grid_at, operand_at
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Return quantized sections to float, for a provider that has no integer kernels.

It handles dynamic quantization (MatMulInteger, ConvInteger), QuantizeLinear and DequantizeLinear pairs,
quantized weights and tables, the QLinear ops, and weights of 2, 4 or 8 bits in blocks (MatMulNBits,
GatherBlockQuantized). The rounding of activations goes and their clamping
stays, so results move towards the float model's; that needs `--unsafe-fixes`.

The file keeps a byte for each weight, so it doubles for 4-bit ones. ONNX Runtime expands them when it loads
the model: they then take four bytes each, and for a moment up to three times that. More than 1.5 billion
weights in blocks stay as they are.

Precondition: an activation has one constant scale and zero point, or is quantized dynamically. Where a node
reads the integers with another scale or zero point than they were written with, the rounding stays. A pair
moves its result by at most half a step, and QLinear ops by what that adds up to. A dynamically quantized
product is held to a tenth of its largest result.
"""
FIXER = BuiltInFixer("dequantize", _EXPLANATION)

_PACKED_OPS = ("MatMulNBits", "GatherBlockQuantized")
QUANTIZED_OPS = ("DequantizeLinear", "DynamicQuantizeMatMul", *INTEGER_OPS, *QLINEAR, *_PACKED_OPS)
_MOST_UNPACKED = 1_500_000_000  # bytes; they are held in one protobuf message, which ends at 2 GB


def to_float(facts: Facts) -> Repair | None:
    if not facts.nodes_of(*QUANTIZED_OPS) or facts.graph.opsets[""] < 10:
        return None
    rewriter = _Rewriter(facts)
    for node in facts.nodes:
        if not node.scope.is_in_function and not node.body and node.domain in ("", "com.microsoft"):
            rewriter.visit(node)
    count = sum(node.op_type in QUANTIZED_OPS for node in rewriter.steps)
    if not count:
        return None
    bounds = rewriter.bounds()
    absolute = max((bound.absolute for bound in bounds.values()), default=0)
    relative = max((bound.relative for bound in bounds.values()), default=0)
    return Repair(
        FIXER,
        f"return {plural(count, 'quantized node')} to float",
        rewriter.apply,
        rewriter.changed_nodes(),
        Safety.UNSAFE,
        bound=Bound(absolute, relative),
        bounds=bounds,
    )


class _Activation(NamedTuple):
    """A quantized tensor for which there will be a float one."""

    grid: Grid
    error: float
    """How far the two can be apart, in steps of the grid."""

    @property
    def error_if_rounded(self) -> int:
        return 0 if self.error <= 0.5 else math.floor(self.error + 0.5)


class _Rewriter:
    """`visit` decides what to do with each node, and `apply` does it."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.steps: dict[Node, Callable[[Builder], None]] = {}
        self._activations: dict[Value | None, _Activation] = {}
        self._products: list[DynamicProduct] = []
        self._bounds: dict[str, Bound] = {}
        self._floats: dict[Value | None, str] = {}
        """For each activation, the name of its float tensor."""

    def apply(self, editor: Editor) -> None:
        for node, step in self.steps.items():
            step(Builder(editor, node))

    def changed_nodes(self) -> list[Node]:
        return [*self.steps, *(node for product in self._products for node in product.after)]

    def bounds(self) -> dict[str, Bound]:
        """For the float results, and those of QLinear ops that something goes on reading as integers."""
        bounds = dict(self._bounds)
        for value, activation in self._activations.items():
            assert value is not None
            if value.is_output or any(use.node not in self.steps for use in value.uses):
                bounds[value.name] = Bound(absolute=activation.error_if_rounded)
        return bounds

    def visit(self, node: Node) -> None:
        facts, op = self._facts, node.op_type
        if op == "QuantizeLinear":
            if grid := grid_at(facts, node, 1):
                self._visit_quantize(node, grid)
        elif op == "DequantizeLinear":
            self._visit_dequantize(node)
        elif node.is_op(*MOVING_OPS, "MaxPool"):
            if node.input(0) in self._activations:
                self._activations[node.output()] = self._activations[node.input(0)]
                self.steps[node] = self._move
        elif op in QLINEAR:
            self._visit_qlinear(node)
        elif op in _PACKED_OPS:
            self._visit_packed(node)
        elif product := dynamic_product(facts, node):
            self._products.append(product)
            self._bounds[[node, *product.after][-1].proto.output[0]] = bound_of(facts, product)
            self.steps[node] = partial(self._dynamic, product)

    def _visit_packed(self, node: Node) -> None:
        change = fit_operands.with_float_weights(self._facts, node)
        if change and self._can_unpack:
            # Unless it is exact, the kernel rounds its input to 8 bits.
            self._bounds[node.proto.output[0]] = Bound() if change.is_safe else Bound(relative=RELATIVE_ERROR)
            self.steps[node] = change.write

    @cached_property
    def _can_unpack(self) -> bool:
        facts, count = self._facts, 0
        for node in facts.nodes_of(*_PACKED_OPS):
            weights = node.input(1 if node.op_type == "MatMulNBits" else 0)
            count += (facts.cost.bytes(weights) if weights else 0) * 8 // (node.attribute("bits") or 4)
        return count <= _MOST_UNPACKED

    def _visit_quantize(self, node: Node, grid: Grid) -> None:
        numbers = self._facts.constants.array(self._facts.flow.source(node.input(0)), math.inf)
        if numbers is None or numbers.dtype != np.float32:
            self._activations[node.output()] = _Activation(grid, self._rounding(node, grid))
            self.steps[node] = self._quantize
            return
        # A constant keeps its rounding, as weights do: a later product would magnify the difference.
        scale = np.float32(grid.scale)
        rounded = np.clip(np.rint(numbers / scale), grid.low - grid.zero, grid.high - grid.zero) * scale
        self._activations[node.output()] = _Activation(grid, 0)
        self.steps[node] = lambda build: self._keep(build, build.constant(rounded))

    def _rounding(self, node: Node, grid: Grid) -> float:
        """In steps. In half precision, the quotient is rounded before the result is."""
        dtype = self._facts.types.dtype(node.input(1))
        if dtype not in ("float16", "bfloat16"):
            return 0.5
        return 0.5 + math.ldexp(grid.high - grid.low, -dtypes.FLOATS[dtype][0])

    def _visit_dequantize(self, node: Node) -> None:
        operand = operand_at(self._facts, node, 0, node.attribute("axis", 1))
        if operand and self._has_float(operand) and not node.attribute("block_size"):
            self._bounds[node.proto.output[0]] = Bound(absolute=self._error(operand))
            self.steps[node] = partial(self._dequantize, operand)

    def _visit_qlinear(self, node: Node) -> None:
        op, positions, scale_at = QLINEAR[node.op_type]
        found = [operand_at(self._facts, node, at, 0 if op == "Conv" else None) for at in positions]
        operands = [each for each in found if each and (self._has_float(each) or self._stays_quantized(each))]
        grid = grid_at(self._facts, node, scale_at)
        if grid is None or len(operands) < len(found) or node.attribute("channels_last"):
            return
        error = error_of_result(self._facts, node, operands, [self._error(each) for each in operands])
        # Half a step for its own rounding, and a little for kernels that round their factors.
        steps = min(error / grid.scale + 0.51, grid.high - grid.low)
        self._activations[node.output()] = _Activation(grid, steps)
        self.steps[node] = partial(self._qlinear, operands)

    def _has_float(self, operand: Operand) -> bool:
        """Whether it can be had without quantizing anything at run time."""
        if operand.value in self._activations:
            can_round = self._facts.graph.opsets[""] >= 11
            return operand.grid == self._activations[operand.value].grid or bool(operand.grid and can_round)
        return self._facts.flow.is_constant(operand.value) or self._lookup(operand) is not None

    def _stays_quantized(self, operand: Operand) -> bool:
        """Whether a DequantizeLinear can take its place."""
        return operand.grid is not None and operand.value not in self._activations

    def _lookup(self, operand: Operand) -> Node | None:
        node = self._facts.flow.producer(operand.value, "Gather")
        if node is None or node.domain or node.scope.is_in_function or operand.grid is None:
            return None
        return node if self._facts.flow.is_constant(node.input(0)) else None

    def _error(self, operand: Operand) -> float:
        activation = self._activations.get(operand.value)
        if activation is None or operand.grid is None:
            return 0
        steps = activation.error if operand.grid == activation.grid else activation.error_if_rounded
        return steps * operand.grid.scale

    def _quantize(self, build: Builder) -> None:
        name = build.node.proto.input[0]
        is_float = self._facts.types.dtype(build.node.input(0)) == "float"
        self._keep_clamped(build, name if is_float else build.cast(name, "float"))

    def _move(self, build: Builder) -> None:
        node = build.node
        source = self._floats[node.input(0)]
        self._keep(build, build.op(node.op_type, source, *node.proto.input[1:], **_attributes(node)))

    def _dequantize(self, operand: Operand, build: Builder) -> None:
        name, dtype = self._float(build, operand), self._facts.types.dtype(build.node.output()) or "float"
        build.instead(name if dtype == "float" else build.cast(name, dtype))

    def _qlinear(self, operands: list[Operand], build: Builder) -> None:
        node = build.node
        op = QLINEAR[node.op_type][0]
        names = [self._float(build, operand) for operand in operands]
        if op == "Conv" and node.input(8):
            scale = build.op("Mul", node.proto.input[1], node.proto.input[4])
            names.append(build.op("Mul", build.cast(node.proto.input[8], "float"), scale))
        result = build.op(op, *names, **_attributes(node) | {"channels_last": None})
        self._keep_clamped(build, result)
        build.instead(
            build.op("QuantizeLinear", result, *self._activations[node.output()].grid.inputs(build))
        )

    def _dynamic(self, product: DynamicProduct, build: Builder) -> None:
        node = build.node
        if product.after:
            build = Builder(build.editor, product.after[-1])
        weights = product.weights.scaled(self._facts, build)
        bias = [product.bias.name] if product.bias else []
        if node.op_type == "ConvInteger":
            flat = [build.reshape(name, [-1]) for name in bias]
            build.instead(build.op("Conv", product.data.name, weights, *flat, **_attributes(node)))
            return
        result = build.op("MatMul", product.data.name, weights)
        build.instead(build.op("Add", result, build.reshape(bias[0], [-1])) if bias else result)

    def _keep_clamped(self, build: Builder, name: str) -> None:
        """A Relu or Clip before the quantization may have been dropped in favour of its clamping."""
        grid = self._activations[build.node.output()].grid
        self._keep(build, build.clip(name, "float", *grid.span))

    def _keep(self, build: Builder, name: str) -> None:
        self._floats[build.node.output()] = name
        build.editor.release(name)  # it goes again if nothing comes to read it

    def _float(self, build: Builder, operand: Operand) -> str:
        """In float32."""
        if operand.grid and operand.value in self._activations:
            return _regridded(
                build, self._floats[operand.value], self._activations[operand.value].grid, operand.grid
            )
        if self._facts.flow.is_constant(operand.value):
            return operand.scaled(self._facts, build)
        if lookup := self._lookup(operand):
            table = operand.scaled(self._facts, build, lookup.proto.input[0])
            return build.op("Gather", table, lookup.proto.input[1], **_attributes(lookup))
        assert operand.grid is not None
        return build.op("DequantizeLinear", operand.value.name, *operand.grid.inputs(build))


def _regridded(build: Builder, name: str, written: Grid, read: Grid) -> str:
    """What the integers mean to a node that reads them with another scale or zero point.

    The rounding stays, since that node computes with the integers, and may magnify its absence.
    """
    if written == read:
        return name
    steps = build.op("Round", build.op("Div", name, build.constant(written.scale, "float")))
    steps = build.op("Add", steps, build.constant(written.zero - read.zero, "float"))
    return build.op("Mul", steps, build.constant(read.scale, "float"))


def _attributes(node: Node) -> dict[str, Any]:
    return {name: node.attribute(name) for name in node.attributes}
