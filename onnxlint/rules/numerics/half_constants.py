"""Find the float16 values that come from constants, with the numbers that they were meant to hold."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.model.graph import Use, Value
from onnxlint.model.tensors import Array


class HalfConstant(NamedTuple):
    value: Value
    stored: Value
    """The constant itself: `value`, or what a Cast makes it from."""
    numbers: Array


def half_constants(facts: Facts) -> Iterator[HalfConstant]:
    for scope in facts.graph.scopes():
        for value in scope.values.values():
            if facts.types.dtype(value) != "float16" or value.argument:
                continue
            stored, numbers = _stored(facts, value)
            if stored and numbers is not None and numbers.size and numbers.dtype.kind in "fiu":
                yield HalfConstant(value, stored, numbers.astype(float))


def _stored(facts: Facts, value: Value) -> tuple[Value | None, Array | None]:
    cast = value.producer
    if cast is None or not cast.is_op("Cast", "CastLike"):
        return value, facts.constants.array(value)
    source = facts.flow.source(cast.input(0))
    if facts.types.dtype(source) == "float16":
        return None, None  # it is found by itself
    return source, facts.flow.constant(source)


def final_uses(facts: Facts, value: Value | None, *past: str) -> Iterator[Use]:
    """The readers of a value, past nodes that only move it and past these ops."""
    pending, seen = [value], {value}
    while pending:
        for use in facts.flow.uses(pending.pop()):
            if not (use.node.is_op(*MOVING_OPS, *past) and use.position == 0):
                yield use
            elif use.node.output() not in seen:
                seen.add(use.node.output())
                pending.append(use.node.output())
