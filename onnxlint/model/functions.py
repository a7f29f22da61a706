"""Give each call of a local function a body of its own for editing, and merge the equal ones afterwards."""

import re
from collections import Counter

from onnx import FunctionProto

from onnxlint.model.edit import remove_where
from onnxlint.model.graph import Node, opsets_of
from onnxlint.model.model import Body, Model, all_nodes, nested

_CLONE = re.compile(r"__call\d+$")


def shared_calls(nodes: list[Node]) -> set[Node]:
    """The calls whose function has other callers too."""
    calls = {node: (node.domain, node.op_type, node.proto.overload) for node in nodes if node.body}
    callers = Counter(calls.values())
    return {call for call, function in calls.items() if callers[function] > 1}


def separate_calls(model: Model) -> None:
    """The first caller keeps the function, and each other one gets a copy."""
    untouched = {(f.domain, f.name, f.overload): f.SerializeToString() for f in model.proto.functions}
    unclaimed = {(f.domain, f.name, f.overload): f for f in model.proto.functions}
    names = {function.name for function in model.proto.functions}
    pending: list[Body] = [model.proto.graph]
    while pending:
        for node in [node for body in nested(pending.pop()) for node in body.node]:
            key = (node.domain, node.op_type, node.overload)
            if key in unclaimed:
                pending.append(unclaimed.pop(key))
            elif key in untouched:
                pending.append(clone := model.proto.functions.add())
                clone.ParseFromString(untouched[key])
                number = len(names)
                while (name := f"{_CLONE.sub('', node.op_type)}__call{number}") in names:
                    number += 1
                names.add(name)
                clone.name = node.op_type = name


def import_standard_ops(model: Model) -> None:
    """A function must import the domain of each of its nodes, and a repair may give it its first Cast."""
    opset = opsets_of(model.proto.opset_import).get("")
    for function in model.proto.functions:
        if opset is None or "" in opsets_of(function.opset_import):
            continue
        if any(not node.domain for body in nested(function) for node in body.node):
            function.opset_import.add(domain="", version=opset)


def merge_calls(model: Model) -> None:
    """Undo `separate_calls` for the bodies that are still alike."""
    while renamed := _duplicates(model):
        remove_where(model.proto.functions, lambda function: (function.domain, function.name) in renamed)
        for node in all_nodes(model.proto):
            node.op_type = renamed.get((node.domain, node.op_type), node.op_type)


def _duplicates(model: Model) -> dict[tuple[str, str], str]:
    first: dict[bytes, str] = {}
    renamed = {}
    for function in model.proto.functions:
        plain = FunctionProto()
        plain.CopyFrom(function)
        plain.name = _CLONE.sub("", function.name)
        kept = first.setdefault(plain.SerializeToString(), function.name)
        if kept != function.name and plain.name != function.name:
            renamed[function.domain, function.name] = kept
    return renamed
