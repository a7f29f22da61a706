"""The fixer restore-scales."""

import numpy as np

from onnxlint.facts.quantized_values import Quantized
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array

_EXPLANATION = """\
Give a Resize the scales that it had before they were quantized.

They are the constant that the graph quantizes. Where only the quantized numbers are stored, they are the
whole numbers, halves or quarters that those were rounded from. The sizes change, so it needs
`--unsafe-fixes`.

Precondition: the scales were quantized by mistake. The result is then that of the Resize before quantization.
"""
FIXER = BuiltInFixer("restore-scales", _EXPLANATION)

_PARTS = 4


def meant(scales: Quantized) -> Array | None:
    if scales.before is not None:
        return scales.before
    rounded = np.rint(scales.numbers * _PARTS) / _PARTS
    is_within_rounding = (np.abs(rounded - scales.numbers) <= scales.step * 0.51).all()
    return rounded if is_within_rounding and scales.step < 1 / _PARTS and rounded.all() else None


def restore(node: Node, position: int, scales: Array) -> Repair:
    def apply(editor: Editor) -> None:
        editor.set_input(node, position, editor.constant(node, scales, f"{node.name}/scales"))

    summary = f"give {node} the scales {scales.ravel().tolist()}, which changes the size of its result"
    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, is_miscomputed=True)
