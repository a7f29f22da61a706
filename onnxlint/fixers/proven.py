"""Tell the sizes that follow from a model's inputs from those that it only declares."""

from onnxlint.facts import Facts
from onnxlint.facts.types import Shape
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value


def proven_shape(facts: Facts, value: Value | None) -> Shape | None:
    """As it follows from the model's inputs, without any annotation. A dynamic size is None."""
    shape = facts.shapes.of(value)
    return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)


def forget_unproven_sizes(facts: Facts, editor: Editor, node: Node) -> None:
    """Drop the annotations that give the node's inputs sizes which are not proven.

    ONNX Runtime would pass them on to the nodes that replace it, and share buffers by them.
    """
    pending = node.reads()
    while pending:
        value = pending.pop()
        if value.producer and not editor.has_forgotten(value) and _has_unproven_size(facts, value):
            editor.forget_annotations([value])
            pending += value.producer.reads()


def _has_unproven_size(facts: Facts, value: Value) -> bool:
    believed, proven = facts.types.shape(value) or (), proven_shape(facts, value) or ()
    if len(believed) != len(proven):
        return any(size is not None for size in believed)
    return any(size not in (None, other) for size, other in zip(believed, proven, strict=True))
