"""Give a node's settings, such as its scales, bias or bounds, another shape for the same numbers.

They belong to the fixer rewrite-for-kernel. A node that needs one breaks the standard, so each is a guess.
"""

import math
from collections.abc import Callable, Collection, Sequence

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, Repair, rewrite_for_kernel
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.text import listing, quote

Shape = tuple[int, ...]
Reading = Callable[[Shape, Sequence[Shape]], Shape]
"""From an operand's shape, and those of the node's other settings, to the shape that may be meant."""


def as_vector(shape: Shape, others: Sequence[Shape]) -> Shape:
    is_line = sum(size != 1 for size in shape) <= 1
    return (math.prod(shape),) if is_line else shape


def as_scalar(shape: Shape, others: Sequence[Shape]) -> Shape:
    return () if math.prod(shape) == 1 else shape


def without_leading_ones(shape: Shape, others: Sequence[Shape]) -> Shape:
    while len(shape) > 1 and shape[0] == 1:
        shape = shape[1:]
    return shape


def like_its_neighbour(shape: Shape, others: Sequence[Shape]) -> Shape:
    """One zero point for several scales, or one bias for several gains."""
    vectors = {other for other in others if len(other) == 1 and other != (1,)}
    return vectors.pop() if math.prod(shape) == 1 and len(vectors) == 1 else shape


READINGS: tuple[Reading, ...] = (as_vector, as_scalar, without_leading_ones, like_its_neighbour)


def reshaped(facts: Facts, node: Node, positions: Collection[int], reading: Reading) -> Repair | None:
    shapes = {at: facts.shapes.static(node.input(at)) for at in range(1, len(node.inputs))}
    known = {at: shape for at, shape in shapes.items() if shape is not None and 0 not in shape}
    meant = {at: reading(shape, list(known.values())) for at, shape in known.items() if at in positions}
    changed = {at: shape for at, shape in meant.items() if shape != known[at]}
    if not changed:
        return None

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        for at, shape in changed.items():
            name = node.proto.input[at]
            if math.prod(shape) == math.prod(known[at]):
                editor.set_input(node, at, build.reshape(name, shape))
            else:
                editor.set_input(node, at, build.op("Expand", build.reshape(name, [1]), build.ints(shape)))

    operands = listing(f"{quote(node.proto.input[at])} as {list(shape)}" for at, shape in changed.items())
    summary = f"give {node} {operands}, if that is what was meant"
    return Repair(rewrite_for_kernel.FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound())
