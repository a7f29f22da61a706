"""Keep the CPU build from inlining a function op that it has no kernel for before a provider is asked.

The node is swapped for one that the optimizer treats alike, and swapped back in the result. Where the
optimizer would move a Transpose through it, that is a twin op. Any other hides inside an If.
"""

from collections.abc import Container
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from onnxlint.facts import Facts
from onnxlint.facts.schemas import signature_of
from onnxlint.model.edit import remove_where
from onnxlint.model.graph import Node, Value, index_model
from onnxlint.model.model import Model, nested
from onnxlint.ort.kernels import matches_kernel
from onnxlint.releases import Release

_PREFIX = "onnxlint-stand-in"
# onnx allows any attribute that starts like this. It keeps twins of different ops from being merged.
_KIND = "__onnxlint_kind"
_ELEMENTWISE = (
    *("Relu", "LeakyRelu", "ThresholdedRelu", "Selu", "Celu", "Elu", "Gelu"),
    *("HardSigmoid", "HardSwish", "Softplus", "Softsign", "Shrink"),
)
_REDUCTIONS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
# These twins take the node's own attributes, which the optimizer changes as it moves a Transpose.
_TWINS_WITH_AXES = {"Softmax": "Hardmax", "LogSoftmax": "Hardmax"} | dict.fromkeys(_REDUCTIONS, "ReduceProd")
_TWINS = {
    **dict.fromkeys(_ELEMENTWISE, "Acosh"),
    **_TWINS_WITH_AXES,
    "PRelu": "Min",
    "Clip": "Min",
    "CastLike": "Clip",  # a Transpose moves through the first input alone
    "GreaterOrEqual": "Greater",
    "LessOrEqual": "Greater",
}
_FIRST_OPSET_WITH_TWINS = 9
_TRANSPOSED_SINCE = {"Gelu": 23, "Elu": 30}
_CLIP_VERSION = 13
# The onnx inside ONNX Runtime infers no shape for these; it learnt to in onnx 1.24.
_WITHOUT_INFERENCE = ("GroupNormalization", "MeanVarianceNormalization")


def insert(model: Model, facts: Facts, nodes: Container[Node], release: Release) -> dict[str, NodeProto]:
    """Swap these nodes in `model`, a copy of the one that `facts` describes. Returns them by new name."""
    replaced, foldable = {}, _foldable(facts)
    for number, (node, copy) in enumerate(zip(facts.nodes, index_model(model).walk(), strict=True)):
        if node not in nodes:
            continue
        name = f"{_PREFIX}-{number}"
        replaced[name] = original = NodeProto()
        original.CopyFrom(copy.proto)
        if _has_twin(facts, node, release, foldable):
            copy.proto.CopyFrom(_twin(name, node))
        else:
            copy.proto.CopyFrom(_opaque(name, original))
    model.proto.graph.input.append(helper.make_tensor_value_info(_PREFIX, TensorProto.BOOL, []))
    return replaced


def kind_of(node: Node) -> str:
    """The same for nodes that compute the same from the same inputs, with or without default attributes."""
    signature = signature_of(node)
    declared = signature.schema.attributes if signature and signature.schema else {}
    given = {name: each.default_value for name, each in declared.items() if each.default_value.type}
    given |= node.attributes
    values = {name: helper.get_attribute_value(given[name]) for name in sorted(given)}
    return f"{node.op_type}{values}{[bool(name) for name in node.proto.input]}"


def _foldable(facts: Facts) -> set[Value]:
    """The values that depend on constants and static shapes alone."""
    found: set[Value] = set()
    for node in facts.nodes:
        found.update(value for value in node.reads() if facts.constants.tensor(value) is not None)
        is_static_shape = node.is_op("Shape") and facts.shapes.static(node.input(0)) is not None
        if is_static_shape or found.issuperset(node.reads()):
            found.update(filter(None, node.outputs))
    return found


def _has_twin(facts: Facts, node: Node, release: Release, foldable: set[Value]) -> bool:
    dtype = facts.types.dtype(node.input(0))
    if node.op_type not in _TWINS or node.opset < _FIRST_OPSET_WITH_TWINS:
        return False
    if release.minor < _TRANSPOSED_SINCE.get(node.op_type, 0):
        return False
    if node.op_type == "PRelu" and None in (facts.types.shape(node.input(0)) or ())[-3:-2]:
        return False  # the twin would learn the number of channels from the slope
    if node.op_type == "CastLike" and not _passes_for_clip(facts, node, release, foldable):
        return False
    # A twin has a kernel, so it would be folded where the node itself is not.
    return dtype in ("float", "float16") and node.input(0) not in foldable


def _passes_for_clip(facts: Facts, node: Node, release: Release, foldable: set[Value]) -> bool:
    """A Clip needs operands of one type and a kernel for it, and with a constant bound it may be fused."""
    dtype = facts.types.dtype(node.input(0)) or ""
    if dtype != facts.types.dtype(node.input(1)) or node.input(1) in foldable:
        return False
    return matches_kernel("", "Clip", _CLIP_VERSION, {"T": dtype}, release)


def _twin(name: str, node: Node) -> NodeProto:
    inputs = [name for name in node.proto.input if name]
    twin = helper.make_node(_TWINS[node.op_type], inputs, node.proto.output, name)
    if node.op_type in _TWINS_WITH_AXES:
        twin.attribute.extend(node.proto.attribute)
        twin.attribute.append(helper.make_attribute(_KIND, node.op_type))
    else:
        twin.attribute.append(helper.make_attribute(_KIND, kind_of(node)))
    return twin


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


def remove(dump: Model, replaced: dict[str, NodeProto]) -> dict[str, str]:
    """Put the nodes back into the optimized graph. Returns the names of the Ifs, by first output."""
    remove_where(dump.proto.graph.input, lambda info: info.name == _PREFIX)
    hidden = {}
    for graph in nested(dump.proto.graph):
        assert isinstance(graph, GraphProto)
        for node in graph.node:
            original = replaced.get(node.name)
            if original is None:
                continue
            if node.op_type == "If":
                hidden[node.output[0]] = node.name
                _from_opaque(node, original, graph)
            else:
                _from_twin(node, original)
    return hidden


def _from_twin(node: NodeProto, original: NodeProto) -> None:
    restored = NodeProto()
    restored.CopyFrom(original)
    restored.input[:], restored.output[:] = node.input, node.output
    if original.op_type == "Clip":  # its twin has no gap for a bound that is left out
        inputs = iter(node.input)
        restored.input[:] = [name and next(inputs) for name in original.input]
    if original.op_type in _TWINS_WITH_AXES:
        del restored.attribute[:]
        restored.attribute.extend(each for each in node.attribute if each.name != _KIND)
    node.CopyFrom(restored)


def _from_opaque(node: NodeProto, original: NodeProto, graph: GraphProto) -> None:
    made = sum(map(bool, original.output))
    inputs, outputs = iter(_passed(node.attribute[0].g, graph, made)), iter(list(node.output))
    node.CopyFrom(original)
    node.input[:] = [name and next(inputs) for name in original.input]
    node.output[:] = [name and next(outputs) for name in original.output]


def _passed(branch: GraphProto, outer: GraphProto, skip: int) -> list[str]:
    names = [info.name for info in branch.output[skip:]]
    # Constant folding turns the Identity of a constant into an initializer of the branch.
    outer.initializer.extend(tensor for tensor in branch.initializer if tensor.name in names)
    sources = {node.output[0]: node.input[0] for node in branch.node if node.op_type == "Identity"}
    return [sources.get(name, name) for name in names]
