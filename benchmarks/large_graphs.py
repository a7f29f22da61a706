"""Make a large model out of a small example."""

from itertools import pairwise, product

import onnx
from onnx import helper

from onnxlint.model.edit import remove_where
from onnxlint.model.model import nested

# After an Identity, ONNX Runtime merges the copies into one.
_NEGATED = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64)


def numbered(name: str, copy: int) -> str:
    """The original is copy 0. An empty name marks an operand that is left out."""
    return f"{name}#{copy}" if name and copy else name


def repeated(example: onnx.ModelProto, nodes: int) -> onnx.ModelProto:
    """A copy reads the output of the one before where that fits, and else the inputs one step further on."""
    large = onnx.ModelProto()
    large.CopyFrom(example)
    stored = {tensor.name for tensor in example.graph.initializer}
    # One large constant for each copy would be past the limit on folding.
    made_once = {node.output[0] for node in example.graph.node if node.op_type == "ConstantOfShape"}
    # A rule knows a switch only while it comes straight from the caller.
    shared = made_once | {info.name for info in example.graph.input if _is_switch(info)} - stored
    fed = {i.name: i.type.tensor_type.elem_type for i in example.graph.input if i.name not in stored | shared}
    size = sum(len(body.node) for body in nested(example.graph)) + len(fed) - len(made_once)
    pairs = product(example.graph.input, example.graph.output)
    joined = next(((i.name, o.name) for i, o in pairs if i.type == o.type), ("", ""))
    for number in range(1, nodes // size):
        copy = onnx.GraphProto()
        copy.CopyFrom(example.graph)
        remove_where(copy.node, lambda node: not made_once.isdisjoint(node.output))
        for graph in nested(copy):
            for item in (*graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
                item.name = numbered(item.name, number)
            for names in (names for node in graph.node for names in (node.input, node.output)):
                names[:] = [name if name in shared else numbered(name, number) for name in names]
        for name, dtype in fed.items():
            op_type = "Neg" if dtype in _NEGATED else "Identity"
            before = numbered(joined[1] if name == joined[0] else name, number - 1)
            large.graph.node.add(op_type=op_type, input=[before], output=[f"{name}#{number}"])
        large.graph.input.extend(info for info in copy.input if info.name.rpartition("#")[0] in stored)
        copy.ClearField("input")
        if joined[1] and len(copy.output) == 1:
            large.graph.ClearField("output")
        large.graph.MergeFrom(copy)
    return large


def after_chain(example: onnx.ModelProto, nodes: int) -> onnx.ModelProto:
    """The example only once, with its first input passed through a long chain of Negs."""
    large = onnx.ModelProto()
    large.CopyFrom(example)
    first = large.graph.input[0]
    names = [f"{first.name}#{number}" for number in range(nodes)] + [first.name]
    first.name = names[0]
    large.graph.ClearField("node")
    large.graph.node.extend(helper.make_node("Neg", [a], [b]) for a, b in pairwise(names))
    large.graph.node.extend(example.graph.node)
    return large


def _is_switch(info: onnx.ValueInfoProto) -> bool:
    return [dim.dim_value for dim in info.type.tensor_type.shape.dim] == [1]


def in_branch(model: onnx.ModelProto) -> onnx.ModelProto:
    """As in a merged decoder: the nodes are in both branches of an If, and the weights are outside."""
    wrapped = onnx.ModelProto()
    wrapped.CopyFrom(model)
    graph = wrapped.graph
    branch = onnx.GraphProto(name="branch", node=graph.node, output=graph.output, value_info=graph.value_info)
    for field in ("node", "value_info"):
        graph.ClearField(field)
    for info in graph.output:
        info.name += "#chosen"
    graph.input.append(helper.make_tensor_value_info("#choice", onnx.TensorProto.BOOL, []))
    outputs = [info.name for info in graph.output]
    graph.node.append(helper.make_node("If", ["#choice"], outputs, then_branch=branch, else_branch=branch))
    return wrapped
