"""One node at another opset: the same op, its successor, or the function that ONNX defines it as."""

from onnx import FunctionProto

from onnxlint.facts import Facts
from onnxlint.facts.schemas import Signature, find_signature, signature_of
from onnxlint.fixers import opset_steps
from onnxlint.fixers.preconditions import NotApplicable
from onnxlint.fixers.spelling import REDUCTIONS, Spelling, conform
from onnxlint.fixers.step import Step
from onnxlint.model.graph import Node, Value
from onnxlint.ort.versions import OLDEST_OPSET
from onnxlint.providers import inlining

# Each deprecated op, with the one that took its place and the opset at which it did.
_SUCCESSORS = {"Scatter": ("ScatterElements", 11), "Upsample": ("Resize", 10)}
_NEGATIVE_AXES_SINCE = 11
_TAKE_AXES = (
    *REDUCTIONS,
    *("ArgMax", "ArgMin", "Compress", "Concat", "Flatten", "Hardmax", "LogSoftmax", "Softmax", "Slice"),
    *("Split", "Squeeze", "Unsqueeze"),
)
# Ops whose definitions compute what they do. Those of ReduceLogSumExp and LayerNormalization overflow or
# cancel where a kernel does not, and that of AffineGrid fails on a batch of one.
_WELL_DEFINED = (
    *("Attention", "BlackmanWindow", "CastLike", "CausalConvWithState", "Celu", "CenterCropPad"),
    *("DepthToSpace", "FlexAttention", "GeGLU", "Gelu", "Gemm", "GreaterOrEqual", "GroupNormalization"),
    *("GroupedMatMul", "HammingWindow", "HannWindow", "HardSwish", "LessOrEqual", "LinearAttention", "Mish"),
    *("NegativeLogLikelihoodLoss", "Pack", "RMSNormalization", "RotaryEmbedding", "SoftmaxCrossEntropyLoss"),
    *("SpaceToDepth", "SwiGLU", "Swish", "Unpack"),
)
_MVN_DEFINED_SINCE = 29  # before, its definition adds an epsilon that the kernel does not


def spelling_at(facts: Facts, node: Node, opset: int) -> Spelling:
    spelling, old, source = Spelling.of(node), signature_of(node), node.opset
    if old is None:
        return spelling
    versions = _versions_between(node.domain, node.op_type, source, opset)
    steps = [(node.op_type, version) for version in versions]
    successor, since = _SUCCESSORS.get(node.op_type, ("", 0))
    if successor and not node.domain and opset >= since:
        source = min(source, since - 1)  # a deprecated op is spelled as it last was
        steps = [
            (node.op_type, version) for version in _versions_between("", node.op_type, source, since - 1)
        ]
        steps += [(successor, version) for version in _versions_between("", successor, since, opset)]
        _succeed(facts, node, spelling, successor)
    new = find_signature(node.domain, spelling.op_type, opset)
    if new and new.since == old.since and not spelling.is_changed:
        return spelling
    if new is None or (new.schema and new.schema.deprecated):
        raise NotApplicable(f"an op that opset {opset} has")
    if not node.domain and opset < min(source, OLDEST_OPSET):
        raise NotApplicable("an opset that ONNX Runtime supports")
    for op_type, version in steps:
        opset_steps.take(Step(facts, node, spelling, opset, source), op_type, version)
    if _type_errors(facts, node, spelling, new) - _type_errors(facts, node, Spelling.of(node), old):
        raise NotApplicable(f"types that opset {opset} allows")
    if spelling.replacement is None:
        conform(facts, node, spelling, new)
        if node.is_op(*_TAKE_AXES) and opset < _NEGATIVE_AXES_SINCE <= source:
            _count_axes_from_front(facts, node, spelling)
    if spelling.is_changed and node.subgraphs:
        raise NotApplicable("no change to a node with subgraphs")
    return spelling


def successor_of(facts: Facts, node: Node) -> Spelling:
    """For an op that the model's opset has deprecated."""
    if node.domain or node.op_type not in _SUCCESSORS:
        raise NotApplicable("a deprecated op")
    return spelling_at(facts, node, node.opset)


def definition(facts: Facts, node: Node) -> FunctionProto:
    is_new_mvn = node.is_op("MeanVarianceNormalization") and node.opset >= _MVN_DEFINED_SINCE
    is_well_defined = node.op_type in _WELL_DEFINED or is_new_mvn
    body = inlining.function_body(facts, node) if is_well_defined else None
    if body is None:
        raise NotApplicable("a definition that computes what the op does")
    return body


def _versions_between(domain: str, op_type: str, source: int, opset: int) -> list[int]:
    """Those of the op whose step lies on the way, in the order in which they are met."""
    low, high = sorted((source, opset))
    versions = []
    while (signature := find_signature(domain, op_type, high)) and signature.since > low:
        versions.append(signature.since)
        high = signature.since - 1
    return versions[::-1] if opset > source else versions


def _succeed(facts: Facts, node: Node, spelling: Spelling, successor: str) -> None:
    last = find_signature("", node.op_type, _SUCCESSORS[node.op_type][1] - 1)
    assert last
    conform(facts, node, spelling, last)
    spelling.op_type, spelling.is_changed = successor, True


def _type_errors(facts: Facts, node: Node, spelling: Spelling, signature: Signature) -> set[Value]:
    """The values whose types the schema does not allow, alone or together."""
    places = [] if node.is_op("Constant") else [*zip(node.outputs, signature.outputs, strict=False)]
    for position, item in enumerate(spelling.inputs):
        is_variadic = signature.inputs and signature.inputs[-1].option == "variadic"
        if isinstance(item, Value) and (position < len(signature.inputs) or is_variadic):
            places.append((item, signature.inputs[min(position, len(signature.inputs) - 1)]))
    errors, bound = set(), dict[str, str]()
    for value, formal in places:
        name = facts.types.certain_dtype(value)
        is_idle_mask = node.is_op("Dropout") and value is node.output(1)
        if value is None or name is None or is_idle_mask:
            continue
        is_mixed = formal.is_homogeneous and bound.setdefault(formal.type, name) != name
        if is_mixed or name not in signature.allowed(formal.type):
            errors.add(value)
    return errors


def _count_axes_from_front(facts: Facts, node: Node, spelling: Spelling) -> None:
    for name in ("axis", "axes"):
        given = spelling.get(name, [])
        axes = given if isinstance(given, list) else [given]
        if min(axes, default=0) >= 0:
            continue
        shape = facts.shapes.of(node.input(0))
        if shape is None:
            raise NotApplicable("a proven rank for a negative axis")
        rank = len(shape) + len(axes) if node.is_op("Unsqueeze") else len(shape)
        counted = [axis + rank if axis < 0 else axis for axis in axes]
        spelling.set(name, counted if name == "axes" else counted[0])
