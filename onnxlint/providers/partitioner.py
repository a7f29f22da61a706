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
    fused = list(fused)
    wave = _waves_of_units(scope, taken, fused) if fused else _waves_in_order(scope, taken)
    if wave is None:
        return []  # no session gets as far as partitioning a graph with a cycle
    groups: dict[int, list[Node]] = {}
    for node in scope.nodes:
        if node in taken:
            groups.setdefault(wave[node], []).append(node)
    return [groups[number] for number in sorted(groups)]


def _waves_in_order(scope: Scope, taken: Container[Node]) -> dict[Node, int] | None:
    """The what-ifs ask this many times, and the nodes of a scope need no sorting."""
    wave: dict[Node, int] = {}
    for node in scope.nodes:
        needs = [value.producer for value in node.reads() if value.producer and value.scope is scope]
        if not all(need in wave or need is node for need in needs):
            return None
        wave[node] = _wave_of(node, needs, taken, wave)
    return wave


def _waves_of_units(
    scope: Scope, taken: Container[Node], fused: Iterable[Sequence[Node]]
) -> dict[Node, int] | None:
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
        return None
    wave: dict[Node, int] = {}
    for node in order:
        wave[node] = _wave_of(node, needs[node], taken, wave)
    return wave


def _wave_of(node: Node, needs: Iterable[Node], taken: Container[Node], wave: dict[Node, int]) -> int:
    latest = 0
    for need in needs:
        leaves_provider = need in taken and node not in taken
        latest = max(latest, wave.get(need, 0) + 1 if leaves_provider else wave.get(need, 0))
    return latest
