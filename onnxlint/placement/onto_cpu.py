"""Move nodes that a provider takes onto the CPU, where a partition for them costs more than it saves."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from onnxlint.facts import Facts
from onnxlint.fixers import Repair, compute_once, split_partition
from onnxlint.model.graph import Node
from onnxlint.placement.edges import Edges, is_refused_itself
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.text import plural

_SMALL_SHARE = 0.002  # of the compute, for one partition
_SMALL_SHARE_IN_ALL = 0.02
_MANY_PARTITIONS = 4


@dataclass
class Group:
    """It goes by the names of results, so that it still holds after other nodes are rewritten."""

    summary: str
    results: set[str] = field(default_factory=set)
    known: set[str] = field(default_factory=set)
    """The tensors whose shape ONNX Runtime inferred."""

    def merge(self, facts: Facts) -> Repair | None:
        """The plan has one node for those that ONNX Runtime merges, so the model must too."""
        repeats = compute_once.repeated(facts)
        firsts = {repeats.get(node, node) for node in self._nodes(facts)}
        self.results.update(name for node in firsts for name in node.proto.output if name)
        return compute_once.merge(facts, {node: first for node, first in repeats.items() if first in firsts})

    def keep_on_cpu(self, facts: Facts) -> Repair | None:
        return split_partition.keep_all_on_cpu(facts, self._nodes(facts), self.known, self.summary)

    def _nodes(self, facts: Facts) -> list[Node]:
        return [node for node in facts.graph.nodes if not self.results.isdisjoint(node.proto.output)]


def edge_groups(plan: Plan, edges: Edges) -> list[Group]:
    groups = []
    for edge, where in ((edges.head, "before"), (edges.tail, "after")):
        if moved := [node for node in edge if not is_refused_itself(plan, node)]:
            summary = f"keep {plural(len(moved), 'light node')} {where} the main part on the CPU"
            groups.append(_group(plan, moved, summary))
    return groups


def small_partitions(plan: Plan) -> Group | None:
    """Those that hold next to none of the compute, where there are many."""
    if len(plan.partitions) < _MANY_PARTITIONS or not support_of(plan.target).refuses_unknown_rank:
        return None
    spare, chosen = _SMALL_SHARE_IN_ALL, []
    for partition in sorted(plan.partitions, key=lambda partition: plan.share_of(partition.nodes)):
        share = plan.share_of(partition.nodes)
        originals = map(plan.view.original, partition.nodes)
        is_in_main_graph = all(node is None or node.scope is plan.view.written.graph for node in originals)
        if share <= min(_SMALL_SHARE, spare) and is_in_main_graph:
            chosen.append(partition)
            spare -= share
    kept_share = _SMALL_SHARE_IN_ALL - spare
    summary = f"keep {plural(len(chosen), 'partition')} with {kept_share:.2%} of the compute on the CPU"
    return (
        _group(plan, [node for partition in chosen for node in partition.nodes], summary) if chosen else None
    )


def _group(plan: Plan, nodes: Iterable[Node], summary: str) -> Group:
    group, seen = Group(summary), plan.view.facts
    for node in filter(None, map(plan.view.original, nodes)):
        group.results.update(filter(None, node.proto.output))
    for name, value in seen.graph.values.items():
        if value.producer and seen.types.shape(value) is not None:
            group.known.add(name)
    return group
