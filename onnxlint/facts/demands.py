"""What nodes require of the dynamic input dims, and of how much a selection keeps."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from onnxlint.facts.arithmetic import Formula
from onnxlint.facts.expressions import factors_of, size_at
from onnxlint.facts.formulas import SizeFormulas
from onnxlint.facts.known import SYMBOL
from onnxlint.facts.needs import Need, Relation, needs
from onnxlint.facts.shapes import BROADCASTING_OPS, Dim, Shapes
from onnxlint.facts.types import Types
from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node

Sizes = Mapping[InputDim, int]
Symbols = Mapping[str, int]
"""Sizes by the symbols that formulas have for them."""

_LARGEST_TRIED = 4096
_ORDINARY_SIZES = (7, 64, 256)


@dataclass(frozen=True)
class Demand:
    """The product of `left` must stand in this relation to the product of `right`."""

    node: Node
    relation: Relation
    left: tuple[Formula, ...]
    right: tuple[Formula, ...]
    dims: tuple[InputDim, ...]
    axis: int | None = None
    is_of_features: bool = False
    others: list[tuple[Node, int | None]] = field(default_factory=list, compare=False)
    """Later nodes that make the same demand, each with its axis."""

    def sides_at(self, symbols: Symbols) -> tuple[int | None, int | None]:
        return product_at(self.left, symbols), product_at(self.right, symbols)

    def holds_at(self, symbols: Symbols) -> bool:
        """Also where it cannot be worked out."""
        left, right = self.sides_at(symbols)
        if left is None or right is None:
            return True
        if self.relation == "multiple":
            return right <= 0 or left % right == 0
        if self.relation == "at_least":
            return left >= right
        if self.relation == "at_most":
            return left <= right
        return left == right or (self.relation == "broadcast" and 1 in (left, right))

    def at_each_node(self) -> list["Demand"]:
        later = dict(self.others)
        later.pop(self.node, None)
        return [self, *(replace(self, node=node, axis=axis, others=[]) for node, axis in later.items())]


def product_at(factors: Sequence[Dim | str], symbols: Symbols) -> int | None:
    found = [size_at(factor, symbols) for factor in factors]
    return None if None in found else math.prod(size or 0 for size in found)


def symbols_in(factors: Iterable[Formula | None]) -> list[str]:
    texts = " ".join(factor for factor in factors if isinstance(factor, str))
    return list(dict.fromkeys(SYMBOL.findall(texts)))


def is_conditional(node: Node) -> bool:
    """A branch may guard against the sizes that it cannot take."""
    return any(owner.subgraphs for owner in node.scope.owners)


class Demands:
    """Each distinct demand once, at the first node that makes it."""

    def __init__(self, nodes: Iterable[Node], shapes: Shapes, types: Types) -> None:
        self._shapes = shapes
        self.formulas = SizeFormulas(shapes, types)
        self.all: list[Demand] = []
        """Those on input dims alone."""
        self.on_counts: list[Demand] = []
        """Those that also depend on how much is selected."""
        self.unmet: list[Demand] = []
        """Those between fixed sizes that do not hold."""
        self._seen: dict[object, Demand] = {}
        for node in nodes:
            if not is_conditional(node):
                for need in needs(node, shapes, self.formulas):
                    self._add(node, need)
                if node.is_op(*BROADCASTING_OPS, "Expand", "MatMul", "Einsum"):
                    self._distrust_stretched(node)

    def _add(self, node: Node, need: Need) -> None:
        left = tuple(size for size in need.left if size is not None)
        right = tuple(size for size in need.right if size is not None)
        if left == right or len(left + right) < len(need.left) + len(need.right):
            return
        key = (need.relation, left, right, node.op_type if need.relation == "at_least" else "")
        if key in self._seen:
            self._seen[key].others.append((node, need.axis))
            return
        symbols = symbols_in(left + right)
        dims = tuple(
            self._shapes.input_symbols[name] for name in symbols if name in self._shapes.input_symbols
        )
        demand = self._seen[key] = Demand(
            node, need.relation, left, right, dims, need.axis, need.is_of_features
        )
        if len(dims) < len(symbols):
            self.on_counts.append(demand)
        elif dims:
            self.all.append(demand)
        elif not demand.holds_at({}):
            self.unmet.append(demand)

    def _distrust_stretched(self, node: Node) -> None:
        """Of two open sizes, inference passes on the first, even if that is 1 and the other is not."""
        operands = [self._shapes.of(value) or () for value in node.inputs]
        if node.is_op("Expand"):
            operands[1:] = [tuple(self._shapes.elements(node.input(1)) or ())]
        for axis, dim in enumerate(reversed(self._shapes.of(node.output()) or ()), 1):
            if isinstance(dim, int) or "_d" not in str(dim):
                continue
            given = {str(shape[-axis]) for shape in operands if len(shape) >= axis} - {"1"}
            if len(given) > 1 or node.is_op("Einsum"):
                formula = self.formulas.of_dim(dim)
                symbols = symbols_in([formula])
                if any(size_at(formula, dict.fromkeys(symbols, size)) == 1 for size in _ORDINARY_SIZES):
                    self.formulas.forget(dim)

    def symbols(self, sizes: Sizes) -> Symbols:
        return {symbol: sizes[dim] for symbol, dim in self._shapes.input_symbols.items() if dim in sizes}

    def size(self, factors: Sequence[Dim | str], sizes: Sizes) -> int | None:
        """The product at these input sizes; None where it cannot be worked out."""
        return product_at(factors, self.symbols(sizes))

    def holds(self, demand: Demand, sizes: Sizes) -> bool:
        return demand.holds_at(self.symbols(sizes))

    def cancelled(self, demand: Demand) -> Demand:
        """Without the dynamic factors that both sides have, which is the same while none of them is 0."""
        if demand.relation == "broadcast":
            return demand
        left, right = (Counter(_factors(side)) for side in (demand.left, demand.right))
        shared = Counter[Formula](
            {factor: n for factor, n in (left & right).items() if isinstance(factor, str)}
        )
        if not shared:
            return demand
        own, other = (tuple((side - shared).elements()) for side in (left, right))
        used = map(self._shapes.input_symbols.get, symbols_in(own + other))
        return replace(demand, left=own, right=other, dims=tuple(filter(None, used)))

    def fitting(self, preferred: Sizes, given: Sizes | None = None) -> dict[InputDim, int]:
        """For each dim in turn, the preferred size if it meets every demand, or else a near one that does.

        The `given` sizes stay as they are.
        """
        sizes = dict(given or {})
        for dim, start in preferred.items():
            if dim in sizes:
                continue
            known = {*sizes, dim}
            demands = [d for d in self.all if dim in d.dims and known.issuperset(d.dims)]
            round_sizes = range(start + -start % 32, start + 65, 32)
            tried = (start, *round_sizes, *range(start + 1, _LARGEST_TRIED + 1), *range(start - 1, 0, -1))
            sizes[dim] = next((n for n in tried if self._all_hold(demands, {**sizes, dim: n})), start)
        return sizes

    def _all_hold(self, demands: Sequence[Demand], sizes: Sizes) -> bool:
        symbols = self.symbols(sizes)
        return all(demand.holds_at(symbols) for demand in demands)


def _factors(side: Iterable[Formula]) -> list[Formula]:
    return [factor for size in side for factor in ((size,) if isinstance(size, int) else factors_of(size))]
