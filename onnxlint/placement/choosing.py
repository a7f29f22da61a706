"""Decide on a plan alone which nodes are worth rewriting, and which partitions are not worth having."""

from collections.abc import Callable, Iterable

from onnxlint.findings import Safety
from onnxlint.fixers import Repair, split_partition
from onnxlint.model.graph import Node
from onnxlint.placement.patches import Patcher
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.reports import CLEAR_SHARE
from onnxlint.text import plural

_NOT_FOR_ITS_FORM = RefusalKind.SMALL_PARTITION | RefusalKind.IN_SUBGRAPH | RefusalKind.BY_DESIGN
_MOST_TRIALS = 200
_MOST_VISITS = 1_000_000  # each trial partitions the whole graph again
_SMALL_SHARE = 0.002  # of the compute, for one partition
_SMALL_SHARE_IN_ALL = 0.02
_MANY_PARTITIONS = 4


def worthwhile_patches(
    plan: Plan, *, unsafe: bool, is_ignored: Callable[[Node], bool]
) -> tuple[list[Repair], int]:
    """The repairs, and the partitions that they should leave."""
    patcher, count = Patcher(plan, unsafe=unsafe), support_of(plan.target).count_partitions
    seen: dict[Node, list[Node]] = {}
    for node, refusal in plan.refusals.items():
        if not refusal.kind & _NOT_FOR_ITS_FORM and (original := plan.view.original(node)):
            seen.setdefault(original, []).append(node)
    repairs: dict[Node, Repair] = {}
    for original, refused in seen.items():
        is_candidate = _is_same_op(plan, original, refused) and not is_ignored(original)
        if is_candidate and (repair := patcher.repair(original)):
            repairs[original] = repair
    taken = {node for original in repairs for node in seen[original]}
    best = count(plan, taken) if taken else len(plan.partitions)
    if plan.counts_fallbacks:
        return list(repairs.values()), best

    # A rewrite that only adds a small partition, or changes nothing, is left out again; unsafe ones first.
    groups = sorted(
        _groups(repairs, len(plan.view.facts.nodes)),
        key=lambda group: all(repairs[node].safety is Safety.SAFE for node in group),
    )
    spare = CLEAR_SHARE / 2
    for group in groups:
        nodes = {node for original in group for node in seen[original]}
        share = plan.share_of(nodes)
        if share > spare:
            continue
        without = count(plan, taken - nodes)
        leaves_nothing = without == 0 and best > 0
        if without <= best and not leaves_nothing:
            taken -= nodes
            best = without
            spare -= share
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


def small_partitions_on_cpu(plan: Plan) -> Repair | None:
    """Keep partitions on the CPU that hold next to none of the compute, where there are many."""
    if len(plan.partitions) < _MANY_PARTITIONS or not support_of(plan.target).refuses_unknown_rank:
        return None
    written, spare = plan.view.written, _SMALL_SHARE_IN_ALL
    chosen: set[Node | None] = set()
    count = 0
    for partition in sorted(plan.partitions, key=lambda partition: plan.share_of(partition.nodes)):
        share = plan.share_of(partition.nodes)
        originals = [plan.view.original(node) for node in partition.nodes]
        is_in_main_graph = all(node is None or node.scope is written.graph for node in originals)
        if share <= min(_SMALL_SHARE, spare) and is_in_main_graph:
            chosen.update(originals)
            spare -= share
            count += 1
    seen = plan.view.facts
    known = {
        name
        for name, value in seen.graph.values.items()
        if value.producer and seen.types.shape(value) is not None
    }
    kept_share = _SMALL_SHARE_IN_ALL - spare
    summary = f"keep {plural(count, 'partition')} with {kept_share:.2%} of the compute on the CPU"
    return split_partition.keep_all_on_cpu(
        written, [node for node in written.graph.nodes if node in chosen], known, summary
    )
