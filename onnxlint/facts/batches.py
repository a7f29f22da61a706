"""Where an input's batch dim is an axis, and whether it becomes one again after a node merges it away."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node, Value

if TYPE_CHECKING:
    from onnxlint.facts import Facts


class Batches:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._values = [value for scope in facts.graph.scopes() for value in scope.values.values()]
        dims = facts.shapes.input_symbols
        self._dims = {symbol: dim for symbol, dim in dims.items() if _leads_its_inputs(facts, dim)}
        self._leading_to_axis: dict[str, set[Value]] = {}
        self._leading_to_output: dict[bool, set[Value]] = {}

    def dim(self, size: object) -> InputDim | None:
        """The input dim that a size is, if that comes first in each input that has it."""
        return self._dims.get(str(size))

    def is_restored(self, node: Node, batch: object) -> bool:
        """Whether the batch is an axis again further on, or the outputs are meant to have none."""
        symbol, name = str(batch), self._dims[str(batch)].name
        if symbol not in self._leading_to_axis:
            self._leading_to_axis[symbol] = set()
            self._mark_axes(symbol, self._values)
        is_named = "batch" in name.lower() or name in ("N", "B")
        if is_named not in self._leading_to_output:
            outputs = {value for value in self._values if _is_batched_output(value, is_named)}
            _add_sources(self._leading_to_output.setdefault(is_named, set()), outputs)
            self._leading_to_output[is_named] |= outputs
        return (
            node.output() in self._leading_to_axis[symbol]
            or node.output() not in self._leading_to_output[is_named]
        )

    def update(self, values: list[Value]) -> None:
        """Take note that these values have become more dynamic."""
        for symbol in self._leading_to_axis:
            self._mark_axes(symbol, values)

    def _mark_axes(self, symbol: str, values: Iterable[Value]) -> None:
        batched = (value for value in values if symbol in map(str, self._facts.shapes.of(value) or ()))
        _add_sources(self._leading_to_axis[symbol], batched)


def _is_batched_output(value: Value, is_named: bool) -> bool:
    """Under a name that says batch, even a fixed first axis counts."""
    dims = value.declared.tensor_type.shape.dim if value.is_output and value.declared else []
    return len(dims) > 1 and (is_named or not dims[0].dim_value)


def _add_sources(found: set[Value], values: Iterable[Value]) -> None:
    """Add what flows into `values`, within their scope."""
    pending = list(values)
    while pending:
        node = pending.pop().producer
        if node and not node.is_op("Shape"):
            new = {value for value in node.reads() if value.scope is node.scope} - found
            found |= new
            pending += new


def _leads_its_inputs(facts: Facts, dim: InputDim) -> bool:
    """Whether it is the first of several axes wherever it occurs."""
    for name, axis in dim.axes:
        shape = facts.types.shape(facts.graph.values[name]) or ()
        if axis != 0 or len(shape) < 2:
            return False
    return True
