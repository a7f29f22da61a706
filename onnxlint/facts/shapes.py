"""Symbolic shapes: each dynamic dim as an expression over input dims and data-dependent sizes.

Ranks, whole numbers and arrays are proven: they hold in every run that gets as far as the value. They
rest on the inputs' declared ranks and fixed sizes, which ONNX Runtime enforces, and on no annotation
inside the graph, since those go stale.

An expression is only what to expect of ordinary inputs, where axes of one name have one size, no size is 0,
and a dynamic size does not broadcast. So two equal expressions are no proof of equal sizes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir
from onnx import GraphProto

from onnxlint.facts import control_shapes, measured
from onnxlint.facts.constants import Constants
from onnxlint.facts.inferrer import Inferrer
from onnxlint.facts.known import SYMBOL, UNKNOWN, Dim, Known, Outline, SymbolicShape, of_array
from onnxlint.facts.op_shapes import BROADCASTING_OPS, Answer, OpShapes
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Types, loop_layout, shape_of
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.tensors import Array

__all__ = ["BROADCASTING_OPS", "Dim", "NewSize", "ShapeConflict", "Shapes", "SymbolicShape"]

_DEEPEST_LOOP = 3  # each level may infer the levels inside it three times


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
        self.held: dict[str, tuple[Value, int]] = {}
        """The symbols that first appear as an element of a value, each with its position there."""
        self.dead: set[Scope] = set()
        """Branches whose condition is known to be against them."""
        self._types, self._constants = types, constants
        self._known: dict[Value, Known] = {}
        self._inferrer = Inferrer(types, self.describe)
        self._ops = OpShapes(self._inferrer)
        self._conditional = False
        self._define_inputs(graph)
        self._infer_scope(graph)

    def known(self, value: Value | None) -> Known:
        return self._known.get(value, UNKNOWN) if value else UNKNOWN

    def of(self, value: Value | None) -> SymbolicShape | None:
        return self.known(value).shape

    def expected(self, value: Value | None) -> SymbolicShape | None:
        """With the numbers that hold for ordinary inputs too. It serves a finding, never a safe repair."""
        return self.known(value).as_usual.shape

    def static(self, value: Value | None) -> tuple[int, ...] | None:
        return self.known(value).static

    def array(self, value: Value | None) -> Array | None:
        """The elements of a small value that is the same in every run."""
        return self.known(value).array

    def elements(self, value: Value | None) -> list[Dim] | None:
        """The elements of a value that holds sizes, some of which may be dynamic."""
        return self.known(value).elements

    def reshape_target(self, node: Node) -> list[Dim] | None:
        """With a 0 for each size that the Reshape is proven to copy from its input."""
        return measured.reshape_target(node, self.known)

    def sources(self, dim: Dim | str) -> list[InputDim | NewSize]:
        """What the expression is made of."""
        return [self.symbols[name] for name in self.symbols_in(dim) if name in self.symbols]

    def describe(self, value: Value | None) -> str:
        """The shape with the user's names for input dims, as '[batch, 3, ?]'."""
        shape = self.of(value)
        return "of unknown rank" if shape is None else f"[{', '.join(map(self.describe_dim, shape))}]"

    def describe_dim(self, dim: Dim | str) -> str:
        if not all(symbol in self.input_symbols for symbol in self.symbols_in(dim)) or len(str(dim)) > 24:
            return "?"
        return SYMBOL.sub(lambda match: self.input_symbols[match[0]].name, str(dim))

    def symbols_in(self, dim: Dim | str) -> list[str]:
        return list(dict.fromkeys(SYMBOL.findall(str(dim))))

    def _set(self, value: Value, known: Known) -> None:
        self._known[value] = known
        if node := value.producer or value.scope.owner:
            for name, axis in known.axis_of_symbol.items():
                if name not in self.symbols:
                    self.symbols[name] = NewSize(node, axis)
        for position, size in enumerate(known.sizes or ()):
            if not isinstance(size, int) and SYMBOL.fullmatch(name := str(size)) and name not in self.symbols:
                self.held.setdefault(name, (value, position))

    def _set_shape(self, value: Value, shape: Sequence[Dim | None] | None) -> None:
        self._set(value, self._inferrer.of_shape(shape))

    def _set_stored(self, value: Value, shape: Sequence[Dim | None] | None) -> None:
        array = self._constants.array(value)
        self._set(value, self._inferrer.of_shape(shape) if array is None else of_array(array))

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
            self._set_shape(value, None if shape is None else dims)

    def _infer_scope(self, scope: Scope) -> None:
        for value in scope.values.values():
            if value.argument in self._known:
                self._known[value] = self.known(value.argument)
            elif self._constants.tensor(value) is not None and value.producer is None:
                self._set_stored(value, self._types.shape(value))
        for node in scope.nodes:
            self._infer_node(node)

    def _infer_node(self, node: Node) -> None:
        outputs = list(filter(None, node.outputs))
        self._known |= dict.fromkeys(outputs, UNKNOWN)
        if inner := node.body or self._taken_branch(node):
            self._infer_scope(inner)
            for target, result in zip(node.outputs, inner.outputs, strict=False):
                if target:
                    self._known[target] = self.known(result)
        elif node.subgraphs:
            self._infer_control_flow(node)
        elif outputs and self.expands_by_nothing(node):
            self._known[outputs[0]] = self.known(node.input(0))
        elif node.is_op("Constant") and outputs:
            self._set_stored(outputs[0], self._types.shape(outputs[0]))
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
        shapes: list[Outline] = []
        if node.is_op("Loop", "Scan") and "body" in node.subgraphs and not loop_layout(node).skipped:
            shapes = self._infer_loop(node, node.subgraphs["body"])
        else:
            for subgraph in node.subgraphs.values():
                self._infer_scope(subgraph)
            if node.is_op("If"):
                results = zip(*(branch.outputs for branch in node.subgraphs.values()), strict=False)
                shapes = [control_shapes.common(list(map(self.of, each))) for each in results]
        self._conditional = was_conditional
        for output, shape in zip(node.outputs, shapes, strict=False):
            if output:
                self._set_shape(output, shape)

    def _infer_loop(self, node: Node, body: Scope) -> list[Outline]:
        """What is carried may change shape, whatever the body declares. What a round keeps, all rounds do."""
        layout = loop_layout(node)
        first, count = layout.first_carried, max(layout.carried, 0)
        formals, results = body.inputs[first : first + count], body.outputs[layout.first_result :]
        for formal, shape in control_shapes.fed_to_body(node, body, self.of):
            self._set_shape(formal, shape)
        carried: list[Outline] = [self.of(value) for value in node.inputs[first : first + count]]
        nothing: list[Outline] = [None] * len(carried)
        if sum(owner.is_op("Loop", "Scan") for owner in body.owners) > _DEEPEST_LOOP:
            carried = nothing
        conflicts, inner = len(self.conflicts), list(body.scopes())
        for attempt in range(3):
            del self.conflicts[conflicts:]
            self.dead.difference_update(inner)
            for formal, shape in zip(formals, carried, strict=False):
                self._set_shape(formal, shape)
            self._infer_scope(body)
            pairs = zip(carried, results, strict=False)
            kept = [control_shapes.common([shape, self.of(result)]) for shape, result in pairs]
            if control_shapes.are_same(kept, carried):
                break
            carried = kept if attempt == 0 else nothing
        stacked = [
            control_shapes.stacked(node, position, self.of(result), self._types.shape(result))
            for position, result in enumerate(results[count:])
        ]
        return [*carried, *stacked]

    def _infer_op(self, node: Node, outputs: list[Value]) -> None:
        inputs = {v: self.known(v) for v in node.inputs if v and not v.is_omitted}
        target = node.input(1) if node.is_op("Reshape") else None
        if target and target in inputs and target is not node.input(0) and inputs[target].sizes:
            inputs[target] = replace(inputs[target], sizes=tuple(self.reshape_target(node) or ()))
        answer = self._ask(node, inputs)
        if answer.conflict:
            self.conflicts.append(ShapeConflict(node, answer.conflict, self._conditional))
        for output, known in zip(outputs, answer.outputs, strict=True):
            # No repair is made on a graph that ONNX Runtime annotated, and it knows its own ops.
            if known.shape is None and self._types.shapes_are_final and not _is_standard(node):
                self._set_shape(output, shape_of(output.declared))
            else:
                self._set(output, known)

    def _ask(self, node: Node, inputs: dict[Value, Known]) -> Answer:
        return self._ops.infer(node, inputs)


def _is_standard(node: Node) -> bool:
    signature = signature_of(node)
    return signature is not None and signature.schema is not None
