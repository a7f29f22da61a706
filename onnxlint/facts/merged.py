"""How values flow once ONNX Runtime has also merged the nodes that compute the same.

That comes before most fusions. A value then has the readers of its twins too, and equal readers are one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from onnxlint.facts.flow import Flow, graph_of
from onnxlint.model.graph import Node, Scope, Use, Value

if TYPE_CHECKING:
    from onnxlint.facts import Facts

OPTIMIZER = "CommonSubexpressionElimination"
_NEVER_MERGED = (
    *("Constant", "DequantizeLinear", "Dropout", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
)
_MERGED_CONTRIB_OPS = ("QuantizeLinear", "DequantizeLinear")
_SHARED_TYPES = ("float16", "float", "double", "int32", "int64")
_LARGEST_SHARED = 8  # elements of a constant that is merged with equal ones


class _Readers(NamedTuple):
    """Of a value and its twins."""

    edges: int
    op_types: frozenset[str]
    is_returned: bool


class MergedFlow(Flow):
    """`uses` stays the value's own, since a repair has to name a node of the file."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._known: dict[Value, _Readers] = {}

    def sole_use(self, value: Value | None, *op_types: str) -> Use | None:
        """Of several equal readers, the first."""
        uses = self.uses(value)
        if value is None or not uses or (op_types and uses[0].node.op_type not in op_types):
            return None
        is_near = graph_of(uses[0].node.scope) is graph_of(value.scope)
        return uses[0] if is_near and self.use_count(value) == 1 and not self.is_returned(value) else None

    def use_count(self, value: Value | None) -> int:
        return self._readers(value).edges if value else 0

    def reading_ops(self, value: Value | None) -> frozenset[str]:
        return self._readers(value).op_types if value else frozenset()

    def is_returned(self, value: Value | None) -> bool:
        return value is not None and (super().is_returned(value) or self._readers(value).is_returned)

    def _readers(self, value: Value) -> _Readers:
        twins = self.twins.of(value)
        if twins[0] not in self._known:
            edges = {(self.twins.kept.get(node, node), at) for twin in twins for node, at in self.uses(twin)}
            op_types = frozenset(node.op_type for node, _ in edges)
            self._known[twins[0]] = _Readers(len(edges), op_types, any(map(super().is_returned, twins)))
        return self._known[twins[0]]

    @cached_property
    def twins(self) -> _Twins:
        return _Twins(self._facts)


class _Twins:
    """Nodes of one graph with the same op and attributes, whose inputs are the same or twins in turn."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.kept: dict[Node, Node] = {}
        """For a node that is merged away, the one that takes its place."""
        self._first: dict[Value | None, Value | None] = {}
        self._merged: dict[Value, list[Value]] = {}
        groups: dict[Hashable, list[Node]] = {}
        for node in filter(self._can_merge, _inlined(facts.graph)):
            (group := groups.setdefault(self._computation(node), [])).append(node)
            if len(group) > 1:
                self._first.update(zip(node.outputs, group[0].outputs, strict=True))
        for group in (group for group in groups.values() if len(group) > 1):
            self._merge(group)

    def _merge(self, group: list[Node]) -> None:
        """The node that is visited first replaces the others, except those that make a graph's output."""
        kept = min(group, key=lambda node: self._facts.flow.visit_order.get(node, 0))
        replaced = [node for node in group if node is not kept and not any(map(_is_result, node.outputs))]
        self.kept |= dict.fromkeys(replaced, kept)
        for outputs in zip(*(node.outputs for node in (kept, *replaced)), strict=True):
            twins = list(filter(None, outputs))
            self._merged |= dict.fromkeys(twins, twins)

    def of(self, value: Value) -> list[Value]:
        """The values that are merged into one, of which this is one or a copy."""
        return self._merged.get(self._facts.flow.source(value) or value) or [value]

    def _can_merge(self, node: Node) -> bool:
        flow = self._facts.flow
        # Each reader of a DequantizeLinear is first given a copy of its own.
        if any(flow.producer(value, "DequantizeLinear") for value in node.inputs):
            return False
        if node.domain:
            return node.domain == "com.microsoft" and node.op_type in _MERGED_CONTRIB_OPS
        return not (node.subgraphs or node.op_type in _NEVER_MERGED or flow.does_nothing(node))

    def _computation(self, node: Node) -> Hashable:
        return (
            graph_of(node.scope),
            node.domain,
            node.op_type,
            frozenset([attribute.SerializeToString() for attribute in node.attributes.values()]),
            tuple([self._operand(value) for value in node.inputs]),
            len(node.outputs),
        )

    def _operand(self, value: Value | None) -> Hashable:
        source = self._facts.flow.source(value)
        array = self._facts.constants.array(source, _LARGEST_SHARED)
        if array is not None and (dtype := self._facts.types.dtype(source)) in _SHARED_TYPES:
            return dtype, array.shape, array.tobytes()
        return source and self._first.get(source, source)


def _is_result(value: Value | None) -> bool:
    return value is not None and value.is_output and graph_of(value.scope) is value.scope


def _inlined(scope: Scope) -> Iterator[Node]:
    """Producers first, with the body of a function in the place of its call."""
    for node in scope.nodes:
        for inner in filter(None, (node.body, *node.subgraphs.values())):
            yield from _inlined(inner)
        if not node.body:
            yield node
