"""How the sizes of input dims follow from each other, as a mask's does from the cache and the new tokens."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.facts.arithmetic import Formula
from onnxlint.facts.demands import Sizes, symbols_in
from onnxlint.facts.known import SYMBOL
from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node
from onnxlint.text import quote

_SUM_OF_NAMES = re.compile(r"\w+(\s*[-+*]\s*\w+)+")


@dataclass(frozen=True)
class Equation:
    """The products of two lists of sizes are equal. It is between two dims or more."""

    left: tuple[Formula, ...]
    right: tuple[Formula, ...]
    dims: tuple[InputDim, ...]
    node: Node | None
    """The one that needs it; None where it is only what the dims mean."""
    allows_one: bool = False
    """Whether the node also runs where one side is 1."""
    allows_shorter: bool = False
    """Whether the left side may be less, where nothing but the meaning of the dims speaks against it."""


class Relations:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._symbols = {dim: symbol for symbol, dim in facts.shapes.input_symbols.items()}
        self._equations = list(self._demanded())
        for dim in self._symbols:
            with_dim = [equation for equation in self._equations if dim in equation.dims]
            if not all(self._allows_any_longer(equation, dim) for equation in with_dim):
                continue
            if formula := self._covered_cache(dim):
                # GroupQueryAttention may be given a buffer of which the mask spans only the part in use.
                is_buffer = facts.caches[0].node.op_type == "GroupQueryAttention"
                self._equations.append(self._definition(dim, formula, allows_shorter=is_buffer))
            elif formula := self._named_sum(dim):
                self._equations.append(self._definition(dim, formula, allows_shorter=True))

    def _demanded(self) -> Iterator[Equation]:
        for demand in self._facts.demands.all:
            # Elsewhere a 1 may well be meant to broadcast. A decoder's inputs are for the same tokens.
            is_equal = demand.relation == "equal" or (demand.relation == "broadcast" and self._facts.caches)
            cancelled = self._facts.demands.cancelled(demand)
            if is_equal and len(cancelled.dims) > 1:
                allows_one = demand.relation == "broadcast"
                yield Equation(cancelled.left, cancelled.right, cancelled.dims, demand.node, allows_one)

    def _allows_any_longer(self, equation: Equation, dim: InputDim) -> bool:
        """As where the graph slices a mask to the length that it needs."""
        others = dict.fromkeys(equation.dims, 2)
        pairs = [self.sides(equation, {**others, dim: size}) for size in (1000, 1001)]
        return all(left is not None and left == right for left, right in pairs)

    def _covered_cache(self, dim: InputDim) -> str | None:
        """Most graphs show only in the values of indices that a mask spans the cache and the new tokens."""
        is_mask = all("mask" in name.lower() and "encoder" not in name.lower() for name, _ in dim.axes)
        name, axis = dim.axes[0]
        is_last_axis = axis > 0 and axis + 1 == len(
            self._facts.shapes.of(self._facts.graph.values[name]) or ()
        )
        if not is_mask or not is_last_axis or not self._facts.caches:
            return None
        cache = self._facts.caches[0]
        if cache.dim is None or cache.new is None:
            return None
        past, new = (self._facts.demands.formulas.of_dim(size) for size in (cache.past, cache.new))
        return None if past is None or new is None else f"{past} + {new}"

    def _named_sum(self, dim: InputDim) -> str | None:
        """Exporters name a dim after its formula."""
        by_name = {other.name: symbol for other, symbol in self._symbols.items()}
        names = [word for word in re.findall(r"\w+", dim.name) if not word.isdigit()]
        if not _SUM_OF_NAMES.fullmatch(dim.name) or not names or set(names) - by_name.keys():
            return None
        return re.sub(r"\w+", lambda word: by_name.get(word[0], word[0]), dim.name)

    def _definition(self, dim: InputDim, formula: str, *, allows_shorter: bool) -> Equation:
        used = map(self._facts.shapes.input_symbols.get, symbols_in([formula]))
        dims = (dim, *filter(None, used))
        return Equation((self._symbols[dim],), (formula,), dims, None, allows_shorter=allows_shorter)

    def derived(self, given: Sizes) -> dict[InputDim, tuple[int, Equation]]:
        """The sizes that follow from the given ones, each with its reason."""
        sizes = dict(given)
        found: dict[InputDim, tuple[int, Equation]] = {}
        count = None
        while count != len(found):
            count = len(found)
            for equation in self._equations:
                unknown = [dim for dim in equation.dims if dim not in sizes]
                if len(unknown) == 1 and (size := self._solve(equation, unknown[0], sizes)) is not None:
                    sizes[unknown[0]] = size
                    found[unknown[0]] = size, equation
        return found

    def _solve(self, equation: Equation, dim: InputDim, sizes: Sizes) -> int | None:
        """Where the equation is linear in the dim, and so leaves it one size. That may be negative."""

        def gap(size: int) -> int | None:
            left, right = self.sides(equation, {**sizes, dim: size})
            return None if left is None or right is None else left - right

        first, second = gap(1000), gap(1001)
        if first is None or second is None or first == second or first % (first - second):
            return None
        size = 1000 + first // (first - second)
        return size if gap(size) == 0 and gap(size + 1) != 0 and gap(size - 1) != 0 else None

    def sides(self, equation: Equation, sizes: Sizes) -> tuple[int | None, int | None]:
        demands = self._facts.demands
        return demands.size(equation.left, sizes), demands.size(equation.right, sizes)

    def broken(self, sizes: Sizes) -> Iterator[Equation]:
        for equation in self._equations:
            left, right = self.sides(equation, sizes)
            if (
                None not in (left, right)
                and left != right
                and not (equation.allows_one and 1 in (left, right))
            ):
                yield equation

    def fewest(self, dims: Sequence[InputDim], sizes: Sizes) -> list[InputDim]:
        """Those of `dims` from which the others follow. `sizes` is an example that fits."""
        chosen: list[InputDim] = []
        follows: Iterable[InputDim] = ()
        sums = {equation.dims[0] for equation in self._equations if equation.node is None}
        for dim in sorted(dims, key=lambda dim: dim in sums or "mask" in dim.axes[0][0]):
            if dim not in follows:
                chosen.append(dim)
                follows = self.derived({each: sizes[each] for each in chosen})
        return chosen

    def describe(self, equation: Equation) -> str:
        """In the user's names, with a single dim on the left."""
        texts = []
        for side in sorted((equation.left, equation.right), key=lambda side: len(symbols_in(side))):
            texts.append(" * ".join(self._in_names(factor, len(side)) for factor in side) or "1")
        return " = ".join(texts)

    def _in_names(self, factor: Formula, among: int) -> str:
        dims = self._facts.shapes.input_symbols
        text = SYMBOL.sub(lambda match: quote(dims[match[0]].name), str(factor))
        return f"({text})" if among > 1 and " " in str(factor) else text
