"""`facts.shapes` holds only what real ONNX Runtime bears out."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from properties import arrays, assert_same, outputs_if_accepted
from shaped_graphs import Graph, Refused, generate

from onnxlint.facts import Facts
from onnxlint.model.model import Model


def assert_borne_out(model, arrays):
    facts = Facts(Model(model))
    for name, array in arrays.items():
        value = facts.graph.values.get(name)
        known = facts.shapes.known(value)
        said = f"{name} is {array.shape}, not {known} in {onnx.printer.to_text(model)}"
        if known.shape is not None:
            assert len(known.shape) == array.ndim, said
            for dim, size in zip(known.shape, array.shape, strict=True):
                assert not isinstance(dim, int) or dim == size, said
        if known.array is not None:
            np.testing.assert_array_equal(known.array, array, said, strict=True)
        for element, number in zip(known.sizes or (), array.flat, strict=False):
            assert not isinstance(element, int) or element == number, said
    return facts


@given(st.randoms(use_true_random=True))
def test_ranks_numbers_and_values_hold_in_every_run(random):
    graph = generate(random, quirks=True)
    assert_borne_out(graph.model(), graph.arrays)


UNARY = "Abs Ceil Floor Neg Reciprocal Round Sign Sqrt ReduceMax ReduceMin ReduceProd ReduceSum Cast".split()  # noqa: SIM905
BINARY = "Add Sub Mul Div Mod Min Max Equal Less GreaterOrEqual".split()  # noqa: SIM905
DTYPES = st.sampled_from(["int64", "int32", "uint8", "float32", "float64", "float16"])


@pytest.mark.parametrize("op_types", [UNARY, ["Cast"], BINARY], ids=["unary", "cast", "binary"])
@given(st.data())
def test_folded_values_are_the_kernels(op_types, data):
    op_type, dtype = data.draw(st.sampled_from(op_types)), data.draw(DTYPES)
    operands = {"a": data.draw(arrays(dtype, data.draw(st.integers(0, 3))))}
    options = {}
    if op_type in BINARY:
        operands["b"] = data.draw(arrays(dtype, 1))
    if op_type in ("Div", "Mod") and np.dtype(dtype).kind != "f":
        assume(operands["b"].item() not in (0, -1))  # the processor traps on these
    if op_type == "Mod":
        options["fmod"] = data.draw(st.integers(0, 1))
    if op_type == "Cast":
        options["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(data.draw(DTYPES | st.just("bool"))))
    stored = [numpy_helper.from_array(array, name) for name, array in operands.items()]
    node = helper.make_node(op_type, list(operands), ["y"], **options)
    graph = helper.make_graph([node], "g", [], [helper.make_empty_tensor_value_info("y")], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    wanted, facts = outputs_if_accepted(model, {}), Facts(Model(model))
    if (folded := facts.shapes.array(facts.graph.values["y"])) is not None:
        assert_same([folded], wanted)


def contrib_node(random):
    """The op, its inputs as shapes or arrays, the number of its outputs, and its attributes."""
    batch, new, old, other = (random.randint(1, 3) for _ in range(4))
    width, scale, zero = random.choice([16, 32]), np.array(1, np.float32), np.array(0, np.uint8)
    tokens, cache = [batch, new, 16], [batch, 2, old, 8]
    image, flag = np.ones([batch, 2, 5, 4], np.uint8), random.randint(0, 1)
    room = random.choice([old, old + new + other])
    lengths = [np.full(batch, old + new - 1, np.int32), np.array(old + new, np.int32)]
    quantized, weights = [image, scale, zero], np.ones([16, 48], np.uint8)
    pool = {
        "kernel_shape": [2, 2],
        "strides": [2, 2],
        "ceil_mode": flag,
        "channels_last": random.randint(0, 1),
    }
    choices = [
        ("GroupQueryAttention", [tokens] * 3 + [[batch, 2, room, 8]] * 2 + lengths, 3, {"num_heads": 2, "kv_num_heads": 2}),
        ("GroupQueryAttention", [[batch, new, 32], None, None] + [[batch, 1, room, 8]] * 2 + lengths, 3, {"num_heads": 2, "kv_num_heads": 1}),
        ("MultiHeadAttention", [tokens, [batch, other, 16], [batch, other, width]], 3, {"num_heads": 2}),
        ("MultiHeadAttention", [tokens, cache, [batch, 2, old, width // 2]], 1, {"num_heads": 2}),
        ("MultiHeadAttention", [tokens] * 3 + [None] * 3 + [cache] * 2, 3, {"num_heads": 2}),
        ("Attention", [tokens, [16, 3 * width], [3 * width]], 1 + flag, {"num_heads": 2}),
        ("Attention", [tokens, [16, 48], [48], None, [2, *cache]], 2, {"num_heads": 2}),
        ("QAttention", [np.ones(tokens, np.uint8), weights, [48], scale, scale], 1, {"num_heads": 2}),
        ("FusedMatMul", [[2, 2, 3], [2, 3, 2]], 1, {random.choice(["transA", "transBatchA", "transBatchB"]): flag}),
        ("FusedConv", [[batch, 2, 5], [3, 2, 2]], 1, {"activation": "Relu", "strides": [other]}),
        ("FusedGemm", [[3, 3], [other, 3]], 1, {"activation": "Relu", "transB": 1}),
        ("SkipLayerNormalization", [tokens, [1, new, 16], [16]], random.choice([1, 4]), {}),
        ("BiasGelu", [tokens, [16]], 1, {}),
        ("RotaryEmbedding", [tokens, np.int64([0]), [8, 4], [8, 4]], 1, {}),
        ("EmbedLayerNormalization", [np.zeros([batch, new], np.int32), None, [4, 8], [4, 8], None, [8], [8]], 3, {}),
        ("DynamicQuantizeMatMul", [tokens, weights, scale], 1, {}),
        ("MatMulIntegerToFloat", [np.ones(tokens, np.uint8), weights, scale, scale], 1, {}),
        ("MatMulNBits", [tokens, np.ones([3, 1, 8], np.uint8), [3]], 1, {"K": 16, "N": 3, "bits": 4, "block_size": 16}),
        ("MatMulBnb4", [tokens, np.ones(24, np.uint8), [3]], 1, {"K": 16, "N": 3, "quant_type": 0, "block_size": 16}),
        ("GatherBlockQuantized", [np.ones([4, 8], np.uint8), np.zeros([batch, new], np.int64), [4, 1]], 1, {"block_size": 16}),
        ("QLinearAveragePool", [*quantized, scale, zero], 1, pool),
        ("QLinearGlobalAveragePool", [*quantized, scale, zero], 1, {"channels_last": flag}),
        ("QLinearAdd", [np.ones([1, 4], np.uint8), scale, zero, *quantized, scale, zero], 1, {}),
        ("QLinearConcat", [scale, zero, *quantized, *quantized], 1, {"axis": -other}),
        ("ArrayFeatureExtractor", [tokens[flag * 2 :], np.zeros([other, new], np.int64)], 1, {}),
    ]  # fmt: skip
    return random.choice(choices)


@given(st.randoms(use_true_random=True))
def test_the_shapes_of_contrib_ops_hold_too(random):
    graph = Graph(random, quirks=True)
    op_type, operands, count, attributes = contrib_node(random)
    names = []
    for operand in operands:
        if operand is None:
            names.append("")
            continue
        array = graph.numbers(operand) if isinstance(operand, list) else operand
        partly = [random.choice([size, "a"]) for size in array.shape]
        if random.random() < 0.3:
            names.append(graph.constant(array, array.dtype))
        else:
            names.append(graph.fed(array, random.choice([array.shape, array.shape, partly, None])))
    domain = "ai.onnx.ml" if op_type == "ArrayFeatureExtractor" else "com.microsoft"
    try:
        graph.op(op_type, *names, count=count, domain=domain, **attributes)
    except Refused:
        assume(False)
    assert_borne_out(graph.model(), graph.arrays)
