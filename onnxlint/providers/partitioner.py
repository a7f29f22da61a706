"""How ONNX Runtime groups the nodes that a provider takes."""

from collections.abc import Container, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from onnxlint.model.graph import Node, Scope


def group_in_waves(
    scope: Scope, taken: Container[Node], fused: Iterable[Sequence[Node]] = ()
) -> list[list[Node]]:
    """A group grows until every node that could run next is on the CPU and waits for the group.

    So a taken node joins the latest group among its ancestors, or the next one if another node lies
    between them. Nodes need not be connected to share a group. Each of the `fused` groups, from an
    earlier round, acts as one node that is not taken.
    """
    unit = {node: node for node in scope.nodes} | {node: group[0] for group in fused for node in group}
    needs: dict[Node, set[Node]] = {}
    for node in scope.nodes:
        producers = {
            unit[value.producer] for value in node.reads() if value.producer and value.scope is scope
        }
        needs.setdefault(unit[node], set()).update(producers - {unit[node]})
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:
        return []  # no session gets as far as partitioning such a graph
    wave: dict[Node, int] = {}
    for node in order:
        wave[node] = 0
        for need in needs[node]:
            leaves_provider = need in taken and node not in taken
            wave[node] = max(wave[node], wave[need] + 1 if leaves_provider else wave[need])
    groups: dict[int, list[Node]] = {}
    for node in scope.nodes:
        if node in taken:
            groups.setdefault(wave[node], []).append(node)
    return [groups[number] for number in sorted(groups)]
