"""Guesses about shapes that once made a repair or a finding wrong."""

import numpy as np
import onnx
import pytest
from properties import assert_same, outputs, repaired
from support import alarms, ops, parse, save

import onnxlint
from onnxlint.facts import Facts
from onnxlint.fixers import embed_weights, restructure, split_partition, take_branch
from onnxlint.fixers.pin_dims import pin
from onnxlint.model.dims import Pins, shape_text
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model
from onnxlint.model.read import read_model

GROWING = """Loop(n, "", x) <body = b (int64 i, bool c, float[2] old) => (bool c, float[2] new) {
    new = Concat<axis = 0>(old, old) }>"""


def proven(inputs, nodes, stored=""):
    text = f"g ({inputs}) => (float[] y) {f'<{stored}>' if stored else ''} {{ {nodes} }}"
    facts = Facts(Model(parse(text, 23, domains=["com.microsoft", "mine"])))
    shape = facts.shapes.of(facts.graph.values["y"])
    return None if shape is None else [dim if isinstance(dim, int) else None for dim in shape]


@pytest.mark.parametrize(
    ("inputs", "nodes", "stored", "shape"),
    [
        ("float[n,4] x", "y = Squeeze(x)", "", None),
        ("float[n,4] x", "y = Squeeze(x, axes)", "int64[0] axes = {}", None),
        ("float[1,1,4] x, int64[1] axes", "y = Squeeze(x, axes)", "", [None, None]),
        ("float[6] x, int64[2] parts", "y, z = Split(x, parts)", "", [None]),
        ("float[4,4] x, int64[1] axes", "y = Slice(x, a, b, axes)", "int64[1] a = {0}, int64[1] b = {2}", [None, None]),
        ("float[] x", "y = Expand(x, to)", "int64[1] to = {3}", None),
        ("float[n,4] x, float[n] z", "s = Shape(z) to = Concat<axis = 0>(s, rest) y = Reshape(x, to)", "int64[1] rest = {-1}", [None, None]),
        ("float[n,4] x", "y = Reshape(x, to)", "int64[2] to = {0, -1}", [None, 4]),
        ("float[4] x, int64[2] to", "y = Reshape(x, to)", "int64[2] to = {2, 2}", [None, None]),
        ("float[2] x", "z = mine.Op(x) y = Relu(z)", "float[2] z", None),
        ("float[2] x, int64 n", f"y = {GROWING}", "", [None]),
        ("float[2] x, int64 n", f"y = {GROWING.replace('Concat<axis = 0>', 'Add')}", "", [2]),
        ("float[3,2] x", "y, i = Unique<axis = 0>(x)", "", [None, 2]),
        ("float[5,1] x, float[3] slope", "y = PRelu(x, slope)", "", [5, 3]),
        ("float[1,1,5] x", "y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)", "", [1, 1, None]),
        ("float[1,1,10] x", 'y = Resize(x, "", by)', "float[3] by = {1, 1, 0.7}", [1, 1, 7]),
        ("float[2,1,16] x, float[16,96] w, float[n] b", "y = com.microsoft.Attention<num_heads = 2>(x, w, b)", "", [2, 1, None]),
        ("float[1,1,5] x, float[1,1,3] w", 'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2], output_padding = [1]>(x, w)', "", [1, 1, None]),
        ("float[2,4,n] q, float[2,6,n] k", "y = Attention<q_num_heads = 3, kv_num_heads = 3>(q, k, k)", "", [2, 4, None]),
        ("uint8[1,2,4,4] x", "y = com.microsoft.QLinearGlobalAveragePool(x, s, z, s, z)", "float s = {1}, uint8 z = {0}", [1, 2, 1, 1]),
    ],
)  # fmt: skip
def test_only_what_is_proven_is_a_number(inputs, nodes, stored, shape):
    assert proven(inputs, nodes, stored) == shape


def test_a_squeeze_that_may_drop_the_batch_is_no_error():
    model = parse(
        "g (float[batch,4] x) => (float[6] y) <float[2] c = {1,2}> { s = Squeeze(x) y = Concat<axis = 0>(s, c) }"
    )
    assert "SHP001" not in alarms(onnxlint.check(model))


def test_a_misfit_at_every_ordinary_size_is_still_an_error():
    model = parse(
        """g (float[batch,4,4] x, float[15,2] w) => (float[] y) <int64[1] rest = {-1}> {
            b = Shape<end = 1>(x) to = Concat<axis = 0>(b, rest) flat = Reshape(x, to) y = MatMul(flat, w) }"""
    )
    assert "SHP001" in alarms(onnxlint.check(model))


def test_pinning_leaves_a_test_of_the_rank_to_the_data():
    model = parse(
        """g (float[n] x) => (int64 y) { found = NonZero(x) s = Squeeze(found) d = Shape(s) y = Size(d) }"""
    )
    pinned = pin(Model(model), Pins({"n": 3})).proto
    assert [outputs(pinned, {"x": np.float32(x)})[0] for x in ([0, 1, 0], [1, 1, 0])] == [0, 1]


def test_pinning_does_not_make_a_stale_annotation_static():
    model = parse(
        """g (float[batch,4] x, bool[4] keep) => (int64[2] y) <float[batch,4] found> {
            found = Compress<axis = 1>(x, keep) y = Shape(found) }"""
    )
    feeds = {"x": np.ones((1, 4), np.float32), "keep": np.array([True, False, False, True])}
    assert outputs(pin(Model(model), Pins({"batch": 1})).proto, feeds, "ORT_ENABLE_ALL")[0].tolist() == [1, 2]


def test_pinning_drops_a_branch_that_no_longer_fits():
    model = parse(
        """g (float[n,4] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
            n = Shape<end = 1>(x) single = Equal(n, one)
            y = If(single) <then_branch = a () => (float[] u) { u = Squeeze(x, first) },
                            else_branch = b () => (float[] v) { v = Neg(x) }> }"""
    )
    pinned, feeds = pin(Model(model), Pins({"n": 2})).proto, {"x": np.ones((2, 4), np.float32)}
    assert_same(outputs(pinned, feeds), outputs(model, feeds))


def test_a_cut_does_not_spread_a_stale_size():
    model = parse(
        """g (float[4] x, bool[4] keep) => (float[] y) <float[4] found> {
            found = Compress<axis = 0>(x, keep) a = Relu(found) y = Sigmoid(a) }"""
    )
    fixed, _ = repaired(model, lambda facts: split_partition.keep_on_cpu(facts, facts.graph.nodes[1]))
    assert [shape_text(info) for info in fixed.graph.value_info if info.name == "a"] == ["[?]"]


@pytest.mark.parametrize(
    ("result", "nodes"),
    [
        ("seq(float[2])", "u = SequenceConstruct(x, x)"),
        (
            "float[2]",
            """u = Loop(twice, "", x) <body = b (int64 i, bool c, float[2] u) => (bool c, float[2] v) {
                v = Add(u, x) }>""",
        ),
    ],
    ids=["a sequence, which Identity does not take yet", "a name that an inner graph uses again"],
)
def test_an_unusual_branch_is_taken_whole(result, nodes):
    branch = f"() => ({result} u) {{ {nodes} }}"
    model = parse(
        f"""g (float[2] x) => ({result} y) <bool yes = {{1}}, int64 twice = {{2}}> {{
            y = If(yes) <then_branch = a {branch}, else_branch = b {branch}> }}""",
        opset=13,
    )
    fixed, feeds = repaired(model, take_branch.known_branches)[0], {"x": np.float32([1, 2])}
    assert "If" not in ops(fixed)
    np.testing.assert_array_equal(outputs(fixed, feeds), outputs(model, feeds))


def test_a_renamed_tensor_leaves_no_annotation_on_the_other():
    model = parse(
        """g (float[2] x, bool c) => (int64[1] y) { t = Neg(x)
            y = If(c) <then_branch = a () => (int64[1] u) <int64[1] t> { s = Shape(t) t = Neg(s) u = Abs(t) },
                       else_branch = b () => (int64[1] v) { v = Shape(t) }> }"""
    )

    def choose(facts):
        inner = facts.graph.nodes[-1].subgraphs["then_branch"].values["t"]
        return restructure.rename_value(inner, facts.graph.values["t"], inner.uses[1:])

    feeds = {"x": np.float32([1, 2]), "c": np.array(True)}
    assert outputs(repaired(model, choose)[0], feeds)[0].tolist() == [2]


def test_embedding_reads_no_further_than_a_tensor_without_a_length():
    model = parse("g (float[2] x) => (float[2] y) { s = Add(x, a) y = Mul(s, b) }")
    np.float32([1, 2, 3, 4]).tofile("w.bin")
    for name, offset in (("a", "0"), ("b", "8")):
        tensor = model.graph.initializer.add(name=name, data_type=1, dims=[2], data_location="EXTERNAL")
        tensor.external_data.add(key="location", value="w.bin")
        tensor.external_data.add(key="offset", value=offset)
    path = save(parse("g () => () {}"))
    path.write_bytes(model.SerializeToString())
    facts = Facts(read_model(path))
    embed_weights.embed(facts).apply(Editor(facts.model))
    assert outputs(facts.model.proto, {"x": np.float32([0, 0])})[0].tolist() == [3, 8]
    facts.model.proto.graph.node.add(op_type="Constant", output=["large"]).attribute.append(
        onnx.helper.make_attribute("value", tensor)
    )
    facts.model.proto.graph.node[-1].attribute[0].t.dims[0] = 2**29
    assert embed_weights.embed(Facts(facts.model)) is None
