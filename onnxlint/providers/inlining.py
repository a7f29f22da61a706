"""Replace function ops, such as HardSwish or Mish, by the simpler ops that their schema defines them as."""

from collections.abc import Iterable

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto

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

    def renamed(local_names: Iterable[str]) -> list[str]:
        for name in local_names:
            if name not in names:
                names[name] = editor.fresh_name(f"{node.name}/{name}")
        return [names[name] for name in local_names]

    added = []
    for template in body.node:
        proto = NodeProto(
            op_type=template.op_type, input=renamed(template.input), output=renamed(template.output)
        )
        proto.name = editor.fresh_name(f"{node.name}/{template.op_type}")
        for attribute in template.attribute:
            if (
                given := _resolved(node, attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            ) is not None:
                proto.attribute.append(given)
                proto.attribute[-1].name = attribute.name
        editor.add_proto(node, proto)
        added += [proto] * (proto.op_type != "Constant")
    editor.remove(node)
    return added


def _resolved(node: Node, name: str) -> AttributeProto | None:
    if name in node.attributes:
        return node.attributes[name]
    signature = signature_of(node)
    declared = signature.schema.attributes.get(name) if signature and signature.schema else None
    return declared.default_value if declared and declared.default_value.type else None
