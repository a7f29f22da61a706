"""Inputs for a whole model that are able to refute a repair: hard sizes, and hard values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product

from onnxlint.facts import Facts
from onnxlint.facts.ranges import of_type
from onnxlint.model.dims import InputDim, input_dims
from onnxlint.runtime.inputs import NoInputs
from onnxlint.runtime.inputs.sizes import AxisSizes, Preference, by_axis, fitting_sizes
from onnxlint.runtime.inputs.values import feeds_at
from onnxlint.runtime.session import Feeds
from onnxlint.text import listing, quote
from onnxlint.verify import roles
from onnxlint.verify.claims import HardCase
from onnxlint.verify.compare import is_numeric
from onnxlint.verify.hard_values import Attempt, hard_values, with_numbers

_ODD = Preference(batch=3, side=33, length=5, past=3)
_ONES = Preference(batch=1, side=1, length=1, past=1)
_MOST_DIMS = 4
_MOST_AXES = 4
# An estimate and not the clock sets how many sets are tried, so that a verdict is the same everywhere.
_OPERATIONS = 4e10
_OPERATIONS_FOR_A_NODE = 5e5
_BYTES = 2**29  # of the inputs and outputs of all sets, which are held at once
_FEWEST_SETS = 3
_MOST_SETS = 64


def affordable_sets(facts: Facts) -> int:
    """How many sets of hard sizes to try, and as many of hard values."""
    one_run = sum(facts.cost.compute.values()) + _OPERATIONS_FOR_A_NODE * len(facts.nodes) + 1
    fed = [value for value in facts.graph.inputs if value.initializer is None]
    one_set = sum(map(facts.cost.bytes, (*fed, *facts.graph.outputs))) + 1
    affordable = min(int(_OPERATIONS / one_run), _BYTES // one_set)
    return min(max(affordable, _FEWEST_SETS), _MOST_SETS)


def with_hard_sizes(facts: Facts, fixed: Mapping[str, int], cases: Sequence[HardCase]) -> list[Attempt]:
    """The dims in `fixed` keep their sizes. The model may well refuse some of these."""
    named = [by_axis(fitting_sizes(facts, _ODD, {**case.sizes, **fixed})) for case in cases if case.sizes]
    chosen = [*named, *islice(_hard_sizes(facts, fixed), affordable_sets(facts))]
    distinct = {tuple(sorted(sizes.items())): sizes for sizes in chosen}
    attempts = []
    for seed, sizes in enumerate(distinct.values()):
        with suppress(NoInputs):
            feeds = feeds_at(facts, sizes, seed, signed=True)
            names = dict.fromkeys(name for name, _ in sizes)
            shapes = (f"{quote(name)} of shape {list(feeds[name].shape)}" for name in names)
            attempts.append(Attempt(listing(shapes, limit=3), feeds))
    return attempts


def _hard_sizes(facts: Facts, fixed: Mapping[str, int]) -> Iterator[AxisSizes]:
    dims = [dim for dim in input_dims(facts.model.proto.graph) if dim.name not in fixed]
    if not dims:
        return
    odd = fitting_sizes(facts, _ODD, fixed)
    yield by_axis(odd)
    yield by_axis(fitting_sizes(facts, _ONES, fixed))
    for size, dim in product((0, 1), dims[:_MOST_DIMS]):
        sizes = fitting_sizes(facts, _ODD, {**fixed, dim.name: size})
        # Kernels check little of an empty tensor, so the original may run where it should not.
        if all(facts.demands.holds(demand, sizes) for demand in facts.demands.all):
            yield by_axis(sizes)
    # ONNX Runtime lets axes that share a name differ, and exporters do give one name to such axes.
    for dim, axis in islice(_later_axes(dims[::-1]), _MOST_AXES):
        for size in (odd[dim] + 2, 1):
            yield {**by_axis(odd), axis: size}


def _later_axes(dims: Sequence[InputDim]) -> Iterator[tuple[InputDim, tuple[str, int]]]:
    for dim in dims:
        for axis in dim.axes[1:]:
            yield dim, axis


def with_hard_values(
    facts: Facts, feeds: Feeds, cases: Sequence[HardCase], count: int, *, is_moderate: bool
) -> list[Attempt]:
    """`feeds` are inputs that the model accepts. There are at most `count` sets besides the cases."""
    # Flags and masks first: few inputs get a turn of their own, and those pick the branches.
    names = sorted((name for name in feeds if is_numeric(feeds[name])), key=lambda name: feeds[name].size)
    ranges = {name: of_type(facts.types.dtype(facts.graph.values[name])) for name in names}
    varied = roles.freedoms(facts, ranges, is_moderate=is_moderate)
    named = [attempt for case in cases if (attempt := with_numbers(feeds, case.values))]
    return [*named, *islice(hard_values(feeds, varied), count)]
