"""The facts that a model would have if some of its Reshapes had other targets.

Only the shapes that a change reaches are inferred again, so a long series of changes costs about one
pass over the graph.
"""

import copy
import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from onnxlint.facts import Facts
from onnxlint.facts.batches import Batches
from onnxlint.facts.demands import Demands
from onnxlint.facts.known import Known, SymbolicShape, of_array
from onnxlint.facts.limits import limits
from onnxlint.facts.op_shapes import Answer
from onnxlint.facts.shapes import Shapes
from onnxlint.model.graph import Node, Scope, Value


class Foresight:
    def __init__(self, facts: Facts) -> None:
        """`facts` stay as they are."""
        self._shapes = _RevisedShapes(facts.shapes)
        self.facts = copy.copy(facts)
        self.facts.shapes = self._shapes
        self.facts.batches = Batches(self.facts)

    def retarget(self, targets: Mapping[Node, Sequence[int]]) -> list[Node]:
        """Returns the other nodes whose inputs change. In a target, 0 copies a dim."""
        reached = self._shapes.revise(targets)
        self.facts.batches.update([value for node in reached for value in node.outputs if value])
        return [node for node in reached if node not in self._shapes.targets]

    def focus_on(self, nodes: Iterable[Node]) -> None:
        """Make `demands` and `limits` those of these nodes alone."""
        self.facts.demands = Demands(nodes, self._shapes, self.facts.types)
        self.facts.limits = list(limits(self.facts))


def with_shape(facts: Facts, node: Node, shape: SymbolicShape) -> tuple[Shapes, list[Node]]:
    """The shapes if the node's result had this one, and the nodes whose inputs that changes."""
    shapes = _RevisedShapes(facts.shapes)
    shapes.conflicts, shapes.results = [], {node: Known(shape)}
    return shapes, [other for other in shapes.infer_from([node]) if other is not node]


class _RevisedShapes(Shapes):
    def __init__(self, start: Shapes) -> None:
        vars(self).update(vars(start))
        self._known, self.symbols = dict(self._known), dict(self.symbols)
        self.held = dict(self.held)
        self.conflicts, self.dead = list(self.conflicts), set(self.dead)
        self.targets: dict[Node, Sequence[int]] = {}
        self.results: dict[Node, Known] = {}
        self._positions: dict[Scope, dict[Node, int]] = {}
        self._reached: dict[Node, None] = {}

    def revise(self, targets: Mapping[Node, Sequence[int]]) -> list[Node]:
        self.targets |= targets
        return self.infer_from(targets)

    def infer_from(self, changed: Iterable[Node]) -> list[Node]:
        """Returns the nodes that were inferred again."""
        self._reached = {}
        pending: dict[Scope, list[Node]] = {}
        for node in changed:
            pending.setdefault(node.scope, []).append(node)
        for depth in range(max((len(scope.owners) for scope in pending), default=0), -1, -1):
            for scope in [scope for scope in pending if len(scope.owners) == depth]:
                if self._spread(scope, pending[scope]) and scope.owner:
                    pending.setdefault(scope.owner.scope, []).append(scope.owner)
        return list(self._reached)

    def _spread(self, scope: Scope, start: list[Node]) -> bool:
        """Returns whether the change reaches a result of the scope."""
        if scope not in self._positions:
            self._positions[scope] = {node: position for position, node in enumerate(scope.nodes)}
        positions, reaches_result = self._positions[scope], False
        queue, done = sorted(positions[node] for node in start), -1
        while queue:
            if (position := heapq.heappop(queue)) > done:  # else it was queued twice, or is on a cycle
                done = position
                for value in self._infer_again(scope.nodes[position]):
                    reaches_result |= value.is_output
                    for reader in value.readers:
                        heapq.heappush(queue, positions[reader])
        return reaches_result

    def _infer_again(self, node: Node) -> list[Value]:
        """Returns the outputs that changed."""
        before = {value: self.known(value) for value in node.outputs if value}
        self._infer_node(node)
        unchanged = {value: known for value, known in before.items() if _is_alike(known, self.known(value))}
        self._known |= unchanged
        return [value for value in before if value not in unchanged]

    def _infer_node(self, node: Node) -> None:
        self._reached[node] = None
        super()._infer_node(node)

    def _ask(self, node: Node, inputs: dict[Value, Known]) -> Answer:
        if node in self.results:
            return Answer([self.results[node]])
        if node in self.targets and (value := node.input(1)):
            inputs = inputs | {value: of_array(np.array(self.targets[node], np.int64))}
            without_allowzero = NodeProto(
                op_type=node.op_type, input=node.proto.input, output=node.proto.output
            )
            node = replace(node, proto=without_allowzero, attributes={})
        return super()._ask(node, inputs)


def _is_alike(one: Known, other: Known) -> bool:
    """A size that cannot be derived gets a new number each time."""
    first, second = ((re.sub(r"_d\d+", "_d", known.expressions), known.content) for known in (one, other))
    return first == second
