"""The fixer split-partition."""

from collections.abc import Container, Sequence

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import BuiltInFixer, Repair, Witness
from onnxlint.fixers.declare_rank import proven_type
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value

_EXPLANATION = """\
End a provider's partition at a hazard, with nodes that change no value. The model stays dynamic.

- After an ArgMax it adds `Max(v, v)`, which stays on the CPU and reads the result twice, so the
  provider no longer looks for the ArgMax's only consumer.
- Before a node that must not run on CoreML it adds an Expand by an empty shape that is only known
  at run time. ONNX Runtime cannot infer the rank of the result, and the provider refuses whatever
  reads it. The tensors after the hazard are annotated, so the provider takes up again there.
- In the same way it keeps a partition on the CPU whose work is not worth the copies.

Precondition: the opset is 9 or later, and Expand takes the tensor's type. Only proven ranks and sizes are
annotated.
"""
FIXER = BuiltInFixer("split-partition", _EXPLANATION)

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
    computed = [at for at, value in enumerate(node.inputs) if facts.constants.tensor(value) is None]
    position = next((at for at in computed if _can_expand(facts, node.input(at))), None)
    if position is None or node.subgraphs or node.scope.opsets.get("", 0) < _FIRST_OPSET:
        return None

    def apply(editor: Editor) -> None:
        editor.set_input(node, position, _rankless(editor, node, node.proto.input[position]))
        for value in filter(None, node.outputs):
            if shape_of(value.declared) is None:
                _declare(facts, editor, value)

    return Repair(FIXER, f"keep {node} on the CPU", apply, [node], witness=witness, leaves_provider=True)


def keep_all_on_cpu(
    facts: Facts, nodes: Sequence[Node], known: Container[str], summary: str
) -> Repair | None:
    """For nodes of the main graph, in its order. One Expand serves a whole run of them.

    `known` names the tensors whose shape ONNX Runtime inferred, which the nodes after them must still get.
    It may owe that to a stale annotation, so only what is proven is written.
    """
    nodes = [node for node in nodes if not node.subgraphs]  # a Scan needs the ranks of what it reads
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
            computed = [(at, value) for at, value in computed if _can_expand(facts, value)]
            if computed and computed[0][1] not in hidden:
                position, value = computed[0]
                no_dims = no_dims or _no_dims(editor, node, value.name)
                copies[value] = copies.get(value) or editor.add(
                    node, "Expand", [value.name, no_dims], f"{value.name}_on_cpu"
                )
                editor.set_input(node, position, copies[value])
            for output in (output for output in node.outputs if output and output not in hidden):
                if output.name in known or shape_of(output.declared) is None:
                    _declare(facts, editor, output)

    return Repair(FIXER, summary, apply, nodes)


def _rankless(editor: Editor, place: Node, name: str) -> str:
    return editor.add(place, "Expand", [name, _no_dims(editor, place, name)], f"{name}_on_cpu")


def _no_dims(editor: Editor, place: Node, name: str) -> str:
    """`facts.shapes` knows this pattern, and sees through it."""
    zero = editor.constant(place, np.zeros([1], np.int64), f"{name}_zero")
    size = editor.add(place, "Size", [name], f"{name}_size")
    never = editor.add(place, "Less", [size, zero], f"{name}_never")
    return editor.add(place, "Compress", [zero, never], f"{name}_no_dims", axis=0)


def _can_expand(facts: Facts, value: Value | None) -> bool:
    return facts.types.dtype(value) in (*dtypes.INTEGERS, "float16", "float", "double", "string")


def _declare(facts: Facts, editor: Editor, value: Value) -> None:
    if proto := proven_type(facts, value):
        editor.annotate(value, proto)
