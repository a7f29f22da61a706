"""Choose the products that stay in float16 by computing on smaller numbers."""

import math
from collections.abc import Callable
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.facts.half import HalfNodes
from onnxlint.fixers import set_precision
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.functions import import_standard_ops
from onnxlint.model.graph import Node, Value
from onnxlint.precision.needs import ROOMY
from onnxlint.verify.half_runs import HalfRuns, Ranges, magnitude

_LEAST_SHARE = 0.001  # of the compute; a lighter product is not worth the nodes
_MOST_HALVINGS = 12


def with_products_rescaled(
    runs: HalfRuns, half: HalfNodes, ranges: Ranges, limit: float
) -> tuple[HalfRuns, list[str]]:
    """Those with a tensor over `limit`. Returns runs of the new model, and the names of the products."""
    facts, halvings = runs.facts, {}
    least = _LEAST_SHARE * sum(facts.cost.compute.values())
    for number, node in enumerate(facts.nodes):
        if node in half and node.is_op(*set_precision.SCALABLE_OPS) and facts.cost.compute[node] >= least:
            sizes = [magnitude(ranges.get(value)) for value in half[node].values(node)]
            if max(sizes) > limit and (found := _halvings(facts, node, lambda v: magnitude(ranges.get(v)))):
                halvings[number] = found
    if not halvings:
        return runs, []
    copy = Facts(facts.model.copy())
    names = [str(copy.nodes[number]) for number in halvings]
    repairs = [set_precision.rescale(copy, copy.nodes[number], each) for number, each in halvings.items()]
    apply_repairs(copy.model, repairs)
    import_standard_ops(copy.model)
    return replace(runs, facts=Facts(copy.model)), names


def _halvings(facts: Facts, node: Node, size_of: Callable[[Value], float]) -> tuple[int, int] | None:
    """How often to halve each factor, so that both and the result have room."""
    left, right, result = (
        max(math.ceil(math.log2(size_of(value) / ROOMY)), 0) if value and size_of(value) else 0
        for value in (*node.inputs[:2], node.output())
    )
    more = max(result - left - right, 0)
    if facts.constants.tensor(node.input(0)) is None:
        left += more
    else:
        right += more
    return (left, right) if 0 < left + right <= _MOST_HALVINGS else None
