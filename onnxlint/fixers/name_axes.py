"""The fixer name-axes."""

from collections.abc import Sequence

from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

_EXPLANATION = """\
Give a Squeeze the axes whose size is always 1, so that it keeps the dynamic ones.

The rank of its result changes where a dynamic size is 1, so it needs `--unsafe-fixes`.

Precondition: the later nodes are written for the rank that the result has at other sizes. While no dynamic
size is 1, nothing changes.
"""
FIXER = BuiltInFixer("name-axes", _EXPLANATION)

_AXES_ARE_AN_INPUT_SINCE = 13


def name(node: Node, axes: Sequence[int]) -> Repair:
    def apply(editor: Editor) -> None:
        if not axes:
            editor.replace(node, "Identity", node.proto.input[:1])
        elif node.opset < _AXES_ARE_AN_INPUT_SINCE:
            editor.set_attribute(node, "axes", list(axes))
        else:
            editor.set_input(node, 1, Builder(editor, node).ints(axes))

    dropped = f"only the axes {list(axes)}" if axes else "no axis"
    summary = f"let {node} drop {dropped}, if it is not meant to drop a dynamic size of 1"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound())
