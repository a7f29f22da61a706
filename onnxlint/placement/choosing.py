"""Decide on a plan alone which nodes are worth rewriting, and which partitions are not worth having."""

from collections.abc import Callable, Iterable

from onnxlint.fixers import Repair, split_partition
from onnxlint.model.graph import Node
from onnxlint.placement.patches import Patcher
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan
from onnxlint.reports import CLEAR_SHARE
from onnxlint.text import plural

_MOST_TRIALS = 200
_MOST_VISITS = 1_000_000  # each trial partitions the whole graph again
_SLIGHT = 0.002  # of the compute, for one partition
_SLIGHT_IN_ALL = 0.02
_FEWEST_TO_RETREAT = 4


def worthwhile_patches(
    plan: Plan, *, unsafe: bool, is_ignored: Callable[[Node], bool]
) -> tuple[list[Repair], int]:
    """The repairs, and the partitions that they should leave."""
    patcher, count = Patcher(plan, unsafe=unsafe), MODELLED[plan.target.ep].count_partitions
    seen: dict[Node, list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if refusal.condition not in ("trivial_partition", "in_subgraph", "by_design") and (
            original := plan.view.original(node)
        ):
            seen.setdefault(original, []).append(node)
    repairs = {
        n: r for n in seen if _is_same_op(plan, n, seen[n]) and not is_ignored(n) and (r := patcher.repair(n))
    }
    taken = {node for original in repairs for node in seen[original]}
    best = count(plan, taken) if taken else len(plan.partitions)
    # A rewrite that only adds a slight partition, or changes nothing, is left out again.
    groups = sorted(
        _groups(repairs, len(plan.view.facts.nodes)),
        key=lambda group: all(repairs[node].safety == "safe" for node in group),
    )
    spare = CLEAR_SHARE / 2
    for group in groups if not plan.counts_fallbacks else ():
        nodes = {node for original in group for node in seen[original]}
        if (
            (share := plan.share_of(nodes)) <= spare
            and (without := count(plan, taken - nodes)) <= best
            and (without or not best)
        ):
            taken, best, spare = taken - nodes, without, spare - share
    return [repair for original, repair in repairs.items() if seen[original][0] in taken], best


def _is_same_op(plan: Plan, original: Node, seen: list[Node]) -> bool:
    """Not where the optimizer made the refused node out of several."""
    return all(node.op_type == original.op_type or node.proto.name in plan.view.inlined_from for node in seen)


def _groups(nodes: Iterable[Node], graph_size: int) -> list[list[Node]]:
    """Last first; singly while that is cheap, and else by op."""
    listed = list(nodes)[::-1]
    is_cheap = len(listed) <= _MOST_TRIALS and len(listed) * graph_size <= _MOST_VISITS
    groups: dict[object, list[Node]] = {}
    for node in listed:
        groups.setdefault(node if is_cheap else node.op_type, []).append(node)
    return list(groups.values())


def retreat(plan: Plan) -> Repair | None:
    """Keep partitions on the CPU that hold next to none of the compute, where there are many."""
    if len(plan.partitions) < _FEWEST_TO_RETREAT or plan.target.ep != "coreml":
        return None
    written, spare = plan.view.written, _SLIGHT_IN_ALL
    chosen: set[Node | None] = set()
    count = 0
    for partition in sorted(plan.partitions, key=lambda partition: plan.share_of(partition.nodes)):
        share, originals = (
            plan.share_of(partition.nodes),
            [plan.view.original(node) for node in partition.nodes],
        )
        if share <= min(_SLIGHT, spare) and all(
            node is None or node.scope is written.graph for node in originals
        ):
            chosen.update(originals)
            spare, count = spare - share, count + 1
    seen = plan.view.facts
    known = {
        name
        for name, value in seen.graph.values.items()
        if value.producer and seen.types.shape(value) is not None
    }
    summary = f"keep {plural(count, 'partition')} with {_SLIGHT_IN_ALL - spare:.2%} of the compute on the CPU"
    return split_partition.keep_all_on_cpu(
        written, [node for node in written.graph.nodes if node in chosen], known, summary
    )
