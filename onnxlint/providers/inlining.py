"""Replace function ops, such as HardSwish or Mish, by the simpler ops that their schema defines them as."""

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto

from onnxlint.facts import Facts
from onnxlint.facts.schemas import signature_of
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node

PREFIX = "_inlfunc_"
"""How ONNX Runtime starts the names of what it takes out of a function."""


def function_body(facts: Facts, node: Node) -> FunctionProto | None:
    signature = signature_of(node)
    if signature is None or signature.schema is None or not signature.is_function:
        return None
    schema = signature.schema
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions  # type: ignore[attr-defined]
    version = max((version for version in versions if version <= node.opset), default=None)
    if version is None:
        return None
    if not schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return FunctionProto.FromString(schema.get_function_with_opset_version(version))  # type: ignore[attr-defined]
    types = [(facts.types.of(value) or TypeProto()).SerializeToString() for value in node.inputs]
    proto = node.resolved_proto().SerializeToString()
    body = schema.get_context_dependent_function_with_opset_version(version, proto, types)  # type: ignore[attr-defined]
    return FunctionProto.FromString(body) if body else None


def inline(editor: Editor, node: Node, body: FunctionProto) -> list[NodeProto]:
    """Returns the new nodes, without the constants."""
    names = dict.fromkeys((*body.input, ""), "") | dict(zip(body.input, node.proto.input, strict=False))
    names |= {
        formal: actual for formal, actual in zip(body.output, node.proto.output, strict=False) if actual
    }
    added = []
    for template in body.node:
        proto = _instance(editor, node, template, names)
        editor.add_proto(node, proto)
        if proto.op_type != "Constant":
            added.append(proto)
    editor.remove(node)
    return added


def _instance(editor: Editor, node: Node, template: NodeProto, names: dict[str, str]) -> NodeProto:
    """A node of the body for this call. `names` maps the body's names to the graph's, and grows."""
    proto = NodeProto(op_type=template.op_type, input=[names.get(name, name) for name in template.input])
    proto.output.extend(_defined(editor, node, name, names) for name in template.output)
    proto.name = editor.fresh_name(f"{node.name}/{template.op_type}")
    for attribute in template.attribute:
        given = _resolved(node, attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if given is None:
            continue
        proto.attribute.append(given)
        proto.attribute[-1].name = attribute.name
        if attribute.HasField("g"):
            _instantiate_graph(editor, node, proto.attribute[-1].g, dict(names))
    return proto


def _instantiate_graph(editor: Editor, node: Node, graph: GraphProto, names: dict[str, str]) -> None:
    # Its own names hide those of the function, such as that of the result which it makes.
    for name in [
        *(info.name for info in graph.input),
        *(name for inner in graph.node for name in inner.output),
    ]:
        if name:
            names.pop(name, None)
    for tensor in graph.initializer:
        tensor.name = _defined(editor, node, tensor.name, names)
    for info in graph.input:
        info.name = _defined(editor, node, info.name, names)
    for inner in graph.node:
        instance = _instance(editor, node, inner, names)
        if inner.domain:
            instance.domain = inner.domain
        inner.CopyFrom(instance)
    for info in (*graph.output, *graph.value_info):
        info.name = names.get(info.name, info.name)


def _defined(editor: Editor, node: Node, name: str, names: dict[str, str]) -> str:
    if name not in names:
        names[name] = editor.fresh_name(f"{node.name}/{name}")
    return names[name]


def _resolved(node: Node, name: str) -> AttributeProto | None:
    if name in node.attributes:
        return node.attributes[name]
    signature = signature_of(node)
    declared = signature.schema.attributes.get(name) if signature and signature.schema else None
    return declared.default_value if declared and declared.default_value.type else None
