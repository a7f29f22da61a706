"""Turn the sizes that the user gave into those of one model: expand patterns, and derive what follows."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxlint.config.patterns import matches
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.caches import may_have_cache
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import InputDim, Pins, fed_inputs, input_dims, pinned_dims, resolve
from onnxlint.model.fixed_inputs import fixed_inputs
from onnxlint.model.model import Model
from onnxlint.text import listing, quote

if TYPE_CHECKING:  # they import sympy
    from onnxlint.facts.demands import Sizes
    from onnxlint.facts.relations import Equation, Relations


def pinnable_names(model: Model) -> set[str]:
    dims = input_dims(model.proto.graph)
    names = {info.name for info in model.proto.graph.input}
    names.update(pinned_dims(model.proto.graph), fixed_inputs(model))
    for dim in dims:
        names.add(dim.name)
        names.update(f"{name}[{axis}]" for name, axis in dim.axes)
    return names


def found_in(model: Model, names: Collection[str]) -> set[str]:
    """Those of the names and patterns that the model has."""
    real = pinnable_names(model)
    return {name for name in names if name in real or _inputs_like(model, name)}


def _inputs_like(model: Model, pattern: str) -> list[str]:
    return [info.name for info in fed_inputs(model.proto.graph) if matches(info.name, pattern)]


def pins_of(model: Model, given: Pins, notify: Callable[[str], None]) -> Pins:
    """Sizes that contradict each other are refused."""
    pins = _expanded(model, given)
    dims = input_dims(model.proto.graph)
    if not (pins.dims or pins.shapes) or len(dims) < 2:
        return pins
    sizes = resolve(model.proto.graph, pins)
    facts = Facts(pin_dims.with_branches_taken(model, pins))
    if len(sizes) == len(dims) and not may_have_cache(facts):
        return pins
    relations = facts.relations
    by_name = {dim.name: size for dim, size in sizes.items()}
    sizes = {dim: by_name[dim.name] for dim in facts.shapes.input_symbols.values() if dim.name in by_name}
    derived = relations.derived(sizes)
    for dim, (size, equation) in derived.items():
        if size < 0:
            raise UsageError(
                f"{quote(dim.name)} would be {size}, since {_reason(relations, equation, sizes)}"
            )
        sizes[dim] = size
    if facts.caches:
        _require_consistent(relations, sizes, notify)
    if derived:
        notify(_describe(relations, derived))
    return replace(pins, dims={**pins.dims, **{dim.name: size for dim, (size, _) in derived.items()}})


def _expanded(model: Model, pins: Pins) -> Pins:
    """An input's own name wins over a pattern, and a later pattern over an earlier one."""
    real = pinnable_names(model)
    matched, named = {}, {}
    for name, shape in pins.shapes.items():
        if name not in real and (inputs := _inputs_like(model, name)):
            matched.update(dict.fromkeys(inputs, shape))
        elif name not in fixed_inputs(model):
            named[name] = shape
    values = {name: text for name, text in pins.values.items() if name in real or name not in pins.optional}
    return replace(pins, shapes=matched | named, values=values)


def _require_consistent(relations: Relations, sizes: Sizes, notify: Callable[[str], None]) -> None:
    """In a decoder. In other models, the finding or the error names the node that fails."""
    for equation in relations.broken(sizes):
        left, right = relations.sides(equation, sizes)
        if equation.node is None and (left or 0) > (right or 0):
            # The graph may ignore the rest of a mask.
            notify(f"usually {_reason(relations, equation, sizes)}")
        elif equation.node or not equation.allows_shorter:
            raise UsageError(f"the sizes contradict each other: {_reason(relations, equation, sizes)}")


def _reason(relations: Relations, equation: Equation, sizes: Sizes) -> str:
    given = listing(f"{quote(dim.name)} is {sizes[dim]}" for dim in equation.dims if dim in sizes)
    needs = f"{equation.node} needs " if equation.node else ""
    return f"{needs}{relations.describe(equation)}, and here {given}"


def _describe(relations: Relations, derived: dict[InputDim, tuple[int, Equation]]) -> str:
    clauses = []
    for dim, (size, equation) in derived.items():
        is_named_after_formula = not dim.name.isidentifier() and equation.node is None
        reason = "" if is_named_after_formula else f" ({relations.describe(equation)})"
        clauses.append(f"{quote(dim.name)} is {size}{reason}")
    return f"it follows that {listing(clauses, limit=3)}"
