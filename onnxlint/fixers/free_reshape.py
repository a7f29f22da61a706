"""The fixer free-reshape."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.shapes import Dim
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, Witness, casting
from onnxlint.model.dims import InputDim
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Let a Reshape follow the dynamic dim that was baked into its constant shape.

The baked size becomes 0, which copies that dim of the input, or -1 where the dim moves to another
axis. Which number stood for the dim is a guess, so it needs `--unsafe-fixes`. The result is compared
with the original at the baked size, and run at another.

Precondition: the number that is replaced stood for the dynamic dim. At the baked size nothing changes.
"""
FIXER = BuiltInFixer("free-reshape", _EXPLANATION)


@dataclass(frozen=True, eq=False)
class Freeing(Repair):
    target: Sequence[int] = ()
    """The Reshape's new shape."""


def free(facts: Facts, node: Node, baked: Mapping[InputDim, int]) -> Freeing | None:
    """`baked` has the size that the model works with, for the dims where that is known."""
    value, source = node.input(1), facts.shapes.expected(node.input(0))
    array = facts.shapes.array(value)
    if not node.is_op("Reshape") or value is None or array is None or not source or 0 in source:
        return None
    old = array.ravel().tolist()
    if 0 in old and node.attribute("allowzero", 0):  # that 0 is a size, and would come to copy one
        return None
    new = _copying(source, old) or _inferring(facts, source, old, baked)
    if new is None or new == old:
        return None
    sizes = {dim.name: size for dim, size in baked.items()}
    for dim, before, after in zip(source, old, new, strict=False):
        if after == 0 < before and (named := facts.shapes.input_symbols.get(str(dim))):
            sizes[named.name] = before

    def apply(editor: Editor) -> None:
        editor.set_attribute(node, "allowzero", None)
        editor.set_input(
            node, 1, casting.replaced_constant(editor, node, value, np.array(new, np.int64), value.name)
        )

    witness = Witness({name: 2 * size + 1 for name, size in sizes.items()})
    summary = f"reshape to {new} in {node}, not {old}, if the old size stood for the dynamic dim"
    return Freeing(
        FIXER,
        summary,
        apply,
        [node],
        Safety.UNSAFE,
        witness=witness,
        baseline=sizes,
        bound=Bound(),
        target=new,
    )


def _copying(source: Sequence[Dim], target: list[int]) -> list[int] | None:
    """Where every dynamic dim keeps its axis."""
    dynamic = [axis for axis, dim in enumerate(source) if not isinstance(dim, int)]
    if not dynamic or dynamic[-1] >= len(target):
        return None
    # A -1 on the first dynamic axis says that the dims before it line up.
    new = [0 if axis in dynamic else size for axis, size in enumerate(target)]
    if any(new[axis] not in (0, source[axis]) for axis in range(dynamic[-1])):
        return None
    have = math.prod(d for axis, d in enumerate(source) if isinstance(d, int) and new[axis : axis + 1] != [0])
    want = math.prod(size for size in new if size > 0)
    return new if (have % want == 0 if -1 in new else have == want) else None


def _inferring(
    facts: Facts, source: Sequence[Dim], target: list[int], baked: Mapping[InputDim, int]
) -> list[int] | None:
    dynamic = [axis for axis, dim in enumerate(source) if not isinstance(dim, int)]
    size = facts.demands.size([source[axis] for axis in dynamic], baked)
    if -1 in target or not size or not dynamic:
        return None
    batch = [facts.batches.dim(symbol) for symbol in facts.shapes.symbols_in(source[0])]
    if dynamic == [0] and len(batch) == 1 and batch[0] and target[:1] == [baked.get(batch[0])]:
        return [-1, *target[1:]]  # it takes the batch back out of an axis that also holds, say, the tokens
    # The axis that covers the same stretch of the flat data as the dim does.
    before = facts.demands.size(source[: dynamic[0]], baked) or 1
    sizes = [
        facts.demands.size([source[axis]], baked) or 1 if n == 0 and axis < len(source) else n
        for axis, n in enumerate(target)
    ]
    for axis in range(len(target)):
        if (
            target[axis]
            and before % math.prod(sizes[:axis]) == 0
            and math.prod(sizes[: axis + 1]) % (before * size) == 0
            and (size > 1 or math.prod(sizes[: axis + 1]) > before or sizes[axis] == 1)
        ):
            return [*target[:axis], -1, *target[axis + 1 :]]
    return None
