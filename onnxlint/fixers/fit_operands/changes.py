"""Small changes to one operand or attribute of a node."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.contracts.breaches import Breach, allowed_shapes
from onnxlint.facts.contracts.clauses import Axes, Shape
from onnxlint.facts.contracts.terms import UNKNOWN, Operand, Size, Terms, differ
from onnxlint.facts.schemas import signature_of
from onnxlint.fixers.building import Builder
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array
from onnxlint.text import quote

_FIRST_EXPAND = 8


class Misfit(NamedTuple):
    """A node that breaks the contract of its op."""

    facts: Facts
    node: Node
    terms: Terms

    def position(self, name: str) -> int | None:
        """Of the input with this name; None for an attribute."""
        names = self.terms.contract.inputs.split()
        return names.index(name) if name in names and name not in self.node.attributes else None


class Change(NamedTuple):
    """One step towards the contract. Several may make up one repair."""

    summary: str
    write: Callable[[Builder], None]
    terms: Terms | None
    """Of the node afterwards; None where the change settles everything."""
    is_safe: bool = False


def exact(misfit: Misfit, breach: Breach) -> Iterator[Change]:
    """The same elements in the same order, or one of many that are equal."""
    for name, operand, wanted in _misshapen(misfit, breach):
        if by_ones := _by_ones(misfit, name, operand, wanted):
            yield by_ones
        elif not _is_static(wanted) or not _is_static(operand.dims):
            continue
        elif operand.size == math.prod(_sizes(wanted)) and _regroups(_sizes(operand.dims), _sizes(wanted)):
            yield _reshaped(
                misfit, name, _sizes(wanted), is_safe=_is_vector(operand.dims) or operand[0] == wanted[0]
            )
        elif (
            math.prod(_sizes(wanted)) == 1 and operand.elements is not None and len(set(operand.values)) == 1
        ):
            single = operand.array.ravel()[:1].reshape(_sizes(wanted))
            yield stored(
                misfit, name, single, f"keep one of the equal values of {_named(operand, name)}", True
            )
        if not _is_vector(operand.dims) and not differ(_swapped(operand.dims), wanted):
            return  # it may be transposed, and the next shape would hide that


def likely(misfit: Misfit, breach: Breach) -> Iterator[Change]:
    if isinstance(breach.clause, Axes) and breach.name:
        rank, given = misfit.terms.value(breach.clause.rank), misfit.terms[breach.name]
        axes = given.values if isinstance(given, Operand) else [given]
        nearest = [min(max(axis, -rank), rank - 1) for axis in axes]
        if rank and len(set(nearest)) == len(nearest):
            change = _assigned(misfit, breach.name, nearest if isinstance(given, Operand) else nearest[0])
            yield from filter(None, [change])
    for name, operand, wanted in _misshapen(misfit, breach):
        if len(wanted) > 1 and not differ(_swapped(operand.dims), wanted):
            yield _transposed(misfit, name, operand)
        sizes = [size if isinstance(size, int) else 1 for size in wanted]
        pairs = zip(reversed(operand.dims), reversed(wanted), strict=False)
        stretches = all((size != goal) is not True or size == 1 for size, goal in pairs)
        if stretches and len(operand.dims) <= len(wanted) and misfit.node.scope.opsets[""] >= _FIRST_EXPAND:
            yield _repeated(misfit, name, operand, sizes)


def guessed(misfit: Misfit, breach: Breach, guess: str) -> Change | None:
    target, expression = guess.split(" = ", 1)
    terms = misfit.terms.changed("it", misfit.terms[breach.name]) if breach.name else misfit.terms
    name, _, part = target.partition(".")
    name, value = (breach.name or name) if name == "it" else name, terms.value(expression)
    if value is UNKNOWN or (isinstance(value, list) and any(entry is UNKNOWN for entry in value)):
        return None
    if not part:
        return _assigned(misfit, name, value)
    operand = misfit.terms[name]
    if (operand.size == math.prod(value)) is not True:
        return None
    return _reshaped(misfit, name, value, is_safe=_only_leading_ones_differ(operand.dims, value))


def stored(misfit: Misfit, name: str, array: Array, summary: str, is_safe: bool = False) -> Change:
    """The input becomes this constant."""
    position = misfit.position(name)
    assert position is not None

    def write(build: Builder) -> None:
        build.editor.set_input(misfit.node, position, build.constant(array))

    before = misfit.terms[name]
    operand = Operand(array.shape, array, before.dtype, before.name)
    return Change(summary, write, misfit.terms.changed(name, operand), is_safe)


def _misshapen(misfit: Misfit, breach: Breach) -> Iterator[tuple[str, Operand, list[Size]]]:
    """The first input is left alone, since the shape of the result follows it."""
    if isinstance(breach.clause, Shape) and breach.name:
        position = misfit.position(breach.name)
        if position or (position == 0 and misfit.node.is_op("Range")):
            for wanted in allowed_shapes(misfit.terms, breach.clause) or ():
                yield breach.name, misfit.terms[breach.name], wanted


def _assigned(misfit: Misfit, name: str, value: Any) -> Change | None:
    signature, before = signature_of(misfit.node), misfit.terms[name]
    if signature is not None and name in signature.attributes:
        if value == []:
            return None

        def write(build: Builder) -> None:
            build.editor.set_attribute(misfit.node, name, value)

        term = Operand([len(value)], value) if isinstance(value, list) else value
        return Change(f"set {name}={value}", write, misfit.terms.changed(name, term))
    like = before or misfit.terms["inputs"][0]
    if misfit.position(name) is None or not isinstance(like.dtype, str):
        return None
    is_sizes = not before and np.array(value).dtype.kind == "i"
    array = dtypes.convert(np.array(value), "int64" if is_sizes else like.dtype)
    if before and before.shape == [] and array.size == 1:
        array = array.reshape(())
    return stored(misfit, name, array, f"give {name} as {value if len(value) <= 12 else 'zeros'}")


def _by_ones(misfit: Misfit, name: str, operand: Operand, wanted: list[Size]) -> Change | None:
    """Add or drop dims of size 1, at the front if that will do."""
    shape, extra = operand.dims, len(operand.dims) - len(wanted)
    for start in range(min(len(shape), len(wanted)) + 1):
        axes = list(range(start, start + abs(extra)))
        after: list[Size] = [*shape[:start], *[1] * -extra, *shape[start + max(extra, 0) :]]
        are_ones = extra < 0 or all((shape[axis] == 1) is True for axis in axes)
        if extra and are_ones and not differ(after, wanted):
            return _through(
                misfit,
                name,
                after,
                f"reshape {_named(operand, name)} to {after}",
                lambda build, old: build.squeeze(old, axes) if extra > 0 else build.unsqueeze(old, axes),  # noqa: B023
                # Among sizes that are not known, a new dim could stand elsewhere too.
                is_safe=extra > 0 or _is_static(wanted) or not shape,
            )
    return None


def _reshaped(misfit: Misfit, name: str, shape: list[int], is_safe: Any) -> Change:
    summary = f"reshape {_named(misfit.terms[name], name)} to {shape}"
    return _through(
        misfit, name, shape, summary, lambda build, old: build.reshape(old, shape), is_safe is True
    )


def _transposed(misfit: Misfit, name: str, operand: Operand) -> Change:
    perm = _swapped(range(len(operand.dims)))
    operand = Operand(operand.shape, None, operand.dtype, operand.name)
    return _through(
        Misfit(misfit.facts, misfit.node, misfit.terms.changed(name, operand)),
        name,
        _swapped(operand.dims),
        f"transpose {_named(operand, name)}",
        lambda build, old: build.op("Transpose", old, perm=perm),
    )


def _repeated(misfit: Misfit, name: str, operand: Operand, sizes: list[int]) -> Change:
    padded: list[Size] = [*[1] * (len(sizes) - len(operand.dims)), *operand.dims]
    shape = [size if goal == 1 else goal for size, goal in zip(padded, sizes, strict=True)]
    summary = f"repeat {_named(operand, name)} to {shape}"
    if operand.elements is not None:
        return stored(misfit, name, np.array(np.broadcast_to(operand.array, _sizes(shape))), summary)
    return _through(
        misfit, name, shape, summary, lambda build, old: build.op("Expand", old, build.ints(sizes))
    )


def _through(
    misfit: Misfit,
    name: str,
    shape: Sequence[Size],
    summary: str,
    make: Callable[[Builder, str], str],
    is_safe: bool = False,
) -> Change:
    """The input passes through another node. A small constant is stored in its new shape instead."""
    operand, position = misfit.terms[name], misfit.position(name)
    assert position is not None
    if operand.elements is not None:
        return stored(misfit, name, operand.array.reshape(_sizes(shape)), summary, is_safe)

    def write(build: Builder) -> None:
        build.editor.set_input(misfit.node, position, make(build, misfit.node.proto.input[position]))

    after = Operand(shape, None, operand.dtype, operand.name)
    return Change(summary, write, misfit.terms.changed(name, after), is_safe)


def _named(operand: Operand, name: str) -> str:
    return quote(operand.name) if operand.name else name


def _is_static(shape: Sequence[Size]) -> bool:
    return all(isinstance(size, int) for size in shape)


def _sizes(shape: Sequence[Size]) -> list[int]:
    return [size for size in shape if isinstance(size, int)]


def _is_vector(shape: Sequence[Size]) -> bool:
    return sum(size != 1 for size in _sizes(shape)) <= 1


def _only_leading_ones_differ(shape: Sequence[Size], other: Sequence[Size]) -> bool:
    return len(other) <= len(shape) and not differ(shape[len(shape) - len(other) :], other)


def _swapped(items: Sequence[Any]) -> list[Any]:
    return [*items[:-2], *reversed(items[-2:])]


def _regroups(one: list[int], other: list[int]) -> bool:
    """Whether one shape only merges neighbouring axes of the other."""
    first, second = ({1, *accumulate(shape, mul)} for shape in (one, other))
    return first <= second or second <= first
