"""Repairs for `block-fusion` that write out a default, or copy a result that only subgraphs read."""

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import Repair
from onnxlint.fixers.block_fusion import FIXER
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.text import quote


def zero_bias(facts: Facts, norm: Node) -> Repair | None:
    shape, dtype = facts.shapes.static(norm.input(1)), facts.types.dtype(norm.input(1))
    if shape is None or dtype is None:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(norm, 2, Builder(editor, norm).constant(np.zeros(shape), dtype))

    return Repair(FIXER, f"give {norm} a bias of zeros", apply, [norm])


def perm(facts: Facts, transpose: Node) -> Repair | None:
    shape = facts.shapes.of(transpose.input(0))
    if not shape:
        return None
    return _with_attribute(transpose, "perm", list(reversed(range(len(shape)))))


def axis_from_front(facts: Facts, node: Node) -> Repair | None:
    shape = facts.shapes.of(node.input(0))
    if not shape:
        return None
    return _with_attribute(node, "axis", node.attribute("axis") % len(shape))


def _with_attribute(node: Node, name: str, value: int | list[int]) -> Repair:
    summary = f"write the {name} of {node} as {value}"
    return Repair(FIXER, summary, lambda editor: editor.set_attribute(node, name, value), [node])


def copy_of_result(node: Node) -> Repair | None:
    if node.scope.opsets.get("", 0) < 8:
        return None  # there is no Expand yet

    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        build.after(0, lambda result: build.op("Expand", result, build.ints([])))

    return Repair(FIXER, f"copy {quote(node.proto.output[0])} on its way into the subgraph", apply, [node])
