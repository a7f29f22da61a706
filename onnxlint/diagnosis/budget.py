"""How far `check` goes with a model unasked. Estimates decide and not the clock, so every machine agrees."""

import math

import numpy as np

from onnxlint.errors import ModelError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable, stored_bytes, usual_size
from onnxlint.model.dims import input_dims
from onnxlint.model.graph import Node
from onnxlint.runtime.session import Feeds
from onnxlint.text import size

_WEIGHTS_TO_LOAD = 1000 * 10**6
_NODES_TO_LOAD = 20_000
_WEIGHTS_TO_RUN = 128 * 10**6
_OPERATIONS_TO_RUN = 2 * 10**10
_MEMORY_TO_RUN = 500 * 10**6
_ASSUMED_TRIPS = 128
_ENDLESS = 2**31 - 1  # exporters give a `while` loop the largest count


def why_not_load(facts: Facts) -> str | None:
    if (weights := stored_bytes(facts.model)) > _WEIGHTS_TO_LOAD:
        return _over(f"it has {size(weights)} of weights", size(_WEIGHTS_TO_LOAD))
    if len(facts.nodes) > _NODES_TO_LOAD:
        return (
            f"its {len(facts.nodes):,} nodes are over the budget of {_NODES_TO_LOAD:,}, which --probe lifts"
        )
    try:
        require_foldable(facts)
    except ModelError:
        return "the constants that ONNX Runtime would compute are too large"
    return None


def why_not_run(facts: Facts, feeds: Feeds | None) -> str | None:
    """`feeds` are the user's own inputs."""
    if (weights := stored_bytes(facts.model)) > _WEIGHTS_TO_RUN:
        return _over(f"it has {size(weights)} of weights", size(_WEIGHTS_TO_RUN))
    trips = {node: _trips(facts, node) for node in facts.nodes_of("Loop", "Scan")}
    for loop, count in trips.items():
        if count is None:
            return f"nothing limits the iterations of {loop}, so its compute is not known"
    growth = _growth(facts, feeds or {})
    operations = 0.0
    for node, count in facts.cost.compute.items():
        repeats = math.prod(trips.get(owner) or 1 for owner in node.scope.owners)
        operations += growth * repeats * max(count, 1000)
    if operations > _OPERATIONS_TO_RUN:
        return _over(f"a run takes about {operations / 1e9:,.0f} GFLOP", str(_OPERATIONS_TO_RUN // 10**9))
    if (memory := int(growth * facts.cost.peak_memory)) > _MEMORY_TO_RUN:
        return _over(f"a run takes about {size(memory)} of memory", size(_MEMORY_TO_RUN))
    return None


def _over(estimate: str, limit: str) -> str:
    return f"{estimate}, and without --probe the limit is {limit}"


def _trips(facts: Facts, loop: Node) -> int | None:
    if loop.op_type == "Scan":
        return _ASSUMED_TRIPS
    if loop.input(0) is None:
        return None
    count = facts.flow.scalar(loop.input(0))
    if count is None:
        return _ASSUMED_TRIPS
    return int(count) if count < _ENDLESS else None


def _growth(facts: Facts, feeds: Feeds) -> float:
    """How much larger the user's inputs are than those that the estimates assume."""
    growth = 1.0
    for dim in input_dims(facts.model.proto.graph):
        name, axis = dim.axes[0]
        if isinstance(value := feeds.get(name), np.ndarray):
            growth *= max(value.shape[axis] / usual_size(facts, dim), 1)
    return growth
