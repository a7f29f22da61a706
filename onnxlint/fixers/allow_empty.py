"""The fixer allow-empty."""

from collections.abc import Sequence

from onnxlint.facts import Facts
from onnxlint.facts.arithmetic import Formula
from onnxlint.facts.demands import Demand, Symbols, product_at, symbols_in
from onnxlint.facts.expressions import size_at
from onnxlint.facts.formulas import reshape_target
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Let a Reshape take an empty tensor.

A -1 is replaced by the size that it always stands for. Where a size that is computed as 0 would copy an axis
of the input, the node gets `allowzero`; before opset 14, that size becomes the -1. It needs `--unsafe-fixes`,
since a graph may compute a 0 in order to copy.

Precondition: a computed size of 0 stands for an empty axis, and axes of one name have one size. While no
size is 0, nothing changes.
"""
FIXER = BuiltInFixer("allow-empty", _EXPLANATION)

_ALLOWZERO_SINCE = 14


def reshape(facts: Facts, node: Node, empty: Symbols) -> Repair | None:
    """`empty` are sizes at which its input is empty."""
    source, target = (
        facts.demands.formulas.shape(node.input(0)),
        facts.demands.formulas.elements(node.input(1)),
    )
    if source is None or target is None or None in source + target:
        return None
    sizes = reshape_target(node, source, target)
    vanishing = [axis for axis, size in enumerate(sizes) if size_at(size, empty) == 0]
    numbers: dict[int, int] = {}
    if -1 in target:
        rest = [size for size in sizes if size != -1]
        if (inferred := _quotient(facts, node, list(filter(None, source)), list(filter(None, rest)))) is None:
            return None
        numbers[target.index(-1)] = inferred
    lines_up = all(axis < len(source) and size_at(source[axis], empty) == 0 for axis in vanishing)
    # It also keeps the optimizer from putting a -1 of its own beside the 0.
    needs_allowzero = node.opset >= _ALLOWZERO_SINCE and 0 not in target
    if not needs_allowzero and not (lines_up and numbers):
        if len(vanishing) != 1:
            return None
        numbers[vanishing[0]] = -1

    def apply(editor: Editor) -> None:
        if numbers:
            editor.set_input(
                node, 1, with_numbers(Builder(editor, node), node.proto.input[1], target, numbers)
            )
        if needs_allowzero:
            editor.set_attribute(node, "allowzero", 1)

    steps = [f"the size {number} for axis {axis}" for axis, number in numbers.items()]
    if needs_allowzero:
        steps.append("allowzero")
    summary = f"give {node} {' and '.join(steps)}, if a size of 0 stands for an empty axis"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound())


def _quotient(facts: Facts, node: Node, whole: list[Formula], part: list[Formula]) -> int | None:
    """Where it is the same at all sizes."""
    left = facts.demands.cancelled(Demand(node, "multiple", tuple(whole), tuple(part), ()))
    if symbols_in(left.left + left.right):
        return None
    dividend, divisor = product_at(left.left, {}), product_at(left.right, {})
    return dividend // divisor if dividend and divisor and dividend % divisor == 0 else None


def with_numbers(
    build: Builder, name: str, elements: Sequence[Formula | None], numbers: dict[int, int]
) -> str:
    """A list of sizes in which these positions hold other numbers."""
    new = [numbers.get(position, element) for position, element in enumerate(elements)]
    fixed = [size for size in new if isinstance(size, int)]
    if len(fixed) == len(new):
        return build.ints(fixed)
    parts = [
        build.ints([size]) if isinstance(size, int) else build.slice(name, 0, position, position + 1)
        for position, size in enumerate(new)
    ]
    return build.op("Concat", *parts, axis=0)
