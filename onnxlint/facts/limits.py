"""Which sizes of its dynamic input dims a model really runs with."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from onnxlint.facts import Facts
from onnxlint.facts.demands import Demand, Symbols, symbols_in
from onnxlint.model.dims import InputDim

_HUGE = 2**20 + 1
_SAMPLES = (*range(1, 70), 96, 127, 128, 129, 224, 255, 256, 257, 300, 511, 512, 513, 1023, 1024, 1025, 4099)
_LARGEST_SOUGHT = 4096
_LONGEST_PERIOD = 128
_LARGE = 64 * 3 * 5 * 7  # above most least sizes, and a multiple of the usual strides


@dataclass(frozen=True)
class Limit:
    """What one demand leaves of some dims, when they all have the same size."""

    demand: Demand
    kind: Literal["fixed", "at_least", "at_most", "multiple"]
    size: int
    """The only, least or largest size that works, or a number whose multiples do. 0 if none was found."""
    failing: int
    """A size that does not."""
    least: int | None = None
    """Where a strided graph works for a run of sizes up to `size`, the first of them."""

    @property
    def dims(self) -> tuple[InputDim, ...]:
        return self.demand.dims

    def at_each_node(self) -> list["Limit"]:
        return [replace(self, demand=demand) for demand in self.demand.at_each_node()]


def limits(facts: Facts) -> Iterator[Limit]:
    for whole in facts.demands.all:
        demand = facts.demands.cancelled(whole)
        left, right = set(symbols_in(demand.left)), set(symbols_in(demand.right))
        # Sides with different dims relate the inputs to each other, which is the caller's business.
        if demand.dims and (not left or not right or left == right):
            key = (demand.relation, str(demand.left), str(demand.right))
            if key not in facts.known_limits:
                facts.known_limits[key] = limit_of(demand, [*left, *right], {})
            if limit := facts.known_limits[key]:
                yield replace(limit, demand=demand)


def limit_of(demand: Demand, varied: list[str], others: Symbols) -> Limit | None:
    """For the sizes from 1 of the `varied` symbols, while the `others` stay as they are."""

    def at(size: int) -> Symbols:
        return {**others, **dict.fromkeys(varied, size)}

    def holds(size: int) -> bool:
        return demand.holds_at(at(size))

    is_left_fixed, is_right_fixed = (
        set(varied).isdisjoint(symbols_in(s)) for s in (demand.left, demand.right)
    )
    if demand.relation == "at_least" and is_right_fixed and holds(_HUGE):
        return None if holds(1) else _at_least(demand, _first(holds, 1))
    failing = [size for size in (*_SAMPLES, _HUGE) if not holds(size)]
    if not failing:
        return None
    beyond = [size for size in range(_LARGE, _LARGE + _LONGEST_PERIOD) if not holds(size)]
    if not beyond and failing[-1] == _HUGE:
        return _at_most(demand, holds, _LARGE)
    if not beyond:
        return _at_least(demand, _first(holds, failing[-1]))
    is_constant = is_left_fixed or is_right_fixed
    if len(beyond) < _LONGEST_PERIOD or (demand.relation == "multiple" and is_right_fixed):
        step = _step(holds)
        return Limit(demand, "multiple", step, next((n for n in failing if n > step), failing[-1]))
    if is_constant and demand.relation in ("equal", "broadcast"):
        return _meeting(demand, lambda size: demand.sides_at(at(size))[:: -1 if is_left_fixed else 1])
    if holds(2) and holds(3) and all(size > 3 for size in failing):
        limit = _at_most(demand, holds, failing[0] - 1 if holds(failing[0] - 1) else 3)
        return limit if limit.failing <= failing[0] else None
    return None


def _first(is_so: Callable[[int], bool], start: int) -> int:
    """The first size from `start` at which something is so, as it is at all larger ones."""
    return bisect_left(range(_HUGE + 1), True, start, key=is_so)


def _at_least(demand: Demand, least: int) -> Limit:
    return Limit(demand, "at_least", least, least - 1)


def _at_most(demand: Demand, holds: Callable[[int], bool], working: int) -> Limit:
    failing = _first(lambda size: not holds(size), working)
    return Limit(demand, "at_most", failing - 1, failing)


def _step(holds: Callable[[int], bool]) -> int:
    for step in range(2, _LARGEST_SOUGHT + 1):
        if all(holds(step * k) for k in range(8, 8 + _LONGEST_PERIOD)):
            return step
    return 0


def _meeting(demand: Demand, sides: Callable[[int], tuple[int | None, ...]]) -> Limit:
    """Where a side that grows with the size is as large as the other, which is fixed."""
    wanted = sides(1)[1] or 0
    first = _first(lambda size: (sides(size)[0] or 0) >= wanted, 1)
    beyond = _first(lambda size: (sides(size)[0] or 0) > wanted, 1)
    if first >= beyond:
        return Limit(demand, "fixed", 0, first)
    if beyond > _HUGE:
        return _at_least(demand, first)
    if first == 1 and beyond > 3:
        return Limit(demand, "at_most", beyond - 1, beyond)
    return Limit(demand, "fixed", beyond - 1, beyond, first if first < beyond - 1 else None)
