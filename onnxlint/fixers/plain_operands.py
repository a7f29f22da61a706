"""The fixer plain-operands."""

import numpy as np

from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Give a node its operands in the usual form, for a provider that expects no other.

`Max(x)` becomes `Max(x, x)`, scalar axes become a list of one, and the empty names at the end of a
node's inputs go. The Max stays, since it may be there to keep the optimizer from fusing its neighbours.

Precondition: none. Each form means the same for every input.
"""
FIXER = BuiltInFixer("plain-operands", _EXPLANATION)


def repeat_operand(node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        editor.set_input(node, 1, node.proto.input[0])

    return Repair(FIXER, f"give {node} its input twice", apply, [node])


def axes_as_list(node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        # The axes may be computed or shared, so they are reshaped; ONNX Runtime folds that.
        axes = node.proto.input[1]
        flat = editor.constant(node, np.array([-1], np.int64), f"{axes}_flat")
        editor.set_input(node, 1, editor.add(node, "Reshape", [axes, flat], f"{axes}_list"))

    return Repair(FIXER, f"give {node} its axes as a list", apply, [node])


def drop_empty_names(node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        while not node.proto.input[-1]:
            node.proto.input.pop()

    return Repair(FIXER, f"drop the empty names at the end of the inputs of {node}", apply, [node])
