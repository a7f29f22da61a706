"""One node for each entry in the table of kernel faults, beside near misses, with what it should give."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import helper, numpy_helper

from onnxlint.runtime.child.standard import evaluator

ML, CONTRIB = "ai.onnx.ml", "com.microsoft"
_chance = np.random.default_rng(0)


@dataclass
class Fed:
    """An operand that is an input of the model. Any other is a constant."""

    array: np.ndarray


class Case:
    def __init__(self, op_type, *operands, opset=17, outputs=1, domain="", gives=None, **attributes):
        """`gives` is the truth where onnx's evaluator has none, or a wrong one."""
        names = ["" if operand is None else f"x{at}" for at, operand in enumerate(operands)]
        given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
        self.feeds = {name: operand.array for name, operand in given.items() if isinstance(operand, Fed)}
        constants = [numpy_helper.from_array(np.asarray(given[n]), n) for n in given if n not in self.feeds]
        results = [f"y{at}" for at in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, "node", domain=domain, **attributes)],
            "case",
            [_declared(name, array) for name, array in self.feeds.items()],
            list(map(helper.make_empty_tensor_value_info, results)),
            constants,
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(ML, 3), helper.make_opsetid(CONTRIB, 1)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        self._gives = gives
        self.name = f"{op_type} {[np.shape(getattr(each, 'array', each)) for each in operands]} {attributes}"

    @cached_property
    def truth(self):
        if self._gives is not None:
            return [np.asarray(each) for each in self._gives]
        return [np.asarray(each) for each in evaluator(self.model).run(None, self.feeds)]


def _declared(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def floats(*shape, dtype="float32"):
    return Fed(np.asarray(_chance.standard_normal(shape)).astype(dtype))


def small(*shape, dtype="uint8"):
    return Fed(_chance.integers(0, 20, shape).astype(dtype))


def fed(values, dtype="int64"):
    return Fed(np.array(values, dtype))


def f32(*values):
    return np.array(values, np.float32)


def pool(op_type, sizes, opset=18, **attributes):
    return Case(op_type, floats(1, 2, *sizes), opset=opset, **attributes)


def transposed(rank, **attributes):
    return Case(
        "ConvTranspose", floats(1, 2, *[4] * rank), floats(2, 2, *[3] * rank), floats(2), **attributes
    )


def windows():
    rounded = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1}
    for opset in (18, 19):
        yield pool("AveragePool", [6], opset, **rounded)
        yield pool("AveragePool", [7], opset, **rounded)
        yield pool("AveragePool", [5, 5], opset, kernel_shape=[3, 3], pads=[0, 0, 1, 1], count_include_pad=1)
    yield pool("MaxPool", [5], kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    yield pool("MaxPool", [7], kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    yield pool("MaxPool", [6], kernel_shape=[1], strides=[2], auto_pad="SAME_UPPER")
    yield pool("LpPool", [8], kernel_shape=[1], strides=[4], auto_pad="SAME_UPPER")
    yield pool("AveragePool", [9], 19, kernel_shape=[2], dilations=[3], pads=[2, 2])
    yield Case("GlobalAveragePool", floats(1, 2, 2, 2, 2, 2))
    unpooled = np.zeros((1, 1, 3, 4), np.float32)
    unpooled.flat[[0, 2, 8, 10]] = 1
    values, places = fed(np.ones((1, 1, 2, 2)), "float32"), [[[[0, 2], [8, 10]]]]
    yield Case(
        "MaxUnpool", values, places, [1, 1, 3, 4], kernel_shape=[2, 2], strides=[2, 2], gives=[unpooled]
    )
    yield Case("Conv", floats(1, 1, 8), floats(1, 1, 1), strides=[4], auto_pad="SAME_UPPER")
    yield transposed(1, dilations=[2], output_padding=[1])
    yield transposed(2, dilations=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1])
    yield transposed(2, strides=[2, 2], output_padding=[1, 1])
    yield transposed(1, strides=[2], output_padding=[2])
    yield transposed(2, strides=[2, 2], output_shape=[11, 11])
    yield transposed(1, strides=[4], auto_pad="SAME_UPPER")


def resizing():
    image, transform = floats(1, 1, 5, 6), "coordinate_transformation_mode"
    roi = f32(0, 0, 0.2, 0.2, 1, 1, 0.7, 1.2)
    yield Case("Resize", image, roi, None, [1, 1, 5, 4], mode="linear", **{transform: "tf_crop_and_resize"})
    yield Case("Resize", image, None, f32(2, 3), opset=18, axes=[-1, -2])
    yield Case("Resize", floats(1, 2, 3, 3, 3), None, f32(1, 1, 2, 2, 2), mode="cubic")
    yield Case("Resize", floats(1, 4, 4, 2), None, f32(1, 2, 2, 1), mode="cubic")
    yield Case("Resize", floats(1, 6, 6, 2), None, f32(1, 0.5, 0.5, 1), opset=18, mode="cubic", antialias=1)
    yield Case("Resize", fed(np.full((1, 1, 2, 2), 7), "uint8"), None, f32(1, 1, 2, 2), mode="cubic")
    yield Case("Resize", floats(1, 20), None, None, [1, 6], nearest_mode="round_prefer_ceil")
    for size in (64, 52):
        yield Case(
            "Resize", floats(1, 26), None, None, [1, size], nearest_mode="floor", **{transform: "asymmetric"}
        )
    yield Case("GridSample", floats(1, 1, 3), floats(1, 2, 1), opset=20)


def integers():
    for limit in (2**32 - 1, 2**31 - 1, 2**63 - 1):
        yield Case("Min", fed([1, 2, 3, 0]), limit)
    yield Case("Min", fed([1]), 2**32 - 1)
    yield Case("Max", fed([-1, 2, -3, 0]), -(2**32))
    yield Case("Clip", fed([1, 2, 3, 4]), 0, 2**32 - 1)
    yield Case("ReduceMax", [1, 2**32 - 1, 3, 5, 7, 2, 2, 2])
    yield Case("Mod", fed([2**53 + 1, -(2**62) - 3]), 10, fmod=1)
    yield Case("ReduceSum", [[2**60 + 1, 2], [1, 5]], [0])
    yield Case("Pow", fed([3, 7]), 21)
    yield Case("BitShift", fed([1, 5], "uint32"), np.uint32([32, 3]), direction="LEFT")


def reductions():
    x, nothing = floats(2, 3), np.zeros(0, np.int64)
    yield Case("ReduceSum", x, opset=18, noop_with_empty_axes=1, gives=[x.array])
    yield Case("ReduceL1", x, nothing, opset=18, noop_with_empty_axes=1, gives=[abs(x.array)])
    yield Case("ReduceMax", floats(2, 0, 3), [1], opset=18)
    yield Case("ReduceMax", fed(np.zeros((2, 0)), bool), [1], opset=20)
    yield Case("ArgMax", floats(0, 3), axis=-1, keepdims=0)
    yield Case("Gemm", floats(2, 0), floats(0, 3))
    yield Case("Einsum", floats(2, 3, 4), equation="ijk->ki")
    yield Case("Einsum", floats(2, 3, 4), equation="ijk->ik")
    yield Case("Einsum", floats(5, 2, 2, 3), floats(2, 3, 4), equation="...ij,...jk->...ik")
    yield Case("Einsum", x, equation="Ba")


def layout():
    yield Case("Pad", fed([1, 2, 3], "float32"), [4, 0], mode="reflect", gives=[f32(1, 2, 3, 2, 1, 2, 3)])
    for width in (5, 3):
        yield Case("Pad", floats(2, 3), [0, width, 0, 1], opset=19, mode="wrap")
    yield Case("Tile", fed(1, "float32"), np.zeros(0, np.int64), gives=[np.float32(1)])
    yield Case("Split", floats(6), opset=18, outputs=4, num_outputs=4)
    for dtype in ("float16", "bool"):
        yield Case(
            "ScatterND",
            small(4, 2, dtype=dtype),
            [[0], [2]],
            small(2, 2, dtype=dtype),
            opset=18,
            reduction="max",
        )
    x = floats(3, 2)
    yield Case("ReverseSequence", x, [0, 1], gives=[x.array])
    yield Case("CenterCropPad", floats(4, 4), np.int32([2, 6]), opset=18)
    yield Case("STFT", floats(1, 16, 2), 4, floats(8), onesided=0)
    yield Case("DFT", floats(2, 5, 2), inverse=1, onesided=1)
    yield Case("DFT", floats(4, 1), axis=0)
    for length in (100, 12):
        yield Case("DFT", floats(2, length, 1), 6)
    yield Case("Col2Im", floats(1, 4, 5), [5], [2], opset=18, pads=[1, 0])
    yield Case("Col2Im", floats(1, 16, 27), [5, 5, 5], [2, 2, 2], opset=18, dilations=[2, 2, 2])
    yield Case("Col2Im", floats(1, 4, 4), [5], [2], opset=18)
    yield Case("EyeLike", floats(2, 2), dtype=10)


def quantized():
    a, b, rows, one = small(2, 3), small(3, 4), np.uint8([1, 2]), np.uint8(1)
    product = (a.array.astype(np.int32) - rows[:, None]) @ (b.array.astype(np.int32) - 1)
    yield Case("MatMulInteger", a, b, rows, one)
    scale, middle = np.float32(1), np.uint8(100)
    steps = np.clip(np.round(product * f32(0.11, 0.21)[:, None]) + 100, 0, 255).astype(np.uint8)
    yield Case("QLinearMatMul", a, f32(0.11, 0.21), rows, b, scale, one, scale, middle, gives=[steps])
    image, filters = small(1, 1, 3, 3), small(2, 1, 2, 2).array
    yield Case("ConvInteger", image, filters, one, rows, pads=[1, 1, 1, 1])
    yield Case("ConvInteger", image, filters, None, one)
    yield Case("QLinearConv", image, scale, one, filters, f32(0.11, 0.21), rows, scale, middle)
    yield Case("DequantizeLinear", fed([4, 6], "int32"), np.float32(0.5), np.int32(2), gives=[f32(1, 2)])
    yield Case("DequantizeLinear", small(3), np.float32(0.5), opset=23, output_dtype=10)
    yield Case("QuantizeLinear", floats(3, dtype="float16"), np.float32(0.1), opset=24)


def layers():
    x = floats(1, 4, 3, 3)
    squares = np.pad(x.array**2, [(0, 0), (0, 1), (0, 0), (0, 0)])
    yield Case(
        "LRN", x, size=2, alpha=2.0, beta=1.0, gives=[x.array / (1 + squares[:, :-1] + squares[:, 1:])]
    )
    yield Case("BatchNormalization", floats(4), f32(2), f32(1), f32(0.5), f32(3))
    steps, weights = fed([[[-1]]], "float32"), f32(1).reshape(1, 1, 1)
    leaked = f32(-0.01).reshape(1, 1, 1, 1)
    yield Case("RNN", steps, weights, weights, hidden_size=1, activations=["LeakyRelu"], gives=[leaked])
    one, two, three = (floats(2, 2, length, 4) for length in (1, 2, 3))
    yield Case("Attention", one, three, three, opset=23, is_causal=1)
    yield Case("Attention", two, three, three, opset=23, is_causal=1)
    yield Case("Attention", two, three, three, floats(2, 3), opset=23, softcap=1.0)
    yield Case("Attention", two, three, three, np.array([[0, 0, 0], [1, 1, 0]], bool), opset=23)
    yield Case("Attention", two, three, three, None, two, two, opset=23)
    yield Case("Attention", two, three, three, opset=23, outputs=3)
    yield Case("RotaryEmbedding", three, floats(2, 3, 1), floats(2, 3, 1), opset=23, rotary_embedding_dim=2)


def fused_attention():
    q, k, v = (floats(2, 2, 3, 4).array for _ in range(3))
    flat = [Fed(each.swapaxes(1, 2).reshape(2, 3, 8)) for each in (q, k, v)]

    def attended(bias):
        weights = np.exp(q @ k.swapaxes(2, 3) / 2 + bias)
        return [(weights / weights.sum(3, keepdims=True) @ v).swapaxes(1, 2).reshape(2, 3, 8)]

    packed = Fed(np.stack([q, k, v], axis=3).swapaxes(1, 2).copy())
    yield Case("MultiHeadAttention", packed, domain=CONTRIB, num_heads=2, gives=attended(0))
    bias = floats(1, 2, 3, 3)
    yield Case(
        "MultiHeadAttention", *flat, None, None, bias, domain=CONTRIB, num_heads=2, gives=attended(bias.array)
    )


def _tree(modes, values, yes, no):
    count = len(modes)
    return {
        **dict.fromkeys(
            ("nodes_treeids", "nodes_featureids", "nodes_missing_value_tracks_true"), [0] * count
        ),
        "nodes_nodeids": list(range(count)),
        "nodes_modes": modes,
        "nodes_values": values,
        "nodes_truenodeids": yes,
        "nodes_falsenodeids": no,
    }


def classical():
    x, stump = (
        fed([[1], [3]], "float32"),
        _tree(["BRANCH_LEQ", "LEAF", "LEAF"], [2.5, 0, 0], [1, 0, 0], [2, 0, 0]),
    )
    for weights, transform, labels in (
        ([0.3, 0.9], "NONE", [0, 1]),
        ([0.3, 0.9], "LOGISTIC", [0, 1]),
        ([-0.3, 0.9], "LOGISTIC", [0, 1]),
        ([0.7, 0.3, 0.1, 0.9], "NONE", [5, 7]),
    ):
        each = len(weights) // 2
        leaves = {"class_treeids": [0] * 2 * each, "class_nodeids": [1] * each + [2] * each}
        leaves |= {"class_ids": list(range(each)) * 2, "class_weights": weights, "post_transform": transform}
        yield Case(
            "TreeEnsembleClassifier", x, outputs=2, domain=ML, classlabels_int64s=labels, **stump, **leaves
        )
    for second in (2.0, 40.0):
        chain = _tree(["BRANCH_EQ"] * 2 + ["LEAF"] * 2, [1.0, second, 0, 0], [2, 2, 0, 0], [1, 3, 0, 0])
        leaves = {"target_treeids": [0, 0], "target_nodeids": [2, 3], "target_ids": [0, 0]}
        features = fed([[1], [2], [3], [40]], "float32")
        yield Case(
            "TreeEnsembleRegressor",
            features,
            domain=ML,
            n_targets=1,
            target_weights=[1.0, 2.0],
            **chain,
            **leaves,
        )
    line = {"coefficients": [1.0], "intercepts": [-2.0], "classlabels_ints": [0, 1]}
    yield Case("LinearClassifier", x, outputs=2, domain=ML, post_transform="LOGISTIC", **line)
    keys = {"keys_floats": [np.nan, 1.0], "values_int64s": [1, 2]}
    yield Case("LabelEncoder", fed([np.nan, 1], "float32"), domain=ML, gives=[[1, 2]], **keys)


FAMILIES = (windows, resizing, integers, reductions, layout, quantized, layers, fused_attention, classical)
