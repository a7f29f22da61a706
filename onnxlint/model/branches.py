"""Put the nodes of one branch of an If in its place."""

from collections.abc import Collection

from onnx import GraphProto, NodeProto, TensorProto

from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import nested


def hoist(editor: Editor, node: Node, role: str, taken: set[str], private: Collection[str] = ()) -> None:
    """`taken` has the names of the nodes beside the If, and gets those of the new ones.

    The tensors in `private` keep their names, which nothing outside the If has.
    """
    branch = GraphProto()
    branch.CopyFrom(node.attributes[role].g)
    # The other branch may use the same names, and so may later nodes of the outer graph.
    own = [
        *(t.name for t in branch.initializer),
        *(sparse.values.name for sparse in branch.sparse_initializer),
        *(name for inner in branch.node for name in inner.output if name),
    ]
    names = {name: editor.fresh_name(name) for name in own if name not in private}
    made = {name for inner in branch.node for name in inner.output}
    for info, name in zip(branch.output, node.proto.output, strict=False):
        # Identity takes a sequence only from opset 14, and an optional from 16.
        is_tensor = info.type.WhichOneof("value") in (None, "tensor_type")
        if name and not is_tensor and info.name in made:
            names[info.name] = name
            made.remove(info.name)
    for body in nested(branch):
        assert isinstance(body, GraphProto)
        for inner in body.node:
            inner.input[:] = [names.get(name, name) for name in inner.input]
            inner.output[:] = [names.get(name, name) for name in inner.output]
        for info in (*body.input, *body.output, *body.value_info):
            info.name = names.get(info.name, info.name)
        for tensor in (*body.initializer, *(sparse.values for sparse in body.sparse_initializer)):
            tensor.name = names.get(tensor.name, tensor.name)
    for tensor in branch.initializer:
        editor.define_constant(node, TensorProto.FromString(tensor.SerializeToString()))
    editor.model.proto.graph.sparse_initializer.extend(branch.sparse_initializer)
    for inner in branch.node:
        proto = NodeProto.FromString(inner.SerializeToString())
        proto.name = editor.fresh_name(proto.name) if proto.name and proto.name in taken else proto.name
        taken.add(proto.name)
        editor.add_proto(node, proto)
    for info, name in zip(branch.output, node.proto.output, strict=False):
        if name and name != info.name:
            editor.add(node, "Identity", [info.name], name, outputs=[name])
    editor.remove(node)
