"""Ops whose output is as long as the data decide: how much they can keep, and how much later nodes need."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from onnxlint.facts import Facts
from onnxlint.facts.arithmetic import Formula
from onnxlint.facts.demands import Demand, Symbols, symbols_in
from onnxlint.facts.formulas import COUNTING_OPS
from onnxlint.facts.limits import Limit, limit_of
from onnxlint.facts.shapes import NewSize
from onnxlint.model.graph import Node, Value

_ORDINARY_SIZE = 64
_MOST_STEPS = 8
_MOST_SOURCES = 100  # arithmetic on shapes is shorter
_PASSING_OPS = ("Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Expand")


@dataclass(frozen=True)
class Selection:
    node: Node
    symbol: str
    """Of its count, in formulas."""
    can_be_empty: bool
    most: int | None
    is_count: bool = True
    """Else it is a length that the data give in another way, such as a sum of durations."""

    def __str__(self) -> str:
        if self.node.is_op(*COUNTING_OPS):
            return f"{self.node} selects"
        return f"{self.node} {'counts' if self.is_count else 'gives'}"


@dataclass(frozen=True)
class CountLimit:
    selection: Selection
    limit: Limit


class Selections:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._of_symbol: dict[str, Selection | None] = {}
        self.limits = [found for demand in facts.demands.on_counts for found in self._limits(demand)]

    @cached_property
    def _ordinary(self) -> Symbols:
        demands, dims = self._facts.demands, self._facts.shapes.input_symbols.values()
        return demands.symbols(demands.fitting(dict.fromkeys(dims, _ORDINARY_SIZE)))

    def deciding(self, sizes: list[Formula | None]) -> Selection | None:
        """The one selection that these sizes depend on. Two may well complement each other."""
        counts = [symbol for symbol in symbols_in(sizes) if symbol not in self._facts.shapes.input_symbols]
        return self._selection(counts[0]) if len(counts) == 1 else None

    def at(self, selection: Selection, count: int) -> Symbols:
        """With ordinary sizes for the input dims."""
        return {**self._ordinary, selection.symbol: count}

    def _limits(self, whole: Demand) -> Iterator[CountLimit]:
        demand = self._facts.demands.cancelled(whole)
        selection = self.deciding([*demand.left, *demand.right])
        # A count that must match an input dim is the caller's business.
        if selection is None or (demand.dims and demand.relation != "at_least"):
            return
        if demand.dims and symbols_in(demand.right):
            return
        # Where a total says how to cut up an input, the two are meant to agree.
        if not selection.is_count and demand.node.is_op("Reshape", "Split") and symbols_in(demand.right):
            return
        limit = limit_of(demand, [selection.symbol], self._ordinary)
        if limit and limit.kind == "at_least" and not selection.is_count and demand.relation == "at_least":
            return  # nothing says that it can be small
        # Reshape has its own way with a size of 0, and Concat passes over an empty operand.
        judges_empty = selection.can_be_empty and not demand.node.is_op("Reshape", "Concat")
        if limit is None and judges_empty and not demand.holds_at(self.at(selection, 0)):
            limit = Limit(demand, "at_least", 1, 0)
        if limit and not (
            limit.kind == "at_most" and selection.most is not None and selection.most <= limit.size
        ):
            yield CountLimit(selection, replace(limit, demand=demand))

    def _selection(self, symbol: str) -> Selection | None:
        if symbol not in self._of_symbol:
            self._of_symbol[symbol] = None
            source = self._facts.shapes.symbols.get(symbol)
            if total := self._facts.demands.formulas.totals.get(symbol):
                self._of_symbol[symbol] = self._total(total, symbol)
            elif isinstance(source, NewSize) and source.node.is_op(*COUNTING_OPS):
                node = source.node
                # Old exporters write arange as NonZero of a tensor of ones.
                if self._is_data(node.input(1 if node.is_op("Compress") else 0)):
                    self._of_symbol[symbol] = Selection(
                        node, symbol, self._can_be_empty(node), self._most(node)
                    )
        return self._of_symbol[symbol]

    def _total(self, node: Node, symbol: str) -> Selection | None:
        if not self._is_data(node.input(0)):
            return None
        test, candidates = _maker(node.input(0)), self._facts.shapes.static(node.input(0))
        if (
            node.is_op("ReduceSum")
            and test
            and test.is_op("Greater", "Less", "GreaterOrEqual", "LessOrEqual")
        ):
            most = None if candidates is None else math.prod(candidates)
            return Selection(node, symbol, not _marks_extreme(node.input(0)), most)
        return Selection(node, symbol, can_be_empty=False, most=None, is_count=False)

    def _is_data(self, value: Value | None) -> bool:
        """Whether it follows from more than shapes and constants."""
        pending = [value]
        seen: set[Value] = set()
        while pending and len(seen) < _MOST_SOURCES:
            source = self._facts.flow.source(pending.pop())
            if source is None or source in seen or self._facts.constants.tensor(source) is not None:
                continue
            seen.add(source)
            if source.producer is None or source.producer.op_type.startswith("Random"):
                return True
            if not source.producer.is_op("Shape", "Size"):
                pending += source.producer.reads()
        return bool(pending)

    def _can_be_empty(self, node: Node) -> bool:
        if node.is_op("Unique") or (node.is_op("NonMaxSuppression") and node.input(4) is None):
            earlier = self.deciding(self._facts.demands.formulas.shape(node.input(0)) or [])
            return earlier is not None and earlier.can_be_empty
        return not _marks_extreme(node.input(1 if node.is_op("Compress") else 0))

    def _most(self, node: Node) -> int | None:
        shapes = self._facts.shapes
        if not node.is_op("NonMaxSuppression"):
            candidates = shapes.static(node.input(1 if node.is_op("Compress") else 0))
            return None if candidates is None else math.prod(candidates)
        scores, each = shapes.static(node.input(1)), shapes.array(node.input(2))
        if scores is None or len(scores) != 3 or each is None or each.size != 1:
            return None
        return scores[0] * scores[1] * min(scores[2], int(each.item()))


def _marks_extreme(mask: Value | None) -> bool:
    """As `x == x.max()` does, which is true somewhere."""
    node = _maker(mask)
    if node is None or not node.is_op("Equal", "GreaterOrEqual", "LessOrEqual"):
        return False
    makers = filter(None, map(_maker, node.inputs))
    return any(maker.is_op("ReduceMax", "ReduceMin") and maker.input(0) in node.inputs for maker in makers)


def _maker(value: Value | None) -> Node | None:
    node = value.producer if value else None
    for _ in range(_MOST_STEPS):
        if node is None or not node.is_op(*_PASSING_OPS):
            break
        value = node.input(0)
        node = value.producer if value else None
    return node
