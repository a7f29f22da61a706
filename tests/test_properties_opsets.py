"""A model means the same at another opset. The truth is the original in ONNX Runtime, or numpy."""

import numpy as np
import onnx.defs
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from properties import SIZES, arrays, assert_same, outputs, outputs_if_accepted, repaired
from repairing import fixed, model_of
from support import parse

from onnxlint.fixers import convert_opset, opset_steps
from onnxlint.fixers.plain_steps import is_plain

OPSETS = st.integers(7, 26)
F = np.float32


def converted(model, opset):
    return repaired(model, lambda facts: convert_opset.convert(facts, opset))


def spelled(op_type, opset, since, name, numbers, **attributes):
    """A node with an operand that is an attribute before `since`, and the constants that it needs."""
    if opset < since:
        return make_node(op_type, ["x"], ["y"], **{name: numbers}, **attributes), {}
    return make_node(op_type, ["x", name], ["y"], **attributes), {name: np.array(numbers, np.int64)}


def axis_of(draw, rank, opset):
    return draw(st.integers(-rank if opset >= 11 else 0, rank - 1))


def softmax(draw, shape, opset):
    op_type = draw(st.sampled_from(["Softmax", "LogSoftmax", "Hardmax"]))
    axis = axis_of(draw, len(shape), opset) if len(shape) == 1 or draw(st.booleans()) else None
    return make_node(op_type, ["x"], ["y"], axis=axis), {}


def split(draw, shape, opset):
    names = ["y", "y2", "y3"][: draw(st.integers(2, 3))]
    count = len(names) if opset >= 18 else None
    return make_node("Split", ["x"], names, axis=axis_of(draw, len(shape), opset), num_outputs=count), {}


def reduction(draw, shape, opset):
    op_type = draw(st.sampled_from(["ReduceSum", "ReduceMax", "ReduceL2", "ReduceLogSumExp"]))
    since = 13 if op_type == "ReduceSum" else 18
    noop = draw(st.integers(0, 1)) if opset >= since else None
    axes = [axis_of(draw, len(shape), opset)] if opset < since or draw(st.booleans()) else []
    return spelled(
        op_type, opset, since, "axes", axes, noop_with_empty_axes=noop, keepdims=draw(st.integers(0, 1))
    )


def unsqueeze(draw, shape, opset):
    return spelled("Unsqueeze", opset, 13, "axes", [axis_of(draw, len(shape) + 1, opset)])


def clip(draw, shape, opset):
    low, high = draw(st.sampled_from([-1.5, 2.0])), draw(st.sampled_from([1.0, 3.0]))
    if opset < 11:
        return make_node("Clip", ["x"], ["y"], min=low, max=high), {}
    return make_node("Clip", ["x", "low", "high"], ["y"]), {"low": F(low), "high": F(high)}


def pad(draw, shape, opset):
    mode = draw(st.sampled_from(["constant", "edge", "wrap" if opset >= 19 else "reflect"]))
    return spelled("Pad", opset, 11, "pads", [0] * (2 * len(shape) - 1) + [1], mode=mode)


def pool(draw, shape, opset):
    assume(len(shape) == 3 and opset >= 10 and all(shape))
    kernel, op_type = draw(st.integers(1, 3)), draw(st.sampled_from(["MaxPool", "AveragePool"]))
    attributes = {"kernel_shape": [kernel], "strides": [draw(st.integers(1, 3))], "ceil_mode": 1}
    attributes["pads"] = [draw(st.integers(0, kernel - 1)) for _ in range(2)]
    if op_type == "AveragePool":
        attributes["count_include_pad"] = draw(st.integers(0, 1))
    return make_node(op_type, ["x"], ["y"], **attributes), {}


def resize(draw, shape, opset):
    assume(len(shape) > 1 and all(shape))
    scales = F([1] * (len(shape) - 1) + [draw(st.sampled_from([2, 1.5, 0.6]))])
    mode = draw(st.sampled_from(["nearest", "linear"]))
    if opset < 9:
        return make_node("Upsample", ["x"], ["y"], mode=mode, scales=scales.tolist()), {}
    if opset < 11:
        return make_node("Upsample" if opset == 9 else "Resize", ["x", "s"], ["y"], mode=mode), {"s": scales}
    return make_node("Resize", ["x", "roi", "s"], ["y"], mode=mode), {"roi": F([]), "s": scales}


@pytest.mark.parametrize("make", [softmax, split, reduction, unsqueeze, clip, pad, pool, resize])
@given(data=st.data())
def test_a_safe_conversion_changes_no_result(make, data):
    source, target = data.draw(OPSETS), data.draw(OPSETS)
    rank = 3 if make is pool else data.draw(st.integers(1, 3))
    shape = tuple(data.draw(SIZES) for _ in range(rank))
    node, constants = make(data.draw, shape, source)
    feeds = {"x": data.draw(arrays(F, shape))}
    results = dict.fromkeys(node.output, F)
    model = model_of([node], feeds, results, constants, source, is_dynamic=data.draw(st.booleans()))
    wanted = outputs_if_accepted(model, feeds)
    result, repair = converted(model, target)
    assume(repair and repair.safety == "safe")
    assert_same(outputs(result, feeds), wanted)


@given(st.data())
def test_a_floored_remainder_of_floats_is_spelled_out(data):
    shape = (data.draw(SIZES),)
    feeds = {"a": data.draw(arrays(F, shape)), "b": data.draw(arrays(F, shape))}
    result, _ = converted(model_of([make_node("Mod", ["a", "b"], ["y"])], feeds, {"y": F}, opset=28), 21)
    with np.errstate(all="ignore"):
        assert_same(outputs(result, feeds), [np.mod(feeds["a"], feeds["b"])])


DEFINED = [
    (29, "y = MeanVarianceNormalization<axes = [-1]>(x)"),
    (29, "y = MeanVarianceNormalization<axes = [0, 2], epsilon = 0.5>(x)"),
    (29, "w = Constant<value = float[4,2] {1, 2, 3, 4, 5, 6, 7, 8}>() y = Gemm<alpha = 0.5>(x, w)"),
    (29, "n = Constant<value_int = 5>() y = HammingWindow(n)"),
    (23, "w = Constant<value = float[4] {1, 2, 3, 4}>() y = RMSNormalization(x, w)"),
    (24, "y = Swish(x)"),
    (20, "y = Gelu(x)"),
]  # fmt: skip


@pytest.mark.parametrize(("opset", "body"), DEFINED)
def test_a_definition_gives_what_the_reference_gives(opset, body):
    model = parse(f"g (float[2,3,4] x) => (float[] y) {{ {body} }}", opset, ir=10)
    result, _ = converted(model, 19)
    for x in (np.random.default_rng(0).standard_normal((2, 3, 4), F), np.ones((2, 3, 4), F)):
        assert_same(outputs(result, {"x": x}), ReferenceEvaluator(model).run(None, {"x": x}))


def attention(draw, ordinary):
    batch, heads, new, total = (draw(st.integers(1, 3)) for _ in range(4))
    feeds = {"q": ordinary(batch, heads * draw(st.integers(1, 2)), new, 2)}
    feeds |= {"k": ordinary(batch, heads, total, 2), "v": ordinary(batch, heads, total, 3)}
    if draw(st.booleans()):
        mask = draw(arrays(bool, (new, total)))
        feeds["mask"] = mask if draw(st.booleans()) else np.where(mask, F(0), F(-np.inf))
    return make_node("Attention", list(feeds), ["y"], is_causal=draw(st.integers(0, 1))), feeds


def rotary(draw, ordinary):
    batch, heads, length = (draw(st.integers(1, 3)) for _ in range(3))
    feeds = {
        "x": ordinary(batch, heads, length, 4),
        "cos": ordinary(batch, length, 2),
        "sin": ordinary(batch, length, 2),
    }
    return make_node("RotaryEmbedding", list(feeds), ["y"], interleaved=draw(st.integers(0, 1))), feeds


def rms_normalization(draw, ordinary):
    shape, axis = [draw(st.integers(1, 3)) for _ in range(3)], draw(st.integers(-3, 2))
    feeds = {"x": ordinary(*shape), "scale": ordinary(*shape[axis:])}
    return make_node("RMSNormalization", list(feeds), ["y"], axis=axis), feeds


@given(st.data())
def test_a_definition_gives_what_the_kernel_gives(data):
    def ordinary(*shape):
        return np.random.default_rng(data.draw(st.integers(0, 99))).standard_normal(shape, F)

    node, feeds = data.draw(st.sampled_from([attention, rotary, rms_normalization]))(data.draw, ordinary)
    model = model_of(
        [node], feeds, {"y": F}, opset=data.draw(st.integers(23, 25)), is_dynamic=data.draw(st.booleans())
    )
    wanted = outputs_if_accepted(model, feeds)
    assert_same(outputs(converted(model, data.draw(st.integers(19, 22)))[0], feeds), wanted)


def test_a_definition_with_subgraphs_reads_its_own_values():
    model = parse(
        """g (float[1,2,2] x) => (float[] y, float[] state) {
            y, state = LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = "linear">(x, x, x) }""",
        27,
        ir=10,
    )
    feeds = {"x": np.arange(4, dtype=F).reshape(1, 2, 2)}
    assert_same(outputs(converted(model, 21)[0], feeds), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("size", [4, 5, 7])
def test_an_uneven_split_of_a_dynamic_axis_stays_uneven(size):
    model = parse("g (float[n] x) => (float[?] a, float[?] b) { a, b = Split<num_outputs = 2>(x) }", 18)
    feeds = {"x": np.arange(size, dtype=F)}
    assert_same(outputs(converted(model, 17)[0], feeds), outputs(model, feeds))


@pytest.mark.parametrize(
    ("source", "target", "body"),
    [
        (19, 18, 'p = Constant<value_ints = [0, 0, 1, 0, 0, 1]>() y = Pad<mode = "wrap">(x, p)'),
        (18, 17, 'i = Cast<to = 7>(x) y = ScatterElements<reduction = "max">(x, i, x)'),
        (29, 28, 'i = Cast<to = 7>(x) y = ScatterElements<reduction = "mean">(x, i, x)'),
        (20, 19, "s = Constant<value_ints = [1, 1, 2, 3]>() y = AffineGrid(x, s)"),
        (17, 16, "y = LayerNormalization(x, x)"),
        (6, 13, "y = Dropout<is_test = 0>(x)"),
        (13, 11, "e = Constant<value_int = 2>() y = Pow(x, e)"),
    ],
)
def test_what_the_other_opset_cannot_say_is_refused(source, target, body):
    assert converted(parse(f"g (float[1,1,n] x) => (float[] y) {{ {body} }}", source), target) == (None, None)


@pytest.mark.parametrize(
    ("source", "body", "condition"),
    [
        (22, "y = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)", "starts in its padding"),
        (28, 'u = Cast<to = 2>(x) s = BitShift<direction = "LEFT">(u, u) y = Cast<to = 1>(s)', "less than 8"),
        (24, "q = Cast<to = 18>(x) y = Cast<to = 1>(q)", "'x' is finite"),
        (99, "y = Relu(x)", "has changed since"),
    ],
)  # fmt: skip
def test_what_holds_for_some_inputs_only_is_unsafe_and_says_for_which(source, body, condition):
    _, repair = converted(parse(f"g (float[1,1,n] x) => (float[] y) {{ {body} }}", source), 21)
    assert (repair.safety, repair.bound is not None) == ("unsafe", True)
    assert condition in repair.summary


def test_operands_of_opset_6_are_aligned_at_their_axis():
    model = parse(
        "g (float[2,2,2] x, float[2] b) => (float[] y) { s = Add<broadcast = 1, axis = 0>(x, b) y = PRelu(s, b) }",
        6,
    )
    x, b = -np.arange(8, dtype=F).reshape(2, 2, 2) - 9, F([2, 3])
    assert_same(outputs(converted(model, 13)[0], {"x": x, "b": b}), [(x + b[:, None, None]) * b[:, None]])


def test_each_call_of_a_function_keeps_its_own_operands():
    model = parse(
        """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[2,3] x) => (float[] a, float[] b) <int64[1] rows = {0}, int64[1] columns = {1}> {
            a = local.mean(x, rows) b = local.mean(x, columns) }
        <domain: "local", opset_import: ["" : 18]> mean (v, axes) => (r) { r = ReduceMean(v, axes) }"""
    )
    feeds = {"x": np.arange(6, dtype=F).reshape(2, 3)}
    assert_same(outputs(converted(model, 17)[0], feeds), outputs(model, feeds))


def test_a_step_that_nobody_has_read_is_refused(monkeypatch):
    model = parse("g (float[2] x) => (float[2] y) { y = Sin(x) }", 22)
    assert converted(model, 21)[1]
    monkeypatch.setattr(opset_steps, "is_plain", lambda op_type, version: False)
    assert converted(model, 21) == (None, None)


def test_no_plain_step_changes_a_default():
    """Selu and Softmax did, for example, and have steps of their own."""
    for new in onnx.defs.get_all_schemas_with_history():
        if is_plain(new.name, new.since_version):
            old = onnx.defs.get_schema(new.name, new.since_version - 1, new.domain)
            for name in old.attributes.keys() & new.attributes.keys():
                defaults = [schema.attributes[name].default_value for schema in (old, new)]
                values = {str(onnx.helper.get_attribute_value(each)) for each in defaults if each.type}
                assert len(values) < 2 or (new.name, name) in {
                    ("GRU", "direction"),
                    ("LpPool", "p"),
                    ("GlobalLpPool", "p"),
                }


@given(st.data())
def test_a_node_that_is_spelled_for_another_opset_gives_what_it_gives_there(data):
    written, stamped = data.draw(st.integers(11, 26)), data.draw(st.integers(11, 26))
    shape = tuple(data.draw(SIZES) for _ in range(data.draw(st.integers(1, 3))))
    node, constants = data.draw(st.sampled_from([split, reduction, unsqueeze]))(data.draw, shape, written)
    feeds = {"x": data.draw(arrays(F, shape))}
    model = model_of(
        [node], feeds, dict.fromkeys(node.output, F), constants, written, is_dynamic=data.draw(st.booleans())
    )
    wanted = outputs_if_accepted(model, feeds)
    model.opset_import[0].version = stamped
    result, repairs = fixed(model)
    assume(result and repairs)
    assert_same(outputs(result, feeds), wanted)


@pytest.mark.parametrize(
    ("opset", "signature", "body"),
    [
        (10, "(float[1,1,2,2] x, float[4] s)", 'y = Resize<coordinate_transformation_mode = "half_pixel">(x, s)'),
        (13, "(float[1,1,2,2] x, float[1,4] r, int64[1] i)", 'y = RoiAlign<coordinate_transformation_mode = "half_pixel">(x, r, i)'),
        (13, "(float[2] x)", "y = MeanVarianceNormalization<axes = [0], epsilon = 1e-9>(x)"),
        (13, "(int32[2] x)", "c = Clip<min = 0.5>(x) y = Cast<to = 1>(c)"),
    ],
)  # fmt: skip
def test_an_attribute_that_means_something_is_not_dropped_or_cut(opset, signature, body):
    assert fixed(parse(f"g {signature} => (float[] y) {{ {body} }}", opset)) == (None, [])


def test_a_bound_past_the_end_of_the_type_clips_nothing():
    result, _ = fixed(parse("g (uint8[2] x) => (uint8[2] y) { y = Clip<min = -1.0, max = 300.0>(x) }", 13))
    assert outputs(result, {"x": np.uint8([0, 255])})[0].tolist() == [0, 255]


def test_the_layer_normalization_of_onnx_runtime_becomes_that_of_onnx():
    model = parse("g (float[2] x) => (float[2] y) { y = LayerNormalization(x, x) }", 13)
    feeds = {"x": F([1, 3])}
    assert_same(outputs(converted(model, 17)[0], feeds), outputs(model, feeds))
