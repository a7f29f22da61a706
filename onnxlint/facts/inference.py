"""onnx's inference for one node. Layers repeat, and so do the passes over a model, so answers are kept."""

from collections.abc import Hashable, Mapping

import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper

from onnxlint.facts.schemas import Signature
from onnxlint.model.graph import Node

_MOST_ANSWERS = 10_000
_answers: dict[Hashable, list[TypeProto | None]] = {}


class InferenceFailure(Exception):
    """onnx's inference objects to a node."""


def infer_with_onnx(
    node: Node, signature: Signature, inputs: dict[str, TypeProto], data: Mapping[str, TensorProto]
) -> dict[str, TypeProto]:
    """The output types, which the caller must not change; nothing for a contrib op."""
    if signature.schema is None:
        return {}
    question = _question(node, inputs, data)
    if (answer := _answers.get(question)) is None:
        inferred = _ask(node, signature.schema, inputs, data)
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        answer = _answers[question] = [inferred.get(v.name) if v else None for v in node.outputs]
    return {value.name: found for value, found in zip(node.outputs, answer, strict=True) if value and found}


def _question(node: Node, inputs: dict[str, TypeProto], data: Mapping[str, TensorProto]) -> Hashable:
    """All that inference looks at, without the names."""
    names = ["" if value is None or value.is_omitted else value.name for value in node.inputs]
    return (
        outline_of(node),
        tuple([inputs[name].SerializeToString() if name else None for name in names]),
        tuple([content_of(data[name]) if name in data else None for name in names]),
    )


def outline_of(node: Node) -> Hashable:
    """The node without its names and inputs."""
    attributes = [
        (a.name, a.type, a.t.data_type, *a.t.dims) if a.HasField("t") else a.SerializeToString()
        for a in node.attributes.values()
    ]
    outputs = tuple(map(bool, node.outputs))
    return node.op_type, node.domain, node.opset, len(node.proto.attribute), tuple(attributes), outputs


def content_of(tensor: TensorProto) -> Hashable:
    if raw := tensor.raw_data:
        return tensor.data_type, *tensor.dims, raw
    unnamed = TensorProto()
    unnamed.CopyFrom(tensor)
    unnamed.ClearField("name")
    return unnamed.SerializeToString()


def _ask(
    node: Node, schema: onnx.defs.OpSchema, inputs: dict[str, TypeProto], data: Mapping[str, TensorProto]
) -> dict[str, TypeProto]:
    proto = node.resolved_proto()
    if proto.domain != node.domain or any(value and value.is_omitted for value in node.inputs):
        names = ["" if value is None or value.is_omitted else value.name for value in node.inputs]
        proto = NodeProto(
            op_type=node.op_type,
            domain=node.domain,
            input=names,
            output=proto.output,
            attribute=proto.attribute,
        )
    opsets = [helper.make_opsetid(domain, version) for domain, version in node.scope.opsets.items()]
    try:
        return onnx.shape_inference.infer_node_outputs(schema, proto, inputs, dict(data), None, opsets)
    except Exception as error:  # onnx's C++ raises many kinds
        raise InferenceFailure(str(error)) from error
