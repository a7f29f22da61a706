"""Which sizes of its dynamic input dims a model really runs with."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from onnxlint.facts import Facts
from onnxlint.facts.demands import Demand
from onnxlint.facts.shapes import Dim
from onnxlint.model.dims import InputDim

_SAMPLES = (
    *range(1, 70),
    96,
    127,
    128,
    129,
    224,
    255,
    256,
    257,
    300,
    511,
    512,
    513,
    1023,
    1024,
    1025,
    4099,
    2**20 + 1,
)
_LARGEST_SOUGHT = 4096
_LONGEST_PERIOD = 128
_LARGE = 64 * 3 * 5 * 7  # far above any least size, and a multiple of the usual strides


@dataclass(frozen=True)
class Limit:
    """What one demand leaves of some dims, when they all have the same size."""

    demand: Demand
    kind: Literal["fixed", "at_most", "multiple"]
    size: int
    """The one size that works, the largest, or a number whose multiples work. 0 where none was found."""
    failing: int
    """A size that does not."""
    least: int | None = None
    """Where a strided graph works for a run of sizes up to `size`, the first of them."""

    @property
    def dims(self) -> tuple[InputDim, ...]:
        return self.demand.dims


def limits(facts: Facts) -> Iterator[Limit]:
    for whole in facts.demands.all:
        demand = _cancelled(facts, whole)
        sides = [_dims_in(facts, side) for side in (demand.left, demand.right)]
        # Sides with different dims relate the inputs to each other, which is the caller's business.
        if demand.dims and demand.relation != "at_least" and (not all(sides) or sides[0] == sides[1]):
            key = (demand.relation, str(demand.left), str(demand.right))
            if key not in facts.known_limits:
                facts.known_limits[key] = _limit(facts, demand, is_constant=not all(sides))
            if limit := facts.known_limits[key]:
                yield replace(limit, demand=demand)


def _dims_in(facts: Facts, factors: tuple[Dim, ...]) -> set[object]:
    return {source for factor in factors for source in facts.shapes.sources(factor)}


def _cancelled(facts: Facts, demand: Demand) -> Demand:
    """Without the dynamic factors that both sides have."""
    if demand.relation == "broadcast":
        return demand
    dynamic: list[Dim] = [factor for factor in demand.left if not isinstance(factor, int)]
    shared = Counter(dynamic) & Counter(demand.right)
    left, right = (tuple((Counter(side) - shared).elements()) for side in (demand.left, demand.right))
    used = _dims_in(facts, left + right)
    return replace(demand, left=left, right=right, dims=tuple(dim for dim in demand.dims if dim in used))


def _limit(facts: Facts, demand: Demand, *, is_constant: bool) -> Limit | None:
    def holds(size: int) -> bool:
        return facts.demands.holds(demand, dict.fromkeys(demand.dims, size))

    failing = [size for size in _SAMPLES if not holds(size)]
    if not failing:
        return None
    beyond = [size for size in range(_LARGE, _LARGE + _LONGEST_PERIOD) if not holds(size)]
    if not beyond:
        return (
            Limit(demand, "at_most", _largest(facts, demand, _LARGE), failing[-1])
            if failing[-1] > _LARGE
            else None
        )
    if len(beyond) < _LONGEST_PERIOD or (demand.relation == "multiple" and is_constant):
        step = next(
            (
                n
                for n in range(2, _LARGEST_SOUGHT + 1)
                if all(holds(n * k) for k in range(8, 8 + _LONGEST_PERIOD))
            ),
            0,
        )
        return Limit(demand, "multiple", step, next((n for n in failing if n > step), failing[-1]))
    working = [size for size in range(1, _LARGEST_SOUGHT + 1) if holds(size)]
    is_run = len(working) > 1 and working == list(range(working[0], working[-1] + 1))
    if is_run and working[0] == 1 and len(working) > 2:
        return Limit(demand, "at_most", _largest(facts, demand, working[-1]), working[-1] + 1)
    size = working[-1] if working else 0
    return (
        Limit(demand, "fixed", size, size + 1, working[0] if is_run and working[0] > 1 else None)
        if is_constant
        else None
    )


def _largest(facts: Facts, demand: Demand, working: int) -> int:
    low, high = working, _SAMPLES[-1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high)
            if facts.demands.holds(demand, dict.fromkeys(demand.dims, middle))
            else (low, middle)
        )
    return low
