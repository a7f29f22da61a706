"""The fixer compute-once."""

from collections.abc import Hashable
from functools import cache, partial

from onnxlint.facts import Facts
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Compute masks and positions once, where every layer has its own copy of the nodes that make them.

Precondition: the nodes have the same op and attributes, read the same tensors or equal constants, and draw no
random numbers.
"""
FIXER = BuiltInFixer("compute-once", _EXPLANATION)

_NEVER_THE_SAME = ("Random", "Bernoulli", "Multinomial", "Dropout")


def merge(facts: Facts, repeats: dict[Node, Node]) -> Repair | None:
    """`repeats` is a part of what `repeated` found."""

    def apply(editor: Editor) -> None:
        for repeat, first in repeats.items():
            for value, name in zip(repeat.outputs, first.proto.output, strict=True):
                if value:
                    editor.redirect(value, name)
                    editor.release(value.name)

    summary = f"drop {plural(len(repeats), 'node')} that only repeat others"
    return Repair(FIXER, summary, apply, list(repeats)) if repeats else None


def merge_all(facts: Facts) -> Repair | None:
    return merge(facts, repeated(facts))


def repeated(facts: Facts) -> dict[Node, Node]:
    """For a node of the main graph that depends on the inputs, an earlier one that computes the same."""
    firsts: dict[Hashable, Node] = {}
    same_as: dict[Value | None, Value | None] = {}
    found = {}
    elements = cache(partial(_elements, facts))
    for node in facts.graph.nodes:
        if node.domain or node.body or node.subgraphs or node.op_type.startswith(_NEVER_THE_SAME):
            continue
        attributes = frozenset(attribute.SerializeToString() for attribute in node.attributes.values())
        operands = tuple(elements(value) or same_as.get(value, value) for value in node.inputs)
        first = firsts.setdefault((node.op_type, attributes, operands, tuple(map(bool, node.outputs))), node)
        if first is node:
            continue
        same_as.update(zip(node.outputs, first.outputs, strict=True))
        results = [value for value in node.outputs if value]
        is_needed_by_name = any(value.is_output or value.captured_by for value in results)
        if not is_needed_by_name and not facts.dependence.on_values.isdisjoint(results):
            found[node] = first
    return found


def _elements(facts: Facts, value: Value | None) -> Hashable:
    """None for what is no small constant."""
    array = None if value in facts.dependence.on_values else facts.flow.constant(value)
    if array is None or array.dtype.kind == "O":
        return None
    return facts.types.dtype(value), array.shape, array.tobytes()
