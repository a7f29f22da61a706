"""Cut a part out of a model, as a model of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from onnx import GraphProto, ModelProto, TypeProto, ValueInfoProto, helper

from onnxlint.facts import Facts
from onnxlint.model.edit import remove_where
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model, all_nodes, nested
from onnxlint.model.tensors import Array


def extract(
    facts: Facts, nodes: Sequence[Node], values: Mapping[str, Array], outputs: Sequence[Value] | None = None
) -> Model:
    """What the nodes read from the others becomes an input. By default, what none reads is an output.

    `values` are from a run, for the types that inference does not know.
    """
    source, kept = facts.model.proto, set(nodes)
    read = dict.fromkeys(value for node in nodes for value in node.reads() if value.producer not in kept)
    read |= dict.fromkeys(value for value in outputs or () if value.producer is None)
    constants = [v.producer for v in read if v.producer and v.producer.is_op("Constant")]
    made = [value for node in nodes for value in node.outputs if value]
    firsts = {node.output() for node in nodes}
    outputs = outputs or [
        v for v in made if v.is_output or (kept.isdisjoint(v.readers) and (v.readers or v in firsts))
    ]
    inner = {value.name for value in made} - {value.name for value in outputs}
    graph = GraphProto(
        name="reduced",
        node=[node.proto for node in (*constants, *nodes)],
        input=[
            _info(facts, v, values)
            for v in read
            if v.is_input or (v.producer and v.producer not in constants)
        ],
        output=[_info(facts, value, values) for value in outputs],
        initializer=[
            tensor for tensor in source.graph.initializer if facts.graph.values[tensor.name] in read
        ],
        sparse_initializer=[
            s for s in source.graph.sparse_initializer if facts.graph.values[s.values.name] in read
        ],
        value_info=[info for info in source.graph.value_info if info.name in inner],
    )
    proto = ModelProto(
        ir_version=source.ir_version,
        opset_import=source.opset_import,
        graph=graph,
        functions=source.functions,
    )
    _drop_unused_functions(proto)
    return replace(facts.model, proto=proto)


def _info(facts: Facts, value: Value, values: Mapping[str, Array]) -> ValueInfoProto:
    proto: TypeProto | None = value.declared if value.is_input or value.is_output else None
    proto = proto or facts.types.of(value)
    if (
        (array := values.get(value.name)) is not None
        and facts.types.shape(value) is None
        and not value.is_input
    ):
        proto = helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
        )
    return ValueInfoProto(name=value.name, type=proto)


def _drop_unused_functions(proto: ModelProto) -> None:
    functions = {(function.domain, function.name): function for function in proto.functions}
    pending = list(nested(proto.graph))
    called: set[tuple[str, str]] = set()
    while pending:
        new = {(node.domain, node.op_type) for node in pending.pop().node} & functions.keys() - called
        called |= new
        pending += [body for key in new for body in nested(functions[key])]
    remove_where(proto.functions, lambda function: (function.domain, function.name) not in called)
    domains = {"", "ai.onnx", *(node.domain for node in all_nodes(proto))}
    remove_where(proto.opset_import, lambda entry: entry.domain not in domains)
