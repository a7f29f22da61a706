"""Undo what the CPU build does to Casts after the providers have had their turn.

It runs float16 nodes in float by putting Casts around them, and then drops Casts that cancel out,
the user's own among them.
"""

import re

from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.model.edit import Editor, remove_where
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model, all_nodes, nested

_MARK = re.compile(r"^(?:Inserted(?:PrecisionFree)?Cast_)+")
_REPEAT = re.compile(r"_token_\d+$")


def undo_cpu_casts(dump: Model, written: Model) -> None:
    """`written` is the model that the CPU build was given; every node in it has a name."""
    halves = _remove_inserted(dump)
    if _bypasses_a_cast(dump, written):
        _restore_by_name(dump, Facts(written))
    if halves:
        _restore_by_type(dump, halves)


def _bypasses_a_cast(dump: Model, written: Model) -> bool:
    """Whether a node that read a Cast, or a copy, may now read something else that is no constant."""
    nodes = [node for graph in nested(written.proto.graph) for node in graph.node]
    if not any(node.op_type == "Cast" for node in nodes):
        return False
    if written.proto.functions:
        return True
    passed = {name for node in nodes if node.op_type in ("Cast", "Identity") for name in node.output}
    inputs_of = {node.name: node.input for node in nodes if not passed.isdisjoint(node.input)}
    constants = {tensor.name for tensor in dump.proto.graph.initializer} - {
        name for node in nodes if node.op_type in ("Cast", "Identity") for name in node.input
    }
    for node in all_nodes(dump.proto):
        for now, before in zip(node.input, inputs_of.get(node.name, ()), strict=False):
            if now != before and before in passed and now not in constants:
                return True
    return False


def _remove_inserted(dump: Model) -> set[str]:
    """Returns the float16 tensors that the CPU computes in float."""
    graphs = [graph for graph in nested(dump.proto.graph) if isinstance(graph, GraphProto)]
    nodes = [node for graph in graphs for node in graph.node]
    marked = {name for node in nodes for name in (*node.input, *node.output) if _MARK.match(name)}
    if not marked:
        return set()
    known = {name for node in nodes for name in (*node.input, *node.output)}
    known |= {info.name for graph in graphs for info in (*graph.value_info, *graph.input)}
    known |= {tensor.name for graph in graphs for tensor in graph.initializer}
    renamed = {}
    for name in marked:
        bare = _MARK.sub("", name)
        renamed[name] = bare if bare in known else _REPEAT.sub("", bare)
    for graph in graphs:
        # The Casts of constants are folded into initializers of their own.
        present = {tensor.name for tensor in graph.initializer}
        remove_where(graph.initializer, lambda tensor: renamed.get(tensor.name) in present)  # noqa: B023
        for tensor in graph.initializer:
            if tensor.name in renamed:
                tensor.name = renamed[tensor.name]
        for node in graph.node:
            if node.op_type == "Cast" and node.output[0] in renamed:  # it may have absorbed the user's Cast
                next(a for a in node.attribute if a.name == "to").i = TensorProto.FLOAT16
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        remove_where(graph.node, lambda node: _is_inserted(node) and node.input[0] == node.output[0])
    return set(renamed.values())


def _is_inserted(node: NodeProto) -> bool:
    return node.op_type == "Cast" and bool(_MARK.match(node.name))


def _restore_by_name(dump: Model, written: Facts) -> None:
    """Where a node now reads from before the Casts that it read after, put them back."""
    by_name = {(node.proto.name, node.op_type): node for node in written.nodes}
    seen = Facts(dump)
    editor = Editor(dump)
    restored: dict[tuple[object, str, int], str] = {}
    for node in seen.nodes:
        if node.is_op("Cast") and (source := node.input(0)) and (output := node.output()):
            restored[node.scope, source.name, node.attribute("to")] = output.name
    for node in seen.nodes:
        original = by_name.get((node.proto.name, node.op_type))
        for position, value in enumerate(node.inputs if original else []):
            assert original
            name = value.name if value else ""
            for cast in _casts_between(written, name, original.input(position)):
                key = (node.scope, name, cast.attribute("to"))
                if key not in restored:
                    restored[key] = output_name = cast.proto.output[0]
                    if output_name in node.scope.values:
                        restored[key] = output_name = editor.fresh_name(output_name)
                    editor.add_proto(
                        node, helper.make_node("Cast", [name], [output_name], cast.proto.name, to=key[2])
                    )
                name = restored[key]
            if value and name != value.name and name not in node.proto.output:
                editor.set_input(node, position, name)
    editor.finish()


def _casts_between(written: Facts, start: str, end: Value | None) -> list[Node]:
    """The Casts that lead from the tensor `start` to `end`, if nothing else does."""
    casts: list[Node] = []
    for _ in range(64):
        if end is None or end.name == start:
            return casts[::-1] if end else []
        node = end.producer
        if node is None or not node.is_op("Cast", "Identity"):
            return []
        # The basic optimizations remove a Cast that changes nothing.
        if node.is_op("Cast") and written.types.dtype(node.input(0)) != written.types.dtype(end):
            casts.append(node)
        end = node.input(0)
    return []


def _restore_by_type(dump: Model, halves: set[str]) -> None:
    """Nodes that the optimizer made have no original to look at, but their operands must agree."""
    seen = Facts(dump)
    editor = Editor(dump)

    def true_type(value: Value) -> str | None:
        if value.name in halves:
            return "float16"
        own = dtypes.name_of(value.initializer.data_type) if value.initializer is not None else None
        return own or dtypes.type_name(value.declared) or seen.types.dtype(value)

    restored: dict[tuple[Value, str], str] = {}
    for node in seen.nodes:
        signature = signature_of(node)
        if signature is None:
            continue
        wanted = {formal.type: true_type(value) for _, value, formal in signature.bound_outputs(node)}
        for position, value, formal in signature.bound_inputs(node):
            want = wanted.get(formal.type) if formal.is_homogeneous else None
            if want is None or {want, true_type(value)} != {"float", "float16"}:
                continue
            if value.initializer is not None:
                continue
            if (value, want) not in restored:
                restored[value, want] = editor.add(
                    node, "Cast", [value.name], value.name, to=dtypes.number_of(want)
                )
            editor.set_input(node, position, restored[value, want])
    editor.finish()
    for graph in nested(dump.proto.graph):
        for tensor in graph.initializer if isinstance(graph, GraphProto) else ():
            if tensor.name in halves:
                _narrow(seen, tensor)


def _narrow(seen: Facts, tensor: TensorProto) -> None:
    array = seen.constants.read(tensor)
    if array is None:
        tensor.data_type = TensorProto.FLOAT16
    else:
        tensor.CopyFrom(numpy_helper.from_array(dtypes.convert(array, "float16"), tensor.name))
