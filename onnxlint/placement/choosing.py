"""Decide on a plan alone which nodes are worth rewriting, and which are better off on the CPU."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from onnxlint.findings import Safety
from onnxlint.fixers import Repair
from onnxlint.model.graph import Node
from onnxlint.placement.edges import Edges, worthwhile_edges
from onnxlint.placement.patches import Patcher
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.reports import CLEAR_SHARE

_NOT_FOR_ITS_FORM = (
    RefusalKind.SMALL_PARTITION | RefusalKind.IN_SUBGRAPH | RefusalKind.BY_DESIGN | RefusalKind.KEPT_ON_CPU
)
_MOST_TRIALS = 200
_MOST_VISITS = 1_000_000  # each trial partitions the whole graph again


class Moves(NamedTuple):
    patches: list[Repair]
    edges: Edges


def choose_moves(plan: Plan, *, unsafe: bool, is_ignored: Callable[[Node], bool]) -> Moves:
    """It takes every patch that there is, and then leaves out those that the best count does not need."""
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
    if plan.counts_fallbacks:
        return Moves(list(repairs.values()), Edges())
    plan = _without_empty_operands(plan, taken)
    edges = worthwhile_edges(plan, taken)
    taken -= edges.head | edges.tail
    what_if = edges.on_cpu_in(plan)
    best = count(what_if, taken)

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
        without = count(what_if, taken - nodes)
        leaves_nothing = without == 0 and best > 0
        if without <= best and not leaves_nothing:
            taken -= nodes
            best = without
            spare -= share
    return Moves([repair for original, repair in repairs.items() if seen[original][0] in taken], edges)


def _without_empty_operands(plan: Plan, patched: set[Node]) -> Plan:
    """A what-if. No patch reads an empty tensor, so the node that makes one goes with its last reader."""
    refusals = dict(plan.refusals)
    for node in plan.refusals:
        result = node.output()
        is_empty = len(node.outputs) == 1 and 0 in (plan.view.facts.types.shape(result) or ())
        if result and is_empty and not result.is_output and patched.issuperset(result.readers):
            del refusals[node]
    return replace(plan, refusals=refusals)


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
