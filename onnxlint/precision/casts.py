"""Move the borders of the float32 parts to where they take the fewest Casts.

That is a minimum cut. Each tensor costs one Cast if the nodes that make and read it are not all of one type.
The products must stay float16, and the nodes that are float32 must stay that.
"""

import math
from collections import defaultdict, deque
from collections.abc import Hashable

from onnxlint.facts import Facts
from onnxlint.facts.constants import SMALL
from onnxlint.facts.half import READ_ANY_TYPE, HalfNodes, is_product
from onnxlint.model.graph import Node, Value

_FLOAT32, _FLOAT16 = "float32", "float16"

_Capacities = defaultdict[Hashable, defaultdict[Hashable, float]]


def better_in_float32(facts: Facts, half: HalfNodes) -> list[Node]:
    """The light nodes of `half` that only cost Casts."""
    heavy = {node for node in half if is_product(node) or _reads_weights(facts, node)}
    if not heavy:
        return []
    capacities: _Capacities = defaultdict(lambda: defaultdict(float))
    for value, members in _members(facts, half, heavy).items():
        capacities["into", value]["out of", value] = 1
        for member in members:
            capacities[member]["into", value] = capacities["out of", value][member] = math.inf
    # What float32 reaches once no more can flow is the smallest side of a minimum cut.
    reached: set[Hashable] = {_FLOAT32}
    for start in list(capacities[_FLOAT32]):
        while start not in reached:
            _push_or_mark(capacities, start, reached)
    return [node for node in half if node in reached]


def _reads_weights(facts: Facts, node: Node) -> bool:
    tensor = facts.constants.tensor(node.input(0))
    return node.is_op("Gather") and tensor is not None and math.prod(tensor.dims) > SMALL


def _members(facts: Facts, half: HalfNodes, heavy: set[Node]) -> dict[Value, dict[Hashable, None]]:
    """For each computed float tensor, the light nodes at it and the types that others need it in."""
    members: dict[Value, dict[Hashable, None]] = defaultdict(dict)

    def add(value: Value | None, member: Hashable) -> None:
        while value and (passed := _passed(value)):
            value = passed
        if value and facts.types.dtype(value) == "float" and facts.constants.tensor(value) is None:
            members[value][member] = None

    for value in (*facts.graph.inputs, *facts.graph.outputs):
        add(value, _FLOAT32)
    for node in facts.nodes:
        if node.body or node.subgraphs:
            continue  # they take either type
        in_half = half[node].values(node) if node in half else []
        for each in node.outputs if node.is_op(*READ_ANY_TYPE) else (*node.inputs, *node.outputs):
            if each not in in_half:
                add(each, _FLOAT32)
            else:
                add(each, _FLOAT16 if node in heavy else node)
    return members


def _passed(value: Value) -> Value | None:
    """Into a function or out of it."""
    call = value.producer
    return call.body.outputs[call.outputs.index(value)] if call and call.body else value.argument


def _push_or_mark(capacities: _Capacities, start: Hashable, reached: set[Hashable]) -> None:
    """Push one unit from `start` to float16. If there is no way, mark all that it reaches."""
    came_from: dict[Hashable, Hashable] = {start: None}
    queue = deque([start])
    while queue and _FLOAT16 not in came_from:
        here = queue.popleft()
        for there, capacity in capacities[here].items():
            if capacity > 0 and there not in came_from and there not in reached:
                came_from[there] = here
                queue.append(there)
    if _FLOAT16 not in came_from:
        reached.update(came_from)
        return
    there = _FLOAT16
    while (here := came_from[there]) is not None:
        capacities[here][there] -= 1
        capacities[there][here] += 1
        there = here
