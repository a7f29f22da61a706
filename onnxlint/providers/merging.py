"""ONNX Runtime merges equal nodes, but no Ifs. Do that for the nodes that `stand_ins` hid in one."""

from collections.abc import Hashable, Mapping

from onnxlint.facts import Facts
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value, index_model
from onnxlint.model.model import Model
from onnxlint.providers.stand_ins import kind_of

# Equal constants of these types, with this many elements or fewer, become one before nodes are compared.
_SHARED_TYPES = ("float16", "float", "double", "int32", "int64")
_LARGEST_SHARED = 8
_RANDOM = ("Bernoulli",)


def duplicates(dump: Model, hidden: Mapping[str, str]) -> dict[str, str]:
    """For each If that would be merged, the one that stays. `hidden` names them by their first outputs."""
    if len(hidden) < 2:
        return {}
    facts = Facts(dump, shapes_are_final=True)
    first: dict[Hashable, str] = {}
    found = {}
    for node in facts.nodes:
        name = hidden.get(next(filter(None, node.proto.output), ""))
        if name is None or node.op_type in _RANDOM:
            continue
        kept = first.setdefault(_key(facts, node), name)
        if kept != name and not any(value and value.is_output for value in node.outputs):
            found[name] = kept
    return found


def merge(swapped: Model, kept_for: Mapping[str, str]) -> None:
    by_name = {node.proto.name: node for node in index_model(swapped).walk()}
    editor = Editor(swapped)
    for name, kept in kept_for.items():
        for value, source in zip(by_name[name].outputs, by_name[kept].proto.output, strict=True):
            if value:
                editor.redirect(value, source)
        editor.remove(by_name[name])
    editor.finish()


def _key(facts: Facts, node: Node) -> Hashable:
    inputs = tuple(_identity(facts, value) for value in node.inputs)
    return node.scope, kind_of(node), inputs, tuple(map(bool, node.outputs))


def _identity(facts: Facts, value: Value | None) -> Hashable:
    array = facts.constants.array(value, _LARGEST_SHARED)
    if array is None or facts.types.dtype(value) not in _SHARED_TYPES:
        return value
    return array.dtype.name, array.shape, array.tobytes()
