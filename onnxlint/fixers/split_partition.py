"""End a provider's partition at a hazard, with nodes that change no value. The model stays dynamic.

- After an ArgMax it adds `Max(v, v)`, which stays on the CPU and reads the result twice, so the
  provider no longer looks for the ArgMax's only consumer.
- Before a node that must not run on CoreML it adds an Expand by an empty shape that is only known
  at run time. ONNX Runtime cannot infer the rank of the result, and the provider refuses whatever
  reads it. The tensors after the hazard are annotated, so the provider takes up again there.
- In the same way it keeps a partition on the CPU whose work is not worth the copies.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TypeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Fixer, Repair, Witness
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value

FIXER = Fixer("split-partition", __doc__)

_PASS_ON_UNKNOWN_RANK = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Pow",
    "Sqrt",
    "Exp",
    "Cast",
    "Softmax",
    "Gather",
    "Unsqueeze",
    "Relu",
    "Sigmoid",
    "Tanh",
)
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

    return Repair(FIXER, f"keep {node} on the CPU", apply, [node], witness=witness, leaves_provider=True)


def keep_all_on_cpu(
    facts: Facts, nodes: Sequence[Node], known: Mapping[str, TypeProto], summary: str
) -> Repair | None:
    """For nodes of the main graph, in its order. One Expand serves a whole run of them.

    `known` has the types that ONNX Runtime inferred, which the nodes after them must still get.
    """
    inside = set(nodes)
    hidden: set[Value] = set()
    if not nodes or facts.graph.opsets[""] < _FIRST_OPSET:
        return None
    for node in (node for node in nodes if node.is_op(*_PASS_ON_UNKNOWN_RANK)):
        hidden |= {v for v in node.outputs if v and not v.is_output and inside.issuperset(v.readers)}

    def apply(editor: Editor) -> None:
        copies: dict[Value, str] = {}
        no_dims = None
        editor.forget_annotations(hidden)
        for node in nodes:
            computed = [(at, v) for at, v in enumerate(node.inputs) if v and not facts.flow.is_constant(v)]
            if computed and computed[0][1] not in hidden:
                position, value = computed[0]
                no_dims = no_dims or _no_dims(editor, node, value.name)
                copies[value] = copies.get(value) or editor.add(
                    node, "Expand", [value.name, no_dims], f"{value.name}_on_cpu"
                )
                editor.set_input(node, position, copies[value])
            for output in (output for output in node.outputs if output and output not in hidden):
                if output.name in known:
                    editor.annotate(output, known[output.name])
                else:
                    _declare_rank(facts, editor, output)

    return Repair(FIXER, summary, apply, nodes)


def _rankless(editor: Editor, place: Node, name: str) -> str:
    return editor.add(place, "Expand", [name, _no_dims(editor, place, name)], f"{name}_on_cpu")


def _no_dims(editor: Editor, place: Node, name: str) -> str:
    """`facts.shapes` knows this pattern, and sees through it."""
    zero = editor.constant(place, np.zeros([1], np.int64), f"{name}_zero")
    size = editor.add(place, "Size", [name], f"{name}_size")
    never = editor.add(place, "Less", [size, zero], f"{name}_never")
    return editor.add(place, "Compress", [zero, never], f"{name}_no_dims", axis=0)


def _declare_rank(facts: Facts, editor: Editor, value: Value) -> None:
    name, shape = facts.types.dtype(value), facts.types.shape(value)
    if shape is None and (symbolic := facts.shapes.of(value)) is not None:
        shape = None if value.producer and value.producer.is_op("Squeeze") else (None,) * len(symbolic)
    if shape is not None and name and shape_of(value.declared) is None and not value.scope.is_in_function:
        editor.annotate(value, helper.make_tensor_type_proto(dtypes.number_of(name), shape))
