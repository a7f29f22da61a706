"""The fixer skip-quantization."""

from collections.abc import Sequence

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Leave some tensors of a quantized model in float, by taking out their QuantizeLinear and DequantizeLinear.

A QLinearConcat becomes a Concat of its dequantized operands. The values change, to those that were meant, so
it needs `--unsafe-fixes`. A provider that takes only quantized nodes may leave these to the CPU.

Precondition: only DequantizeLinear nodes read the integers.
"""
FIXER = BuiltInFixer("skip-quantization", _EXPLANATION)


def dequantizers(facts: Facts, node: Node) -> list[Node] | None:
    """The readers of a node's integers; None if any of them needs the integers themselves."""
    result = node.output()
    if result is None or result.is_output:
        return None
    readers = [use.node for use in result.uses]
    is_plain = all(use.node.op_type == "DequantizeLinear" and not use.position for use in result.uses)
    if node.op_type == "QuantizeLinear":
        is_plain &= all(
            facts.types.dtype(each.output()) == facts.types.dtype(node.input(0)) for each in readers
        )
    return readers if is_plain else None


def skip(facts: Facts, quantizers: Sequence[Node], *, keeps_sizes: bool = False) -> Repair | None:
    """For QuantizeLinear and QLinearConcat nodes. The original is a control only if no size changes."""
    readers = {node: dequantizers(facts, node) for node in quantizers}
    if any(found is None for found in readers.values()):
        return None

    def apply(editor: Editor) -> None:
        for node, found in readers.items():
            source = node.proto.input[0] if node.op_type == "QuantizeLinear" else _joined(editor, node)
            for reader in found or ():
                editor.replace(reader, "Identity", [source])

    nodes = [*quantizers, *(reader for found in readers.values() for reader in found or ())]
    summary = f"leave {plural(len(quantizers), 'tensor')} in float"
    return Repair(
        FIXER,
        summary,
        apply,
        nodes,
        Safety.UNSAFE,
        is_miscomputed=not keeps_sizes,
        runs_as_written=keeps_sizes,
    )


def concat_operands(node: Node) -> list[tuple[int, Value]]:
    """Of a QLinearConcat. The scale and the zero point follow each."""
    return [(at, value) for at in range(2, len(node.inputs), 3) if (value := node.inputs[at])]


def _joined(editor: Editor, node: Node) -> str:
    parts = [
        editor.add(node, "DequantizeLinear", node.proto.input[at : at + 3], f"{value.name}_float")
        for at, value in concat_operands(node)
    ]
    return editor.add(node, "Concat", parts, f"{node.name}_float", axis=node.attribute("axis"))
