"""What a provider will do with a model: its partitions, and why the other nodes stay on the CPU."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property

from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node, Value
from onnxlint.providers.partitioner import group_in_waves
from onnxlint.providers.refusals import BY_DESIGN, Refusal, RefusalKind
from onnxlint.providers.view import View
from onnxlint.reports import Outcome, Placement
from onnxlint.runtime.session import SessionResult
from onnxlint.target import Target


class FailureKind(StrEnum):
    """A provider's own failures have kinds of its own."""

    CPU_FAILURE = auto()
    OBSERVED = auto()


@dataclass(frozen=True)
class Failure:
    """Why session creation does not succeed."""

    outcome: Outcome
    kind: StrEnum
    message: str
    node: Node | None = None
    value: Value | None = None

    @classmethod
    def on_cpu(cls, session: SessionResult) -> "Failure":
        return cls(_outcome_of(session), FailureKind.CPU_FAILURE, str(session))

    @classmethod
    def observed(cls, session: SessionResult) -> "Failure":
        return cls(_outcome_of(session), FailureKind.OBSERVED, str(session))


def _outcome_of(failed: SessionResult) -> Outcome:
    return "error" if failed.status == "error" else "crash"


@dataclass(frozen=True)
class Budget:
    """What the user's settings ask of a plan."""

    max_partitions: int | None = None
    min_compute_share: float | None = None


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
    counts_fallbacks: bool = False
    """Whether each node on the CPU costs copies of its own, whatever the partitions."""
    not_run: str | None = None
    """For a prediction that stands in for the real provider, why that was not asked."""
    source: str | None = None
    """What was observed, where that was not a session of the provider."""
    ask: Callable[[Facts], set[str]] | None = None
    """For a provider that is asked and not predicted: the results of the nodes of a model that it refuses."""

    @property
    def outcome(self) -> Outcome:
        return self.failures[0].outcome if self.failures else "ok"

    @cached_property
    def partition_of(self) -> dict[Node, int]:
        return {node: number for number, partition in enumerate(self.partitions) for node in partition.nodes}

    @cached_property
    def own_refusals(self) -> dict[Node, Refusal]:
        """Without the nodes that `fix` keeps on the CPU, or has added to do so."""
        return {
            node: refusal
            for node, refusal in self.refusals.items()
            if refusal.kind is not RefusalKind.KEPT_ON_CPU
        }

    def refuses_for(self, kinds: RefusalKind) -> bool:
        """Whether some node is refused for one of these."""
        return any(refusal.kind & kinds for refusal in self.refusals.values())

    def share_of(self, nodes: Iterable[Node]) -> float:
        """Of the estimated compute; of the nodes, in a graph that only moves data."""
        compute = self.view.facts.cost.compute
        if self._compute:
            return sum(compute[node] for node in nodes) / self._compute
        return len(list(nodes)) / max(len(compute), 1)

    @cached_property
    def _compute(self) -> int:
        return sum(self.view.facts.cost.compute.values())

    @cached_property
    def placement(self) -> Placement:
        cost = self.view.facts.cost
        fallbacks = [refusal for refusal in self.refusals.values() if refusal is not BY_DESIGN]
        return Placement(
            len(self.partitions),
            len(self.partition_of),
            len(self.view.facts.nodes),
            self.share_of(self.partition_of),
            sum(cost.bytes(value) for part in self.partitions for value in (*part.inputs, *part.outputs)),
            self._compute,
            cost.peak_memory,
            cost.weight_bytes,
            len(fallbacks) if self.counts_fallbacks else 0,
        )

    def about(self, written: Facts) -> "Plan":
        """The same plan, for a copy of the user's model."""
        return replace(self, view=replace(self.view, written=written))

    def carried_over_to(self, view: View) -> "Plan":
        """The same decisions on the graph after more functions are inlined."""
        by_name = {node.name: node for node in view.facts.nodes}
        partitions = []
        for partition in self.partitions:
            if nodes := [by_name[node.name] for node in partition.nodes if node.name in by_name]:
                partitions.append(Partition(nodes))
        refusals = {
            by_name[node.name]: refusal for node, refusal in self.refusals.items() if node.name in by_name
        }
        return Plan(self.target, view, partitions, refusals)


def waves(plan: Plan, also_taken: Container[Node] = ()) -> list[list[Node]]:
    """The partitions with these nodes too, for a provider that drops none."""
    facts = plan.view.facts
    passing = {
        node for node in facts.nodes if node in also_taken or plan.refusals.get(node, BY_DESIGN) is BY_DESIGN
    }
    groups = []
    for scope in facts.graph.scopes():
        for group in group_in_waves(scope, passing):
            if taken := [node for node in group if plan.refusals.get(node) is not BY_DESIGN]:
                groups.append(taken)
    return groups


def count_waves(plan: Plan, also_taken: Container[Node]) -> int:
    return len(waves(plan, also_taken))
