"""What nodes require of the dynamic input dims: sizes that must agree, at the sizes that a caller picks."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

from onnxlint.facts.expressions import size_at
from onnxlint.facts.shapes import BROADCASTING_OPS, Dim, Shapes
from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node, Value

Sizes = Mapping[InputDim, int]
Relation = Literal["equal", "broadcast", "multiple", "at_least", "at_most"]

_LARGEST_TRIED = 4096
_MOST_VIEWS = 8


@dataclass(frozen=True)
class Demand:
    """The product of `left` must stand in this relation to the product of `right`."""

    node: Node
    relation: Relation
    left: tuple[Dim, ...]
    right: tuple[Dim, ...]
    dims: tuple[InputDim, ...]
    axis: int | None = None
    others: list[Node] = field(default_factory=list, compare=False)
    """Later nodes that make the same demand."""


class Demands:
    def __init__(self, nodes: Iterable[Node], shapes: Shapes) -> None:
        self._shapes = shapes
        self.all: list[Demand] = []
        """Each distinct demand once, at the first node that makes it."""
        seen: dict[object, Demand] = {}
        for node in nodes:
            if any(owner.subgraphs for owner in node.scope.owners):
                continue  # a branch may guard against the sizes that it cannot take
            for relation, left, right, axis in self._of(node):
                key = (relation, str(left), str(right))
                if key in seen:
                    seen[key].others.append(node)
                    continue
                sources = list(dict.fromkeys(s for dim in (*left, *right) for s in shapes.sources(dim)))
                dims = tuple(source for source in sources if isinstance(source, InputDim))
                if dims and len(dims) == len(sources) and key[1] != key[2]:
                    seen[key] = Demand(node, relation, left, right, dims, axis)
                    self.all.append(seen[key])

    def size(self, factors: Sequence[Dim], sizes: Sizes) -> int | None:
        """The product at these input sizes; None where it cannot be worked out."""
        values = {symbol: sizes[dim] for symbol, dim in self._shapes.input_symbols.items() if dim in sizes}
        found = [size_at(factor, values) for factor in factors]
        return None if None in found else math.prod(size or 0 for size in found)

    def holds(self, demand: Demand, sizes: Sizes) -> bool:
        left, right = self.size(demand.left, sizes), self.size(demand.right, sizes)
        if left is None or right is None:
            return True
        if demand.relation == "multiple":
            return right <= 0 or left % right == 0
        if demand.relation == "at_least":
            return left >= right
        if demand.relation == "at_most":
            return left <= right
        return left == right or (demand.relation == "broadcast" and 1 in (left, right))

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
            fits = (n for n in tried if all(self.holds(demand, {**sizes, dim: n}) for demand in demands))
            sizes[dim] = next(fits, start)
        return sizes

    def _of(self, node: Node) -> Iterator[tuple[Relation, tuple[Dim, ...], tuple[Dim, ...], int | None]]:
        shapes = [self._shapes.of(value) for value in node.inputs]
        known = [shape for shape in shapes if shape is not None]
        first, second = [*shapes, None, None][:2]
        if node.is_op(*BROADCASTING_OPS):
            for one, other in combinations(known[:8], 2):
                for axis in range(-min(len(one), len(other)), 0):
                    if 1 not in (one[axis], other[axis]):
                        yield "broadcast", (one[axis],), (other[axis],), axis
        elif node.is_op("Concat") and known and known[0]:
            joined = node.attribute("axis", 0) % len(known[0])
            for other in known[1:]:
                for axis, (size, other_size) in enumerate(zip(known[0], other, strict=False)):
                    if axis != joined:
                        yield "equal", (size,), (other_size,), axis
        elif node.is_op("MatMul") and first and second:
            yield "equal", (first[-1],), (second[-min(len(second), 2)],), None
        elif node.is_op("Gemm") and first and second and len(first) == len(second) == 2:
            inner = (
                first[0 if node.attribute("transA", 0) else 1],
                second[1 if node.attribute("transB", 0) else 0],
            )
            yield "equal", inner[:1], inner[1:], None
        elif node.is_op("Conv") and first and second and len(first) == len(second) > 2:
            yield "equal", (first[1],), (second[1], node.attribute("group", 1)), 1
            for size in (self._shapes.of(node.output()) or ())[2:]:
                yield "at_least", (size,), (1,), None
        elif (
            node.is_op("Reshape") and first is not None and (target := self._target(node, first)) is not None
        ):
            rest = tuple(size for size in target if size != -1)
            yield "equal" if len(rest) == len(target) else "multiple", first, rest, None
        elif node.is_op("Gather") and first and (counted := self._counted(node.input(1))):
            rows, (start, length) = first[node.attribute("axis", 0) % len(first)], counted
            if isinstance(rows, int) and len(self._shapes.sources(length)) == 1:
                yield "at_most", (length,), (rows - start,), None

    def _counted(self, indices: Value | None) -> tuple[int, Dim] | None:
        """The first and the number of indices that count up by one, as positions do."""
        for _ in range(_MOST_VIEWS):
            if indices is None or (node := indices.producer) is None:
                return None
            if node.is_op("Range"):
                start, step = (self._shapes.array(node.input(at)) for at in (0, 2))
                shape = self._shapes.of(indices)
                if start is None or step is None or not shape or step.tolist() != 1 or start.size != 1:
                    return None
                return int(start.item()), shape[0]
            indices = node.input(0) if node.is_op("Unsqueeze", "Reshape", "Expand", "Identity") else None
        return None

    def _target(self, node: Node, source: Sequence[Dim]) -> list[Dim] | None:
        """The sizes that a Reshape asks for, with each 0 replaced by the size that it copies."""
        array = self._shapes.array(node.input(1))
        target = self._shapes.elements(node.input(1)) if array is None else array.ravel().tolist()
        if target is None or node.attribute("allowzero", 0):
            return target
        return [source[at] if size == 0 and at < len(source) else size for at, size in enumerate(target)]
