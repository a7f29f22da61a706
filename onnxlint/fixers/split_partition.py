"""End a provider's partition at a hazard, with nodes that change no value. The model stays dynamic.

- After an ArgMax it adds `Max(v, v)`, which stays on the CPU and reads the result twice, so the
  provider no longer looks for the ArgMax's only consumer.
- Before a node that must not run on CoreML it adds an Expand by an empty shape that is only known
  at run time. ONNX Runtime cannot infer the rank of the result, and the provider refuses whatever
  reads it. The tensors after the hazard are annotated, so the provider takes up again there.
"""

import numpy as np
from onnx import helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Fixer, Repair, Witness
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value

FIXER = Fixer("split-partition", __doc__)

_FIRST_OPSET = 9  # Compress, and Less on integers


def after_argmax(node: Node) -> Repair:
    def apply(editor: Editor) -> None:
        name = node.proto.output[0]
        raw = editor.rename_output(node, 0, f"{name}_raw")
        if node.opset >= 12:
            editor.add(node, "Max", [raw, raw], name, outputs=[name])
        else:  # Max takes no integers yet
            twice = editor.add(node, "Add", [raw, raw], f"{name}_twice")
            editor.add(node, "Sub", [twice, raw], name, outputs=[name])

    return Repair(FIXER, f"end the partition right after {node}", apply, [node])


def keep_on_cpu(facts: Facts, node: Node, witness: Witness | None = None) -> Repair | None:
    position = next((at for at, v in enumerate(node.inputs) if v and facts.constants.tensor(v) is None), None)
    if position is None or node.opset < _FIRST_OPSET:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(node, position, _rankless(editor, node, node.proto.input[position]))
        for value in filter(None, node.outputs):
            _declare_rank(facts, editor, value)

    return Repair(FIXER, f"keep {node} on the CPU", apply, [node], witness=witness)


def _rankless(editor: Editor, place: Node, name: str) -> str:
    """`facts.shapes` knows this pattern, and sees through it."""
    zero = editor.constant(place, np.zeros([1], np.int64), f"{name}_zero")
    size = editor.add(place, "Size", [name], f"{name}_size")
    never = editor.add(place, "Less", [size, zero], f"{name}_never")
    no_dims = editor.add(place, "Compress", [zero, never], f"{name}_no_dims", axis=0)
    return editor.add(place, "Expand", [name, no_dims], f"{name}_on_cpu")


def _declare_rank(facts: Facts, editor: Editor, value: Value) -> None:
    name, shape = facts.types.dtype(value), facts.types.shape(value)
    if shape is None and (symbolic := facts.shapes.of(value)) is not None:
        shape = None if value.producer and value.producer.is_op("Squeeze") else (None,) * len(symbolic)
    if shape is not None and name and shape_of(value.declared) is None and not value.scope.is_in_function:
        editor.annotate(value, helper.make_tensor_type_proto(dtypes.number_of(name), shape))
