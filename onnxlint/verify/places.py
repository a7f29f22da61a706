"""Where two graphs differ: the tensors that both compute in different ways, and the nodes behind each."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.model import tensors
from onnxlint.model.graph import Node, Value
from onnxlint.verify import roles

# Their results hold only some of the numbers in their range, so hard values go in ahead of them.
_DISCRETE_OPS = ("Cast", "Floor", "Ceil", "Round", "Sign", "DequantizeLinear")
_MOST_WIDENINGS = 50
_LARGEST_SETTING = 16
_MOST_UNSAMPLED = 2000
_SAMPLES_OF_A_KIND = 10


@dataclass(frozen=True)
class Slice:
    """The nodes of one graph that make a tensor from shared ones, in an order in which they can run."""

    nodes: list[Node]
    inputs: list[str]


@dataclass(frozen=True)
class Place:
    result: str
    old: Slice
    new: Slice

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.old.inputs, *self.new.inputs]))

    @property
    def tensors(self) -> set[str]:
        return {name for node in (*self.old.nodes, *self.new.nodes) for name in node.proto.output}


class Places:
    def __init__(self, old: Facts, new: Facts) -> None:
        self.old, self.new = old, new
        self._old_order, self._new_order = _order(old), _order(new)
        computed = roles.downstream_of_inputs(old, through_shapes=True)
        computed.update(value.name for value in old.graph.outputs)
        self._shared = {name for name in computed if self._can_cut_at(name)}
        """Weights are not among them, however they are computed."""
        self._has_same_functions = old.model.proto.functions == new.model.proto.functions
        self._same_weights: dict[str, bool] = {}

    @property
    def shared(self) -> list[str]:
        """Those that the original computes, in its order."""
        names = (name for node in self.old.graph.nodes for name in node.proto.output)
        return [name for name in names if name in self._shared]

    @cached_property
    def data(self) -> set[str]:
        """The tensors that depend on the values of the inputs, and not on their shapes alone."""
        return roles.downstream_of_inputs(self.old, through_shapes=False)

    def unshare(self, names: Iterable[str]) -> None:
        """For tensors that have the same name in both graphs, and another meaning."""
        self._shared -= set(names) - {value.name for value in self.old.graph.outputs}

    def rewritten(self) -> list[str]:
        """In the order of the original."""
        found: set[str] = set()
        differing: set[Value] = set()
        converted: set[Hashable] = set()
        for node in self.new.graph.nodes:
            if differing.isdisjoint(node.reads()) and self._is_same(node, converted):
                continue
            for value in filter(None, node.outputs):
                if value.name in self._shared:
                    found.add(value.name)
                else:
                    differing.add(value)
        return [name for name in self.shared if name in found or not self.new.graph.values[name].producer]

    def sample(self, names: list[str]) -> list[str]:
        """All of them, or the first few of each kind where they are very many."""
        if len(names) <= _MOST_UNSAMPLED:
            return names
        counts: Counter[Hashable] = Counter()
        chosen = []
        for name in names:
            kind = self.kind_of(self.place(name))
            counts[kind] += 1
            if counts[kind] <= _SAMPLES_OF_A_KIND:
                chosen.append(name)
        return chosen[:_MOST_UNSAMPLED]

    def between(self, names: Collection[str]) -> set[str]:
        """The tensors on the ways from any of these to a later one, without the last."""
        after = set(names)
        for node in self.old.graph.nodes:
            if any(value.name in after for value in node.reads()):
                after.update(node.proto.output)
        before: set[str] = set()
        for node in reversed(self.old.graph.nodes):
            if any(name in before or name in names for name in node.proto.output):
                before.update(value.name for value in node.reads())
        return after & before

    def place(self, result: str) -> Place:
        """With the tensors that it reads as the original has them."""
        return self._place(result, passed=set())

    def free_place(self, result: str) -> Place | None:
        """The place, grown until both sides read the same data, so that any values can go in."""
        passed: set[str] = set()
        for _ in range(_MOST_WIDENINGS):
            place = self._place(result, passed)
            uneven = self._read_for_values(place.old) ^ self._read_for_values(place.new)
            discrete = {name for name in place.inputs if self._is_discrete(name)}
            makers = [self.old.graph.values[name].producer for name in uneven | discrete]
            if not any(makers):
                return place
            latest = max(filter(None, makers), key=self._old_order.__getitem__)
            passed.update(latest.proto.output)
        return None

    def kind_of(self, place: Place) -> Hashable:
        """Equal for places that differ only in names, sizes and weights."""
        return _outline(self.old, place.old), _outline(self.new, place.new)

    def _place(self, result: str, passed: set[str]) -> Place:
        old = self._slice(self.old, self._old_order, result, passed)
        return Place(result, old, self._slice(self.new, self._new_order, result, passed))

    def _slice(self, facts: Facts, order: dict[Node, int], result: str, passed: set[str]) -> Slice:
        nodes: set[Node] = set()
        inputs: dict[str, None] = {}
        pending = [facts.graph.values[result]]
        while pending:
            value = pending.pop()
            if value.name != result and value.name in self._shared and value.name not in passed:
                if value.producer or value.initializer is None:
                    inputs[value.name] = None
            elif value.producer and value.producer not in nodes:
                nodes.add(value.producer)
                pending += value.producer.reads()
            elif value.is_input and value.initializer is None:
                inputs[value.name] = None
        made = {name for node in nodes for name in node.proto.output}
        return Slice(sorted(nodes, key=order.__getitem__), [name for name in inputs if name not in made])

    def _read_for_values(self, part: Slice) -> set[str]:
        readers = (node for node in part.nodes if not node.is_op("Shape", "Size"))
        return {value.name for node in readers for value in node.reads()} & set(part.inputs) & self.data

    def _is_discrete(self, name: str) -> bool:
        node = self.old.graph.values[name].producer
        return name in self.data and node is not None and node.is_op(*_DISCRETE_OPS)

    def _can_cut_at(self, name: str) -> bool:
        if name not in self.new.graph.values or name not in self.old.graph.values:
            return False
        old, new = (facts.types.dtype(facts.graph.values[name]) for facts in (self.old, self.new))
        is_tensor = old is None or (dtypes.is_element_type(old) and dtypes.carrier(old) == old)
        return is_tensor and (old == new or None in (old, new))

    def _is_same(self, node: Node, converted: set[Hashable]) -> bool:
        value = self.old.graph.values.get(next(filter(None, node.proto.output), ""))
        before = value.producer if value else None
        if before is None or _spelling(before) != _spelling(node):
            return False
        if node.body and not self._has_same_functions:
            return False
        if before.scope.opsets != node.scope.opsets and (node.body or node.subgraphs):
            return False
        if before.opset != node.opset and signature_of(before) != signature_of(node):
            # Another version of the op. One of each kind stands for all, or every node would be a place.
            kind = _outline(self.new, Slice([node], []))
            if kind not in converted and not node.is_op("Constant"):
                converted.add(kind)
                return False
        return all(self._has_same_source(value) for value in node.reads())

    def _has_same_source(self, value: Value) -> bool:
        if value.name in self._shared:
            return True
        old = self.old.graph.values[value.name]
        if value.initializer is None or old.initializer is None:
            return value.initializer is None and old.initializer is None
        if value.name not in self._same_weights:
            self._same_weights[value.name] = self._are_equal(old.initializer, value.initializer)
        return self._same_weights[value.name]

    def _are_equal(self, old: TensorProto, new: TensorProto) -> bool:
        if old == new or (old.data_type, old.dims) != (new.data_type, new.dims):
            return old == new
        one, other = tensors.to_array(self.old.model, old), tensors.to_array(self.new.model, new)
        return one is not None and other is not None and np.array_equal(one, other)


def _order(facts: Facts) -> dict[Node, int]:
    return {node: position for position, node in enumerate(facts.graph.nodes)}


def _spelling(node: Node) -> tuple[object, ...]:
    proto = node.proto
    return node.op_type, node.domain, list(proto.input), list(proto.output), node.attributes


def _outline(facts: Facts, part: Slice) -> Hashable:
    numbers: dict[Value, int] = {}
    steps: list[Hashable] = []
    for node in part.nodes:
        attributes = [each.SerializeToString() for each in node.attributes.values() if not each.HasField("t")]
        operands = [numbers.get(value) or _describe(facts, value) for value in node.reads()]
        steps.append((node.op_type, tuple(attributes), tuple(operands)))
        if not node.is_op("Constant"):
            numbers |= dict.fromkeys(filter(None, node.outputs), len(steps))
    return tuple(steps)


def _describe(facts: Facts, value: Value) -> Hashable:
    shape, constant = facts.types.shape(value), facts.constants.tensor(value)
    setting = None
    if constant is not None and math.prod(constant.dims) <= _LARGEST_SETTING:
        array = facts.constants.read(constant)
        setting = None if array is None else repr(array.tolist())
    return facts.types.dtype(value), None if shape is None else len(shape), setting
