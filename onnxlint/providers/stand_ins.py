"""Keep the CPU build from inlining a function op that it has no kernel for before a provider is asked.

The node is swapped for one that the optimizer treats alike, and swapped back in the result.
"""

from collections.abc import Container
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from onnxlint.facts import Facts
from onnxlint.model.edit import remove_where
from onnxlint.model.graph import Node, index_model
from onnxlint.model.model import Model, nested

_PREFIX = "onnxlint-stand-in"
# The optimizer moves a Transpose through these, so they stand in for each other.
_TRANSPARENT = ("HardSwish", "HardSigmoid", "Relu", "LeakyRelu", "Gelu", "Selu", "Softplus", "Softsign")
# The onnx inside ONNX Runtime infers no shape for these; it learnt to in onnx 1.24.
_WITHOUT_INFERENCE = ("GroupNormalization", "MeanVarianceNormalization")
_SPARE_OPS = ("Acosh", "Asinh", "Atanh", "Cosh", "Sinh", "Acos", "Asin", "Tan")


def insert(model: Model, facts: Facts, nodes: Container[Node]) -> dict[str, NodeProto]:
    """Swap these nodes in `model`, a copy of the one that `facts` describes. Returns them by new name."""
    used = {node.op_type for node in facts.nodes}
    spare = [op_type for op_type in _SPARE_OPS if op_type not in used]
    twins: dict[str, str] = {}  # equal nodes get equal stand-ins, which the optimizer may then merge
    replaced = {}
    for number, (node, twin) in enumerate(zip(facts.nodes, index_model(model).walk(), strict=True)):
        if node not in nodes:
            continue
        name = f"{_PREFIX}-{number}"
        replaced[name] = original = NodeProto()
        original.CopyFrom(twin.proto)
        kind = f"{node.op_type}{list(node.attributes.values())}"
        if _is_transparent(facts, node) and (kind in twins or spare):
            twins[kind] = twins.get(kind) or spare.pop()
            twin.proto.CopyFrom(helper.make_node(twins[kind], original.input, original.output, name))
        else:
            twin.proto.CopyFrom(_opaque(name, original))
    model.proto.graph.input.append(helper.make_tensor_value_info(_PREFIX, TensorProto.BOOL, []))
    return replaced


def _is_transparent(facts: Facts, node: Node) -> bool:
    is_float = facts.types.dtype(node.input(0)) in ("float", "float16")
    return (
        node.is_op(*_TRANSPARENT)
        and is_float
        and node.opset >= 9
        and facts.constants.tensor(node.input(0)) is None
    )


def _opaque(name: str, original: NodeProto) -> NodeProto:
    """An If on an unknown condition. It also returns the node's inputs, which shows their new names."""
    inputs, outputs = [name for name in original.input if name], [name for name in original.output if name]

    def branch(side: str, shapeless_op: str, **attributes: Any) -> GraphProto:
        passed = [f"{name}-{side}-input-{position}" for position in range(len(inputs))]
        made = {output: f"{name}-{side}-{output}" for output in outputs}
        nodes = [
            helper.make_node("Identity", [source], [copy])
            for source, copy in zip(inputs, passed, strict=True)
        ]
        if original.op_type not in _WITHOUT_INFERENCE:
            nodes.append(
                helper.make_node(original.op_type, original.input, [made.get(o, "") for o in original.output])
            )
            nodes[-1].attribute.extend(original.attribute)
        else:  # the branches differ in rank, so ONNX Runtime knows no shape, just as for the op itself
            nodes += [
                helper.make_node(shapeless_op, inputs[:1], [result], **attributes) for result in made.values()
            ]
        results = [ValueInfoProto(name=result) for result in (*made.values(), *passed)]
        return GraphProto(name=f"{name}-{side}", node=nodes, output=results)

    unused = [f"{name}-input-{position}" for position in range(len(inputs))]
    branches: dict[str, Any] = {
        "then_branch": branch("then", "Flatten", axis=0),
        "else_branch": branch("else", "ReduceMax", keepdims=0),
    }
    return helper.make_node("If", [_PREFIX], outputs + unused, name, **branches)


def remove(dump: Model, replaced: dict[str, NodeProto]) -> None:
    """Put the nodes back into the optimized graph."""
    remove_where(dump.proto.graph.input, lambda info: info.name == _PREFIX)
    for graph in nested(dump.proto.graph):
        assert isinstance(graph, GraphProto)
        for node in graph.node:
            if original := replaced.get(node.name):
                made = sum(map(bool, original.output))
                inputs = iter(
                    _passed(node.attribute[0].g, graph, made) if node.op_type == "If" else list(node.input)
                )
                outputs = iter(list(node.output))
                node.CopyFrom(original)
                node.input[:] = [name and next(inputs) for name in original.input]
                node.output[:] = [name and next(outputs) for name in original.output]


def _passed(branch: GraphProto, outer: GraphProto, skip: int) -> list[str]:
    names = [info.name for info in branch.output[skip:]]
    # Constant folding turns the Identity of a constant into an initializer of the branch.
    outer.initializer.extend(tensor for tensor in branch.initializer if tensor.name in names)
    sources = {node.output[0]: node.input[0] for node in branch.node if node.op_type == "Identity"}
    return [sources.get(name, name) for name in names]
