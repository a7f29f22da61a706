"""Find by experiment the nodes whose rounding the outputs cannot bear, at the least cost in compute."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnxlint.facts.half import HalfNodes, is_product, without
from onnxlint.model.graph import Node
from onnxlint.verify.half_runs import HalfRuns

SENSITIVE = "rounding that the outputs cannot bear"
MARGIN = "a margin for other inputs, where that is cheap"

# An estimate and not the clock limits the runs, so that the result is the same everywhere.
_OPERATIONS = 1e12
_OPERATIONS_FOR_A_NODE = 2e6
_FEWEST_SPLITS, _MOST_SPLITS = 8, 60
_MOST_ROUNDS = 4
_NEGLIGIBLE = 1 / 4  # of the tolerance
_CLEAR_GAIN = 0.8
_WORST = 10  # NaN is no worse than any other useless result


class _Part(NamedTuple):
    nodes: Sequence[Node]
    error: float
    """With only these in float16."""


def sensitive_nodes(
    runs: HalfRuns,
    half: HalfNodes,
    movable: HalfNodes,
    tolerance: float,
    tidied: Callable[[HalfNodes], HalfNodes] = lambda half: half,
) -> list[Node]:
    """Those of `movable` to take out of `half`. `tidied` takes out more, which is then done in each trial."""
    chosen: list[Node] = []
    for _ in range(_MOST_ROUNDS):
        left = without(half, chosen)
        drift = runs.drift(tidied(left))
        nodes = [node for node in left if node in movable]
        if drift.error <= tolerance or not nodes:
            break
        # One sample guides the search, and the next round holds its result against the others.
        worst = runs.only(drift.sample)
        parts = _ranked(worst, _parts(worst, left, nodes, tolerance))
        too_few, enough = 0, len(parts)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if worst.drift(tidied(without(left, _nodes_of(parts[:middle])))).error <= tolerance:
                enough = middle
            else:
                too_few = middle
        chosen += _nodes_of(parts[:enough])
    return chosen


def cheap_margin(runs: HalfRuns, half: HalfNodes, tolerance: float) -> list[Node]:
    """Other inputs may be further off than the samples. Light nodes cost little in float32, so near the
    tolerance they may use only a small part of it.
    """
    error = runs.drift(half).error
    light = without(half, filter(is_product, half))
    if error <= tolerance / 2 or runs.drift(without(half, light)).error > _CLEAR_GAIN * error:
        return []
    return sensitive_nodes(runs, light, light, _NEGLIGIBLE * tolerance)


def _parts(runs: HalfRuns, half: HalfNodes, nodes: Sequence[Node], tolerance: float) -> list[_Part]:
    """The products and the other nodes, in runs of neighbours. The worst run is halved again and again."""

    def measured(*groups: Sequence[Node]) -> list[_Part]:
        errors = [
            (group, runs.drift({node: half[node] for node in group}).error) for group in groups if group
        ]
        return [_Part(group, min(error, _WORST)) for group, error in errors]

    parts = measured([node for node in nodes if not is_product(node)], list(filter(is_product, nodes)))
    for _ in range(_affordable_splits(runs)):
        divisible = [part for part in parts if part.nodes[1:] and part.error > _NEGLIGIBLE * tolerance]
        if not divisible:
            break
        worst = max(divisible, key=lambda part: part.error)
        middle = len(worst.nodes) // 2
        parts.remove(worst)
        parts += measured(worst.nodes[:middle], worst.nodes[middle:])
    return parts


def _affordable_splits(runs: HalfRuns) -> int:
    one_run = sum(runs.facts.cost.compute.values()) + _OPERATIONS_FOR_A_NODE * len(runs.facts.nodes)
    return min(max(int(_OPERATIONS / (2 * one_run)), _FEWEST_SPLITS), _MOST_SPLITS)


def _ranked(runs: HalfRuns, parts: list[_Part]) -> list[_Part]:
    """By the error that each removes for what it costs. Independent errors add up as squares."""
    compute = runs.facts.cost.compute
    # A node costs its Casts too, even if it computes nothing.
    overhead = 0.05 * sum(compute.values()) / len(compute) + 1

    def gain(part: _Part) -> float:
        return part.error**2 / sum(compute[node] + overhead for node in part.nodes)

    return sorted(parts, key=gain, reverse=True)


def _nodes_of(parts: Sequence[_Part]) -> list[Node]:
    return [node for part in parts for node in part.nodes]
