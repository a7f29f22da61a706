"""The light work before and after a model's main part, such as making masks or picking boxes.

A refused node there splits the partition only because the provider takes its neighbours. They are better off
on the CPU with it.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from onnxlint.model.graph import Node
from onnxlint.providers.kept_on_cpu import KEPT_ON_CPU
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of

_LIGHT_PRODUCT = 0.0005  # of the compute; a rotary embedding may start with such a MatMul
_LIGHT_EDGE = 0.02
_PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention", "Einsum", "LSTM", "GRU", "RNN")


@dataclass(frozen=True)
class Edges:
    """Nodes of the plan's main graph, refused or not."""

    head: frozenset[Node] = frozenset()
    tail: frozenset[Node] = frozenset()

    def on_cpu_in(self, plan: Plan) -> Plan:
        """A what-if, only for counting partitions."""
        return replace(plan, refusals=plan.refusals | dict.fromkeys(self.head | self.tail, KEPT_ON_CPU))


def is_refused_itself(plan: Plan, node: Node) -> bool:
    return node in plan.refusals and not plan.refusals[node].kind & RefusalKind.SMALL_PARTITION


def worthwhile_edges(plan: Plan, also_taken: Collection[Node]) -> Edges:
    """Those that save a partition on the CPU, once the provider takes these nodes too."""
    support, nodes = support_of(plan.target), plan.view.facts.graph.nodes
    stuck = {node for node in nodes if is_refused_itself(plan, node) and node not in also_taken}
    if not stuck or not support.refuses_unknown_rank:
        return Edges()
    heavy = [node for node in nodes if _is_heavy(plan, node)]
    if not heavy:
        return Edges()  # there is no main part
    head = _reached(stuck - _reached(heavy, _readers), _producers)
    tail = _reached(stuck - head - _reached(heavy, _producers), _readers)
    best, fewest = Edges(), support.count_partitions(plan, also_taken)
    for side, edge in (("head", head), ("tail", tail)):
        moved = edge - stuck
        if not moved or plan.share_of(moved) > _LIGHT_EDGE:
            continue
        tried = replace(best, **{side: frozenset(edge)})
        count = support.count_partitions(tried.on_cpu_in(plan), set(also_taken) - tried.head - tried.tail)
        if 0 < count < fewest:
            best, fewest = tried, count
    return best


def _is_heavy(plan: Plan, node: Node) -> bool:
    is_product = any(name in node.op_type for name in _PRODUCTS)
    return bool(node.subgraphs) or (is_product and plan.share_of([node]) > _LIGHT_PRODUCT)


def _reached(start: Iterable[Node], following: Callable[[Node], list[Node]]) -> set[Node]:
    found = set(start)
    pending = list(found)
    while pending:
        for node in following(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found


def _producers(node: Node) -> list[Node]:
    return [value.producer for value in node.reads() if value.producer]


def _readers(node: Node) -> list[Node]:
    return [reader for value in node.outputs if value for reader in value.readers]
