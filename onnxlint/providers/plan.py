"""What a provider will do with a model: its partitions, and why the other nodes stay on the CPU."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node, Value
from onnxlint.providers.partitioner import group_in_waves
from onnxlint.providers.view import View
from onnxlint.reports import Outcome, Placement
from onnxlint.target import Target


@dataclass(frozen=True)
class Refusal:
    condition: str
    """The name of the condition that the node fails; nodes that share it share a cause."""
    reason: str
    is_certain: bool = True


@dataclass(frozen=True)
class Failure:
    """Why session creation does not succeed."""

    outcome: Outcome
    kind: str
    message: str
    node: Node | None = None
    value: Value | None = None


@dataclass(frozen=True, eq=False)
class Partition:
    nodes: list[Node]

    @cached_property
    def inputs(self) -> list[Value]:
        """What is copied in on every run."""
        inside = set(self.nodes)
        read = (value for node in self.nodes for value in node.reads())
        return list(dict.fromkeys(v for v in read if v.initializer is None and v.producer not in inside))

    @cached_property
    def outputs(self) -> list[Value]:
        inside = set(self.nodes)
        made = (value for node in self.nodes for value in node.outputs if value)
        return [value for value in made if value.is_output or not inside.issuperset(value.readers)]


@dataclass(eq=False)
class Plan:
    target: Target
    view: View
    partitions: list[Partition] = field(default_factory=list)
    refusals: dict[Node, Refusal] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    evidence: Evidence = Evidence.PREDICTED

    @property
    def outcome(self) -> Outcome:
        return self.failures[0].outcome if self.failures else "ok"

    @cached_property
    def partition_of(self) -> dict[Node, int]:
        return {node: number for number, partition in enumerate(self.partitions) for node in partition.nodes}

    def share_of(self, nodes: Iterable[Node]) -> float:
        """Of the estimated compute; of the nodes, in a graph that only moves data."""
        compute = self.view.facts.cost.compute
        return sum(compute[node] if self._compute else 1 for node in nodes) / (
            self._compute or len(compute) or 1
        )

    @cached_property
    def _compute(self) -> int:
        return sum(self.view.facts.cost.compute.values())

    @cached_property
    def placement(self) -> Placement:
        cost = self.view.facts.cost
        return Placement(
            len(self.partitions),
            len(self.partition_of),
            len(self.view.facts.nodes),
            self.share_of(self.partition_of),
            sum(cost.bytes(value) for part in self.partitions for value in (*part.inputs, *part.outputs)),
            self._compute,
            cost.peak_memory,
            cost.weight_bytes,
        )

    def about(self, written: Facts) -> "Plan":
        """The same plan, for a copy of the user's model."""
        return replace(self, view=replace(self.view, written=written))

    def carried_over_to(self, view: View) -> "Plan":
        """The same decisions on the graph after more functions are inlined."""
        by_name = {node.name: node for node in view.facts.nodes}
        groups = ([by_name[node.name] for node in p.nodes if node.name in by_name] for p in self.partitions)
        refusals = {
            by_name[node.name]: refusal for node, refusal in self.refusals.items() if node.name in by_name
        }
        return Plan(self.target, view, [Partition(group) for group in groups if group], refusals)


def count_waves(plan: Plan, also_taken: Container[Node]) -> int:
    """How many partitions there would be with these nodes too, for a provider that drops none."""
    taken = {node for node in plan.view.facts.nodes if node in also_taken or node not in plan.refusals}
    return sum(len(group_in_waves(scope, taken)) for scope in plan.view.facts.graph.scopes())
