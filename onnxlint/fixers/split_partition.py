"""End a provider's partition at a hazard, with nodes that change no value. The model stays dynamic.

- After an ArgMax it adds `Max(v, v)`, which stays on the CPU and reads the result twice, so the
  provider no longer looks for the ArgMax's only consumer.
- Before a node that must not run on CoreML it adds an Expand by an empty shape that is only known
  at run time. ONNX Runtime cannot infer the rank of the result, and the provider refuses whatever
  reads it. The tensors after the hazard are annotated, so the provider takes up again there.
"""

from collections.abc import Callable

import numpy as np
from onnx import helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.emptiness import why_empty
from onnxlint.fixers import Fixer, Repair, Witness
from onnxlint.model.dims import InputDim
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import quote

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


def keep_on_cpu(facts: Facts, node: Node) -> Repair | None:
    position = next((at for at, v in enumerate(node.inputs) if v and facts.constants.tensor(v) is None), None)
    if position is None or node.opset < _FIRST_OPSET:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(node, position, _rankless(editor, node, node.proto.input[position]))
        _annotate(facts, editor, node, lambda value: True)

    return Repair(FIXER, f"keep {node} on the CPU", apply, [node])


def keep_empty_on_cpu(facts: Facts, value: Value) -> Repair | None:
    """Keep every node off the provider that reads `value`, or a tensor that is empty whenever it is."""
    if not value.uses or value.scope.opsets.get("", 0) < _FIRST_OPSET:
        return None
    region = dict.fromkeys(use.node for use in value.uses)
    pending = list(region)
    while pending:
        for output in filter(None, pending.pop().outputs):
            if why_empty(facts, output):
                pending += [use.node for use in output.uses if use.node not in region]
                region |= dict.fromkeys(use.node for use in output.uses)

    def apply(editor: Editor) -> None:
        editor.redirect(value, _rankless(editor, value.readers[0], value.name))
        for node in region:
            _annotate(facts, editor, node, lambda output: why_empty(facts, output) is None)

    origin = why_empty(facts, value)
    witness = Witness(sizes={origin.name: 0}) if isinstance(origin, InputDim) else None
    summary = f"keep the nodes that work on {quote(value.name)} on the CPU"
    return Repair(FIXER, summary, apply, list(region), witness=witness)


def _rankless(editor: Editor, place: Node, name: str) -> str:
    zero = editor.constant(place, np.zeros([1], np.int64), f"{name}_zero")
    size = editor.add(place, "Size", [name], f"{name}_size")
    never = editor.add(place, "Less", [size, zero], f"{name}_never")
    no_dims = editor.add(place, "Compress", [zero, never], f"{name}_no_dims", axis=0)
    return editor.add(place, "Expand", [name, no_dims], f"{name}_on_cpu")


def _annotate(facts: Facts, editor: Editor, node: Node, resumes: Callable[[Value], bool]) -> None:
    for value in filter(None, node.outputs):
        shape, name = facts.types.shape(value), facts.types.dtype(value)
        if not resumes(value):
            editor.forget_annotations([value])
        elif shape is not None and name and value.declared is None:
            editor.annotate(value, helper.make_tensor_type_proto(dtypes.number_of(name), shape))
