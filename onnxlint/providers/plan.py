"""What a provider will do with a model: its partitions, and why the other nodes stay on the CPU."""

from dataclasses import dataclass, field
from functools import cached_property

from onnxlint.model.graph import Node, Value
from onnxlint.providers.view import View
from onnxlint.reports import Outcome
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

    @property
    def outcome(self) -> Outcome:
        return self.failures[0].outcome if self.failures else "ok"

    @cached_property
    def partition_of(self) -> dict[Node, int]:
        return {node: number for number, partition in enumerate(self.partitions) for node in partition.nodes}

    def carried_over_to(self, view: View) -> "Plan":
        """The same decisions on the graph after more functions are inlined."""
        by_name = {node.name: node for node in view.facts.nodes}
        groups = ([by_name[node.name] for node in p.nodes if node.name in by_name] for p in self.partitions)
        refusals = {
            by_name[node.name]: refusal for node, refusal in self.refusals.items() if node.name in by_name
        }
        return Plan(self.target, view, [Partition(group) for group in groups if group], refusals)
