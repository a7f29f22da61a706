"""The shapes of ops outside the standard domain, as far as onnx-shape-inference can be believed on them."""

import math
from collections.abc import Callable

from onnxlint.facts import kernel_shapes
from onnxlint.facts.kernel_shapes import Op
from onnxlint.facts.known import Outline, unproven
from onnxlint.model.graph import Node

_MICROSOFT = "com.microsoft"
_LATEST = 22
# The contrib ops for which onnx-shape-inference is right, given the corrections below.
_INFERRED_WELL = frozenset(
    """Attention BiasAdd BiasGelu EmbedLayerNormalization FastGelu FusedMatMul Gelu GemmFastGelu GroupNorm
    GroupQueryAttention MatMulNBits MoE MultiHeadAttention QAttention QEmbedLayerNormalization QGemm
    QLinearAdd QLinearConcat QLinearConv QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax
    QLinearWhere QMoE QuickGelu RotaryEmbedding SkipGroupNorm SkipLayerNormalization
    SkipSimplifiedLayerNormalization TransposeMatMul""".split()  # noqa: SIM905
)
_SHAPED_LIKE = {
    "DequantizeLinear": "Relu",
    "QuantizeLinear": "Relu",
    "DynamicQuantizeLSTM": "LSTM",
    "DynamicQuantizeMatMul": "MatMul",
    "MatMulIntegerToFloat": "MatMul",
    "FusedConv": "Conv",
    "FusedGemm": "Gemm",
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
}


def inferred_like(node: Node) -> tuple[str, str, int] | None:
    """The domain, op and version to ask onnx-shape-inference about; None where it only guesses."""
    if node.domain != _MICROSOFT:
        return node.domain, node.op_type, node.opset or 1
    if node.op_type in _SHAPED_LIKE and not node.attribute("channels_last"):
        return "", _SHAPED_LIKE[node.op_type], _LATEST
    moves_batch = node.attribute("transBatchA") or node.attribute("transBatchB")
    return (node.domain, node.op_type, 1) if node.op_type in _INFERRED_WELL and not moves_batch else None


def _length_is_unproven(op: Op, axis: int) -> Outline:
    if op.inferred is None:
        return None
    dims = list(op.inferred)
    dims[axis] = unproven(dims[axis])
    return dims


def _group_query_attention(op: Op) -> Outline:
    """The new cache is as long as the old one or as an input says, whichever is more."""
    if op.position == 0:
        return op.inferred
    past, total = op.input(3).shape, op.input(6).elements
    if op.position > 2 or op.inferred is None:
        return None
    if past and total and isinstance(past[2], int) and isinstance(total[0], int):
        return [*op.inferred[:2], max(past[2], total[0]), op.inferred[3]]
    return _length_is_unproven(op, 2)


def _multi_head_attention(op: Op) -> Outline:
    """The library is right for a query, a key and a value of rank 3 and one width."""
    query, key, value = (op.input(position).shape for position in range(3))
    if query is None or op.inferred is None or op.position > 2:
        return None
    is_plain = key is not None and value is not None and len(query) == len(key) == len(value) == 3
    if op.position == 0:
        return op.inferred if is_plain or len(query) == 5 else _length_is_unproven(op, -1)
    has_past = op.has(6) and (op.input(6).shape is None or op.has(8))
    if is_plain and not has_past and op.position == 1:
        return op.inferred
    return [*op.inferred[:2], *map(unproven, op.inferred[2:])]


def _attention(op: Op) -> Outline:
    """Without the shapes of all its operands, the library takes them for absent."""
    is_known = all(known is None or known.shape is not None for known in op.inputs)
    if not is_known:
        return None
    is_width_known = op.input(2 if op.has(2) else 1).static is not None
    return op.inferred if op.position == 0 and is_width_known else _length_is_unproven(op, -1)


def _quantized_pool(op: Op) -> Outline:
    return kernel_shapes.CORRECTIONS["AveragePool"](op)


def _quantized_gather(op: Op) -> Outline:
    """The last axis may hold several values in a byte."""
    data, indices = op.input(0).shape, op.input(1).shape
    if data is None or indices is None:
        return None
    axis = range(len(data))[op.node.attribute("gather_axis", 0)]
    dims = (*data[:axis], *indices, *data[axis + 1 :])
    return [*dims[:-1], None]


def _four_bit_matmul(op: Op) -> Outline:
    data = op.input(0).shape
    return [*data[:-1], op.node.attribute("N")] if data and op.node.attribute("transB", 1) else None


def _feature_extractor(op: Op) -> Outline:
    """It takes all the indices as one list, and a list of features as one row."""
    data, indices = op.input(0).shape, op.input(1).static
    if not data:
        return None
    return [*(data[:-1] or [1]), None if indices is None else math.prod(indices)]


CORRECTIONS: dict[tuple[str, str], Callable[[Op], Outline]] = {
    (_MICROSOFT, "Attention"): _attention,
    (_MICROSOFT, "GatherBlockQuantized"): _quantized_gather,
    (_MICROSOFT, "GroupQueryAttention"): _group_query_attention,
    (_MICROSOFT, "MatMulBnb4"): _four_bit_matmul,
    (_MICROSOFT, "MultiHeadAttention"): _multi_head_attention,
    (_MICROSOFT, "QAttention"): _attention,
    (_MICROSOFT, "QLinearAveragePool"): _quantized_pool,
    ("ai.onnx.ml", "ArrayFeatureExtractor"): _feature_extractor,
}
