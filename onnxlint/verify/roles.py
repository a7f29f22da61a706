"""What a tensor is for, which decides the values that may be tried in it."""

from collections.abc import Iterable, Iterator, Mapping

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.ranges import Range
from onnxlint.model.graph import Node, Value
from onnxlint.runtime.instrument import RANDOM_OPS
from onnxlint.verify.hard_values import Freedom

# The operands whose values decide how much a node makes or does. Hard ones would fill the memory.
_SIZING = {
    **dict.fromkeys(("Expand", "Tile", "Pad", "OneHot", "Upsample", "CenterCropPad", "AffineGrid"), (1,)),
    **dict.fromkeys(("ConstantOfShape", "HannWindow", "HammingWindow", "BlackmanWindow"), (0,)),
    **dict.fromkeys(("RoiAlign", "MaxRoiPool", "MaxUnpool", "Col2Im", "DFT"), (1, 2)),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    "Loop": (0,),
    "GridSample": (1,),
    "QuantizeLinear": (1,),  # no size, but a scale of 0 has no defined result
}
# Their integer operands after the first are indices, axes or sizes, which not every kernel checks.
_INDEXED = (
    *("Gather", "GatherElements", "GatherND", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Split", "TopK"),
    *("Scatter", "ScatterElements", "ScatterND", "CumSum", "Trilu", "ReverseSequence", "NonMaxSuppression"),
    *("LSTM", "GRU", "RNN", "Attention", "RotaryEmbedding", "TensorScatter", "SplitToSequence"),
)
# With the position of the mask in the contrib op.
_ATTENTION_OPS = {"Attention": 5, "MultiHeadAttention": 5, "GroupQueryAttention": 10}
# Whatever these are given, their results are no larger than a size.
_COUNTING_OPS = ("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression")
_HIGHEST_BIAS = 100


def freedoms(facts: Facts, ranges: Mapping[str, Range], *, is_moderate: bool) -> dict[str, Freedom]:
    """For those of the inputs in `ranges` that may be given hard values."""
    fixed, moderate, masks = steering(facts), _moderate(facts), _masks(facts)
    found = {}
    for name, allowed in ranges.items():
        value = facts.graph.values.get(name)
        if value not in fixed:
            high = min(allowed.high, _HIGHEST_BIAS) if value in masks else allowed.high
            found[name] = Freedom(
                Range(allowed.low, max(high, allowed.low)), is_moderate or value in moderate
            )
    return found


def steering(facts: Facts) -> set[Value]:
    """The tensors whose values end up as sizes, indices or the count of a loop. They stay as they are."""
    return made_from(value for node in facts.nodes for value in _steering_operands(facts, node))


def _moderate(facts: Facts) -> set[Value]:
    """The tensors that end up where an infinite or huge value has no defined result.

    A Cast from float to integer is undefined for them. The products inside a recurrent or attention op
    turn an infinity into NaN, which its kernel then happens to clamp.
    """
    sources = [value for node in facts.nodes_of("LSTM", "GRU", "RNN") for value in node.reads()]
    for node in facts.nodes_of(*_ATTENTION_OPS):
        mask = _mask_of(node)
        sources += [value for value in node.reads() if value is not mask]
    for node in facts.nodes_of("Cast", "CastLike"):
        source, result = node.input(0), facts.types.dtype(node.output())
        if source and facts.types.dtype(source) in dtypes.FLOATS and result not in (*dtypes.FLOATS, "bool"):
            sources.append(source)
    return made_from(sources)


def _masks(facts: Facts) -> set[Value]:
    """What attention ops add to their scores. Minus infinity belongs there, and plus infinity does not."""
    return {mask for node in facts.nodes_of(*_ATTENTION_OPS) if (mask := _mask_of(node))}


def _mask_of(node: Node) -> Value | None:
    return node.input(_ATTENTION_OPS[node.op_type] if node.domain else 3)


def downstream_of_inputs(facts: Facts, *, through_shapes: bool) -> set[str]:
    """The main graph's tensors that depend on the inputs: on their values, or on their shapes as well."""
    found = {value.name for value in facts.graph.inputs if value.initializer is None}
    for node in facts.graph.nodes:
        if node.is_op("Shape", "Size") and not through_shapes:
            continue
        if node.op_type in RANDOM_OPS or any(value.name in found for value in node.reads()):
            found.update(node.proto.output)
    return found


def _steering_operands(facts: Facts, node: Node) -> Iterator[Value]:
    if node.is_op("Loop") and "body" in node.subgraphs:
        yield from node.subgraphs["body"].outputs[:1]
    is_indexed = node.is_op(*_INDEXED) or node.op_type.startswith("Reduce")
    for position, value in enumerate(node.inputs):
        if value is None or node.body:
            continue
        is_index = facts.types.dtype(value) in ("int32", "int64")
        if position in _SIZING.get(node.op_type, ()) or (
            is_index and (node.domain or (is_indexed and position > 0))
        ):
            yield value


def made_from(start: Iterable[Value]) -> set[Value]:
    """These tensors, and those whose values they are computed from."""
    found: set[Value] = set()
    pending = list(start)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += _sources(value)
    return found


def _sources(value: Value) -> list[Value]:
    node, owner = value.producer, value.scope.owner
    if node is None:
        if value.argument:
            return [value.argument]
        return [*owner.reads(), *value.scope.outputs] if owner and value.is_input else []
    if node.is_op(*_COUNTING_OPS) or (node.is_op("TopK") and value is node.output(1)):
        return []
    inner = [node.body] if node.body else list(node.subgraphs.values())
    if node.body or node.is_op("If"):
        position = node.outputs.index(value)
        return [scope.outputs[position] for scope in inner if position < len(scope.outputs)]
    return node.reads() + [result for scope in inner for result in scope.outputs]
