"""Repair what float16 breaks, with the smallest islands of float32."""

from collections.abc import Sequence

from onnxlint.facts import Facts
from onnxlint.facts.counting import counted_values
from onnxlint.facts.half import (
    LARGEST,
    LAST_WHOLE_NUMBER,
    HalfNodes,
    half_nodes,
    retypable,
    without,
)
from onnxlint.fixers import split_partition
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.graph import Node, Value
from onnxlint.precision import needs
from onnxlint.precision.needs import ROOMY, Reasons
from onnxlint.precision.rescaling import with_products_rescaled
from onnxlint.precision.retyping import Retyped, retyped, values_of
from onnxlint.precision.sensitive import SENSITIVE, sensitive_nodes
from onnxlint.providers.plan import Plan
from onnxlint.verify.half_runs import HalfRuns, Ranges, magnitude

_POSITIONS = "positions or counts over 2048"
_MOST_ISLANDS_TRIED = 12
_NOISE = 1.5


def with_islands(runs: HalfRuns, tolerance: float) -> Retyped:
    """For a model with float16 types."""
    half = half_nodes(runs.facts)
    ranges = runs.ranges(values_of(half))
    runs, rescaled = with_products_rescaled(runs, half, ranges, LARGEST)
    if rescaled:
        half = half_nodes(runs.facts)
        ranges = runs.ranges(values_of(half))
    movable = retypable(runs.facts, half, "float16")
    kept = _needed_in_float32(runs, half, movable, ranges, tolerance)
    model = retyped(runs.facts, {node: movable[node] for node in kept}, "float")
    return Retyped(model, len(kept), kept, rescaled)


def with_islands_on_cpu(runs: HalfRuns, half: HalfNodes, plan: Plan, tolerance: float) -> Retyped:
    """For a provider that computes float32 in float16, and refuses a tensor of unknown rank."""
    movable = {node: slots for node, slots in half.items() if node.scope is runs.facts.graph}
    kept = _needed_in_float32(runs, half, movable, runs.ranges(values_of(half)), tolerance)
    copy, seen = Facts(runs.facts.model.copy()), plan.view.facts
    nodes = [twin for node, twin in zip(runs.facts.nodes, copy.nodes, strict=True) if node in kept]
    known = {name for name, value in seen.graph.values.items() if seen.types.shape(value) is not None}
    if repair := split_partition.keep_all_on_cpu(copy, nodes, known, "keep nodes on the CPU"):
        apply_repairs(copy.model, [repair])
    return Retyped(copy.model, len(kept), kept)


def _needed_in_float32(
    runs: HalfRuns, half: HalfNodes, movable: HalfNodes, ranges: Ranges, tolerance: float
) -> Reasons:
    """The islands around the tensors that float16 cannot hold, as far as the outputs need them."""
    islands = _islands(runs.facts, movable, ranges)

    def error(chosen: Sequence[Reasons]) -> float:
        return runs.drift(without(half, _joined(chosen))).error

    # An overflow that makes no difference, as in a mask, needs none.
    with_all = error(islands)
    for island in islands[:_MOST_ISLANDS_TRIED] if with_all <= tolerance else ():
        others = [other for other in islands if other is not island]
        if error(others) <= min(_NOISE * with_all, tolerance):
            islands = others
    kept = _joined(islands)
    return kept | dict.fromkeys(sensitive_nodes(runs, without(half, kept), movable, tolerance), SENSITIVE)


def _joined(islands: Sequence[Reasons]) -> Reasons:
    return {node: reason for island in islands for node, reason in island.items()}


def _islands(facts: Facts, movable: HalfNodes, ranges: Ranges) -> list[Reasons]:
    """Each starts at a tensor that does not fit, and ends where the tensors have room again."""
    counted = counted_values(facts)
    nodes_at: dict[Value, list[Node]] = {}
    for node, slots in movable.items():
        for value in slots.values(node):
            nodes_at.setdefault(facts.flow.source(value) or value, []).append(node)
    computed = [value for value in nodes_at if facts.constants.tensor(value) is None]
    islands, seen = [], set()
    for start in computed:
        size = magnitude(ranges.get(start))
        if size > LAST_WHOLE_NUMBER and start in counted:
            reason = _POSITIONS
        elif size > LARGEST:
            reason = needs.TOO_LARGE
        elif needs.is_too_small(start, ranges, headroom=1 / needs.HEADROOM):
            reason = needs.TOO_SMALL
        else:
            continue
        island, pending = {}, [start]
        while pending:
            value = pending.pop()
            if value in seen:
                continue
            seen.add(value)
            for node in nodes_at.get(value, ()):
                island[node] = reason
                for other in movable[node].values(node):
                    other = facts.flow.source(other) or other  # noqa: PLW2901
                    if facts.constants.tensor(other) is None and _lacks_room(other, ranges, reason):
                        pending.append(other)
        if island:
            islands.append(island)
    return islands


def _lacks_room(value: Value, ranges: Ranges, reason: str) -> bool:
    size = magnitude(ranges.get(value))
    if reason == _POSITIONS:
        # An angle needs its digits after the point as well.
        return size > needs.HEADROOM and not value.is_input
    return size > ROOMY or needs.is_too_small(value, ranges)
