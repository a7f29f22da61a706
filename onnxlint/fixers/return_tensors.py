"""The fixer return-tensors."""

from onnx import ValueInfoProto

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import listing, quote

_EXPLANATION = """\
Return tensors in place of a sequence or a map, for a runtime that can hand over nothing else.

The output of a ZipMap keeps its name and becomes the tensor of scores, with one column for each class in the
order of its labels. The output `y` of a SequenceConstruct becomes `y_0`, `y_1` and so on. The caller has to
change, so it needs `--unsafe-fixes`.

Precondition: no node reads the output.
"""
FIXER = BuiltInFixer("return-tensors", _EXPLANATION)


def instead_of(facts: Facts, output: Value) -> Repair | None:
    node = output.producer
    if node is None or node.op_type not in ("ZipMap", "SequenceConstruct") or output.readers:
        return None
    names = [output.name]
    if node.op_type == "ZipMap":
        labels = node.attribute("classlabels_strings") or node.attribute("classlabels_int64s", [])
        columns = listing((quote(str(label)) for label in labels), limit=5)
        summary = f"return {quote(output.name)} as a tensor, with the columns {columns}"
    else:
        names = [f"{output.name}_{number}" for number in range(len(node.inputs))]
        summary = f"return the elements of {quote(output.name)} as {listing(map(quote, names), limit=5)}"
        if not facts.graph.values.keys().isdisjoint(names):
            return None
    return Repair(FIXER, summary, lambda editor: _apply(facts, editor, node, names), [node], Safety.UNSAFE)


def _apply(facts: Facts, editor: Editor, node: Node, names: list[str]) -> None:
    graph, old = facts.model.proto.graph, node.proto.output[0]
    made = []
    for name, source in zip(names, filter(None, node.inputs), strict=True):
        editor.add(node, "Identity", [source.name], name, outputs=[name])
        made.append(ValueInfoProto(name=name, type=facts.types.of(source)))
    editor.forget_annotations(filter(None, node.outputs))
    editor.remove(node)
    outputs = [each for info in graph.output for each in (made if info.name == old else [info])]
    del graph.output[:]
    graph.output.extend(outputs)
