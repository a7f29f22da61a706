"""Further inputs, for the branches and the sizes that the first runs have not reached."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.dependence import upstream
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.tensors import Array
from onnxlint.runtime.inputs import NoInputs, candidate
from onnxlint.runtime.inputs.sizes import required_sizes
from onnxlint.runtime.session import FailedRun, Feeds, Outputs, SessionResult
from onnxlint.text import quote

_MOST_FOR_A_BRANCH = 6
_SMALLEST_HALVED = 64
_LARGE = 100


@dataclass(frozen=True)
class Branch:
    node: Node
    is_then: bool

    @property
    def role(self) -> str:
        return "then_branch" if self.is_then else "else_branch"

    @property
    def condition(self) -> str:
        return self.node.proto.input[0]

    def __str__(self) -> str:
        return f"{quote(self.condition)} is {'true' if self.is_then else 'false'} at {self.node}"


@dataclass(eq=False)
class Gap:
    """A branch that no run has taken, or a dynamic dim that has had only one size."""

    about: Branch | InputDim
    sets: list[Feeds]
    """Inputs that may close it."""
    failed_runs: list[FailedRun] = field(default_factory=list)

    def is_closed_by(self, result: SessionResult) -> bool:
        if isinstance(self.about, Branch):
            return self.about.is_then in ways_taken(self.about.node, result)
        return len(sizes_of(self.about, result.feeds)) > 1

    def __str__(self) -> str:
        if isinstance(self.about, Branch):
            return f"the {self.about.role} of {self.about.node}"
        return f"a second size of {self.about}"


def switches(facts: Facts) -> list[Node]:
    """The Ifs that the values of the inputs decide, through conditions that the main graph has."""

    def is_switch(node: Node) -> bool:
        if not node.is_op("If") or node.input(0) not in facts.dependence.on_values:
            return False
        return facts.graph.values.get(node.proto.input[0]) is node.input(0)

    return [node for node in facts.nodes_of("If") if all(map(is_switch, [node, *node.scope.owners]))]


def ways_taken(switch: Node, result: SessionResult) -> list[bool | None]:
    """For each run, whether it took the `then` branch; None where it did not get to the If.

    The model must return the conditions.
    """
    return [_way_taken(switch, outputs) for outputs in result.outputs]


def _way_taken(switch: Node, outputs: Outputs) -> bool | None:
    if owner := switch.scope.owner:
        is_in_then = switch.scope.role == "then_branch"
        if _way_taken(owner, outputs) != is_in_then:
            return None
    return bool(np.all(outputs[switch.proto.input[0]]))


def sizes_of(dim: InputDim, sets: Sequence[Feeds]) -> list[int]:
    name, axis = dim.axes[0]
    return sorted({np.shape(feeds[name])[axis] for feeds in sets})


def branch_gaps(facts: Facts, result: SessionResult) -> list[Gap]:
    gaps: dict[tuple[Scope, str], Gap] = {}
    for node in switches(facts):
        feeds_by_way = dict(zip(reversed(ways_taken(node, result)), reversed(result.feeds), strict=True))
        feeds_by_way.pop(None, None)
        if len(feeds_by_way) == 1 and not _is_decided_outside(node):
            [(way, feeds)] = feeds_by_way.items()
            branch = Branch(node, not way)
            sets = list(_tipping(facts, node, feeds))[:_MOST_FOR_A_BRANCH]
            gaps.setdefault((node.scope, branch.condition), Gap(branch, sets))
    return list(gaps.values())


def _is_decided_outside(switch: Node) -> bool:
    return any(owner.input(0) is switch.input(0) for owner in switch.scope.owners)


def _tipping(facts: Facts, switch: Node, feeds: Feeds) -> Iterator[Feeds]:
    """Changes to one input at a time that may turn the condition."""
    sources = upstream([value for value in switch.inputs if value])
    thresholds = _thresholds(facts, sources)
    names = [value.name for value in sources if isinstance(feeds.get(value.name), np.ndarray)]
    for name in sorted(names, key=lambda name: feeds[name].size):
        for numbers in _other_numbers(feeds[name], thresholds):
            changed = np.broadcast_to(numbers, feeds[name].shape).astype(feeds[name].dtype)
            if not np.array_equal(changed, feeds[name]):
                yield {**feeds, name: changed}


def _thresholds(facts: Facts, sources: Sequence[Value]) -> list[float]:
    found = []
    for value in sources:
        node = value.producer
        if node and node.is_op("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
            numbers = (facts.flow.scalar(operand) for operand in node.inputs)
            found += [number for number in numbers if number is not None and np.isfinite(number)]
    return found


def _other_numbers(array: Array, thresholds: Sequence[float]) -> Iterator[Array | float]:
    if array.dtype.kind == "b":
        yield from (True, False)
    elif array.dtype.kind in "fiu":
        if array.size == 1:
            for threshold in thresholds:
                yield from (threshold, threshold + 1, threshold - 1)
        yield from (0, 1)
        if array.dtype.kind == "f":
            yield from (np.abs(array) * _LARGE, np.abs(array) * -_LARGE)


def size_gaps(facts: Facts, result: SessionResult, base: Feeds, number: int) -> list[Gap]:
    """`base` has run, and is the candidate with this `number`."""
    sizes = {dim: sizes_of(dim, [base])[0] for dim in input_dims(facts.model.proto.graph)}
    lone = [dim for dim in sizes if sizes[dim] and len(sizes_of(dim, result.feeds)) == 1]
    required = required_sizes(facts) if lone else {}
    gaps = []
    for dim in lone:
        if dim in required:
            continue
        size = sizes[dim]
        # Dims of one size may have to stay equal for a reason that no demand tells.
        alike = [other.name for other in lone if sizes[other] == size and other not in required]
        third = size // 2 if size >= _SMALLEST_HALVED else size * 3
        changes = [dict.fromkeys(alike, size * 2), dict.fromkeys(alike, third)]
        if len(alike) > 1:
            changes.append({dim.name: size * 2})
        gaps.append(Gap(dim, list(_resized(facts, number, changes))))
    return gaps


def _resized(facts: Facts, number: int, changes: Sequence[dict[str, int]]) -> Iterator[Feeds]:
    """Without the sizes that are known to fail: the rules on shapes speak for those."""
    dims = input_dims(facts.model.proto.graph)
    for change in changes:
        with suppress(NoInputs):
            feeds = candidate(facts, number, change)
            sizes = {dim: sizes_of(dim, [feeds])[0] for dim in dims}
            if all(facts.demands.holds(demand, sizes) for demand in facts.demands.all):
                yield feeds
