"""Put the nodes of one branch in the place of an If."""

from onnx import GraphProto, NodeProto, TensorProto

from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import nested


def hoist(editor: Editor, node: Node, role: str) -> None:
    branch = GraphProto()
    branch.CopyFrom(node.attributes[role].g)
    # The other branch may use the same names, and so may later nodes of the outer graph.
    own = [
        *(t.name for t in branch.initializer),
        *(name for inner in branch.node for name in inner.output if name),
    ]
    names = {name: editor.fresh_name(name) for name in own}
    for body in nested(branch):
        assert isinstance(body, GraphProto)
        for inner in body.node:
            inner.input[:] = [names.get(name, name) for name in inner.input]
            inner.output[:] = [names.get(name, name) for name in inner.output]
        for info in (*body.output, *body.value_info):
            info.name = names.get(info.name, info.name)
    for tensor in branch.initializer:
        stored = TensorProto.FromString(tensor.SerializeToString())
        stored.name = names[tensor.name]
        editor.define_constant(node, stored)
    taken = {other.proto.name for other in node.scope.nodes}
    for inner in branch.node:
        proto = NodeProto.FromString(inner.SerializeToString())
        proto.name = editor.fresh_name(proto.name) if proto.name and proto.name in taken else proto.name
        editor.add_proto(node, proto)
    for info, name in zip(branch.output, node.proto.output, strict=False):
        if name:
            editor.add(node, "Identity", [info.name], name, outputs=[name])
    editor.remove(node)
