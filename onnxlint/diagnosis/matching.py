"""Pair the tensors of two models that compute the same thing: by name, and then by structure."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.constants import SMALL
from onnxlint.model.graph import Node, Value
from onnxlint.verify.roles import downstream_of_inputs

_FINGERPRINT = 32  # elements


def matched_tensors(first: Facts, second: Facts) -> dict[Value, Value]:
    """For the computed tensors of the first model's main graph, in its order, their like in the second.

    Of a tensor that the second model only rounds or quantizes, its like is the result of that.
    """
    one, other = _Graph(first), _Graph(second)
    pairs = _Pairs()
    for name, value in first.graph.values.items():
        if one.is_telling(value) and other.is_telling(second.graph.values.get(name)):
            pairs.add(one.core(value), other.core(second.graph.values[name]))
    _match_by_weights(one, other, pairs)
    for _ in range(2):
        _match_forward(one, other, pairs)
        _match_backward(one, other, pairs)
    found = {}
    for node in first.graph.nodes:
        for value in filter(None, node.outputs):
            if value.is_output and value.name in second.graph.values:
                found[value] = second.graph.values[value.name]
            elif value in pairs.forward and pairs.forward[value].producer:
                ours, theirs = one.as_read(value), other.as_read(pairs.forward[value])
                if not ours.is_output and one.kind(ours) is not None and one.kind(ours) == other.kind(theirs):
                    found[ours] = theirs
    return found


class _Pairs:
    def __init__(self) -> None:
        self.forward: dict[Value, Value] = {}
        self.backward: dict[Value, Value] = {}

    def add(self, one: Value | None, other: Value | None) -> None:
        if one and other and one not in self.forward and other not in self.backward:
            self.forward[one], self.backward[other] = other, one

    def add_results(self, one: Node, other: Node) -> None:
        for pair in zip(one.outputs, other.outputs, strict=False):
            self.add(*pair)


class _Graph:
    """Seen without the nodes that only round: Casts between floats, and quantization."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.varying = downstream_of_inputs(facts, through_shapes=True)
        self.nodes = [
            n for n in facts.graph.nodes if self.is_varying(n.output()) and not self._only_rounds(n)
        ]

    def is_varying(self, value: Value | None) -> bool:
        return value is not None and value.name in self.varying

    def is_telling(self, value: Value | None) -> bool:
        """Not weights, whose differences show in the nodes that read them."""
        if value is None or self.is_varying(value):
            return value is not None
        node = self.core(value).producer
        return bool(node and node.inputs) and self.facts.cost.elements(value) <= SMALL

    def _only_rounds(self, node: Node) -> bool:
        if node.is_op("Cast"):
            return self.kind(node.input(0)) == self.kind(node.output()) == "float"
        return node.op_type in ("QuantizeLinear", "DequantizeLinear", "Identity")

    def core(self, value: Value) -> Value:
        while value.producer and self._only_rounds(value.producer):
            value = value.producer.inputs[0] or value
        return value

    def as_read(self, value: Value) -> Value:
        """After the quantization that all its readers get it through."""
        ops = {use.node.op_type for use in value.uses}
        steps = value.uses[0].node.output() if ops == {"QuantizeLinear"} else None
        if self.kind(value) != "float" and ops == {"DequantizeLinear"}:
            steps = value
        for use in steps.uses if steps else ():
            if use.node.op_type == "DequantizeLinear":
                return use.node.output() or value
        return value

    def kind(self, value: Value | None) -> str | None:
        name = self.facts.types.dtype(value)
        if name in ("float", "float16", "double"):
            return "float"
        return name if name in dtypes.INTEGERS else None

    def operands(self, node: Node) -> list[Value]:
        return [self.core(value) for value in node.inputs if value and self.is_varying(value)]

    def constants(self, node: Node) -> list[Value]:
        return [self.core(value) for value in node.inputs if value and not self.is_varying(value)]

    def fingerprint(self, constant: Value) -> Hashable:
        """The same for a constant and its float16 copy."""
        array = self.facts.constants.array(constant, math.inf)
        if array is None or array.dtype.kind not in "fiu":
            return None
        return array.shape, dtypes.convert(np.ravel(array)[:_FINGERPRINT], "float16").tobytes()

    def has_weights(self, node: Node) -> bool:
        stored = map(self.facts.constants.tensor, self.constants(node))
        return any(tensor and math.prod(tensor.dims) > SMALL // 16 for tensor in stored)


def _grouped(keyed: Iterable[tuple[Hashable, Node]]) -> dict[Hashable, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for key, node in keyed:
        groups.setdefault(key, []).append(node)
    return groups


def _match_by_weights(one: _Graph, other: _Graph, pairs: _Pairs) -> None:
    """These find the way back in after a part that is spelled differently."""

    def by_weights(graph: _Graph, known: dict[Value, Value]) -> dict[Hashable, list[Node]]:
        nodes = (node for node in graph.nodes if node.output() not in known and graph.has_weights(node))
        return _grouped(((n.op_type, *map(graph.fingerprint, graph.constants(n))), n) for n in nodes)

    theirs = by_weights(other, pairs.backward)
    for key, ours in by_weights(one, pairs.forward).items():
        if len(ours) == len(theirs.get(key, ())):
            for pair in zip(ours, theirs[key], strict=True):
                pairs.add_results(*pair)


def _match_forward(one: _Graph, other: _Graph, pairs: _Pairs) -> None:
    """The same op on tensors that are paired. Of several, the one with the same constants, or the first."""
    candidates = _grouped(((node.op_type, *other.operands(node)), node) for node in other.nodes)
    for node in one.nodes:
        if node.output() in pairs.forward:
            continue
        key = (node.op_type, *map(pairs.forward.get, one.operands(node)))
        free = [each for each in candidates.get(key, ()) if each.output() not in pairs.backward]
        if free[1:]:
            wanted = list(map(one.fingerprint, one.constants(node)))
            free.sort(key=lambda each: list(map(other.fingerprint, other.constants(each))) != wanted)
        if free:
            pairs.add_results(node, free[0])


def _match_backward(one: _Graph, other: _Graph, pairs: _Pairs) -> None:
    """Paired nodes of one op read paired tensors."""
    for node in reversed(one.nodes):
        result = node.output()
        twin = pairs.forward[result].producer if result in pairs.forward and result else None
        if twin and twin.op_type == node.op_type and len(one.operands(node)) == len(other.operands(twin)):
            for ours, theirs in zip(one.operands(node), other.operands(twin), strict=True):
                pairs.add(ours, theirs)
