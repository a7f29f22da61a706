"""How values flow once ONNX Runtime has inlined the functions and dropped the nodes that do nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from onnxlint.facts import dtypes
from onnxlint.facts.constants import SMALL
from onnxlint.model.graph import Node, Scope, Use, Value
from onnxlint.model.tensors import Array

if TYPE_CHECKING:
    from onnxlint.facts import Facts

_NEVER_NEGATIVE = ("Relu", "Sigmoid", "HardSigmoid", "Abs", "Exp", "Softmax", "Softplus", "Sqrt", "ReduceL2")
MOVING_OPS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand", "Transpose", "Slice", "Gather", "Tile")
"""Ops whose result holds only elements of their first input."""
_KEEP_SIGN = (*MOVING_OPS, "MaxPool", "AveragePool", "GlobalAveragePool", "Split", "LRN", "Cast", "Round")
_MOST_STEPS = 64


class Flow:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._sources: dict[Value, Value] = {}

    def does_nothing(self, node: Node) -> bool:
        if node.is_op("Cast"):
            dtype = self._facts.types.dtype
            return dtype(node.input(0)) is not None and dtype(node.input(0)) == dtype(node.output())
        mask = node.output(1)
        return node.is_op("Identity") or (node.is_op("Dropout") and not (mask and mask.uses))

    def source(self, value: Value | None) -> Value | None:
        """The value that this one is a plain copy of; else itself."""
        chain: dict[Value, None] = {}
        while value and value not in chain and value not in self._sources:
            chain[value] = None
            value = self._copied_from(value) or value
        if value:
            value = self._sources.get(value, value)
            self._sources.update(dict.fromkeys(chain, value))
        return value

    def _copied_from(self, value: Value) -> Value | None:
        node = value.producer
        if node is None:
            return value.argument
        if node.body:
            return next(iter(node.body.outputs[node.outputs.index(value) :]), None)
        return node.input(0) if self.does_nothing(node) else None

    def producer(self, value: Value | None, *op_types: str) -> Node | None:
        """The node that really makes the value, if it is one of these ops in any domain."""
        source = self.source(value)
        node = source.producer if source else None
        return node if node and (not op_types or node.op_type in op_types) else None

    def copies(self, value: Value | None) -> Iterator[Value]:
        """The value and its plain copies downstream."""
        pending, seen = [value] if value else [], {value}
        while pending:
            yield (current := pending.pop())
            following: list[Value | None] = []
            for node, position in current.uses:
                if node.body:
                    following += node.body.inputs[position : position + 1]
                elif position == 0 and self.does_nothing(node):
                    following.append(node.output())
            if current.is_output and (call := current.scope.owner) and call.body:
                following.append(call.output(current.scope.outputs.index(current)))
            pending += [other for other in following if other and other not in seen]
            seen.update(following)

    def uses(self, value: Value | None) -> list[Use]:
        uses = (use for copy in self.copies(value) for use in copy.uses)
        return [use for use in uses if not use.node.body and not self.does_nothing(use.node)]

    def use_count(self, value: Value | None) -> int:
        return len(self.uses(value))

    def reading_ops(self, value: Value | None) -> frozenset[str]:
        return frozenset(use.node.op_type for use in self.uses(value))

    def is_returned(self, value: Value | None) -> bool:
        return any(copy.is_output and graph_of(copy.scope) is copy.scope for copy in self.copies(value))

    def sole_use(self, value: Value | None, *op_types: str) -> Use | None:
        """The one node that needs the value, in the same graph: what most fusions ask for."""
        uses = self.uses(value)
        if value is None or len(uses) != 1 or self.is_returned(value):
            return None
        node = uses[0].node
        is_near = graph_of(node.scope) is graph_of(value.scope)
        return uses[0] if is_near and (not op_types or node.op_type in op_types) else None

    def constant(self, value: Value | None, limit: float = SMALL) -> Array | None:
        """Its elements, if it is a constant or folds to one."""
        source = self.source(value)
        array = self._facts.constants.array(source, limit)
        return (
            array
            if array is not None or not (source and source.producer)
            else self._facts.shapes.array(source)
        )

    def scalar(self, value: Value | None) -> float | None:
        array = self.constant(value)
        return (
            float(array.item())
            if array is not None and array.size == 1 and array.dtype.kind not in "OSUc"
            else None
        )

    def is_constant(self, value: Value | None) -> bool:
        return (
            self._facts.constants.tensor(self.source(value)) is not None or self.constant(value) is not None
        )

    def has_edge(self, node: Node, value: Value | None) -> bool:
        """Whether a node of the same graph computes the value at run time."""
        maker = self.producer(value)
        return (
            maker is not None
            and graph_of(maker.scope) is graph_of(node.scope)
            and not self.is_constant(value)
        )

    def is_never_negative(self, value: Value | None) -> bool:
        pending = [value]
        for _ in range(_MOST_STEPS):
            if not pending:
                return True
            current = self.source(pending.pop())
            node, array = self.producer(current), self.constant(current)
            if (self._facts.types.dtype(current) or "").startswith(("uint", "bool")):
                continue
            if array is not None or node is None:
                if array is None or (array < 0).any():
                    return False
            elif node.is_op("Clip"):
                low = node.attribute("min", self.scalar(node.input(1)))
                if low is None or low < 0:
                    pending.append(node.input(0))
            elif node.is_op(*_KEEP_SIGN) or (node.is_op("Resize") and node.attribute("mode") != "cubic"):
                pending.append(node.input(0))
            elif node.is_op("Add", "Mul", "Sum", "Concat", "Max", "Min"):
                pending += node.inputs
            elif not node.is_op(*_NEVER_NEGATIVE):
                return False
        return False

    @cached_property
    def tested_for_nan(self) -> set[Value]:
        """The values in which a NaN may reach an IsNaN, or a comparison of a value with itself."""
        tests = self._facts.nodes_of("IsNaN") + [
            node
            for node in self._facts.nodes_of("Equal")
            if self.source(node.input(0)) is self.source(node.input(1))
        ]
        found: set[Value] = set()
        pending = [node.input(0) for node in tests]
        while pending:
            value = pending.pop()
            if value and value not in found and self._facts.types.dtype(value) not in dtypes.INTEGERS:
                found.add(value)
                pending += _made_from(value)
        return found

    @cached_property
    def visit_order(self) -> dict[Node, int]:
        """How the optimizer visits nodes: depth first from the last leaf, later inputs first."""
        order: dict[Node, int] = {}
        for scope in self._facts.graph.scopes():
            index = {node: number for number, node in enumerate(scope.nodes)}
            stack = [(n, False) for n in scope.nodes if not any(v and v.readers for v in n.outputs)]
            entered = set()
            while stack:
                node, is_leaving = stack.pop()
                if is_leaving:
                    order[node] = len(order)
                elif node not in entered:
                    entered.add(node)
                    needs = {v.producer for v in node.reads() if v.producer and v.producer in index}
                    stack += [(node, True), *((need, False) for need in sorted(needs, key=index.__getitem__))]
        return order


def _made_from(value: Value) -> list[Value]:
    node = value.scope.owner if value.is_input else value.producer
    if node is None:
        return []
    inner = [node.body] if node.body else node.subgraphs.values()
    return node.reads() + [result for scope in inner for result in scope.outputs]


def graph_of(scope: Scope) -> Scope:
    """The graph that the scope's nodes are in once functions are inlined."""
    while scope.owner and scope.owner.body:
        scope = scope.owner.scope
    return scope
