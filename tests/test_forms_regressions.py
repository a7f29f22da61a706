"""Inputs on which a form once gave another result than its node."""

import numpy as np
import pytest
from properties import assert_same, outputs, repaired
from support import CPU, ops, parse

import onnxlint
from onnxlint.facts import Facts
from onnxlint.fixers import drop_nan_guard, explicit_attributes, rewrite_for_provider
from onnxlint.fixers.equivalents import EQUIVALENTS, normalization, workarounds
from onnxlint.model.model import Model
from onnxlint.placement.patches import Patcher
from onnxlint.providers.plan import Plan
from onnxlint.providers.view import View
from onnxlint.target import Target

INF, LOWEST = np.inf, np.finfo(np.float32).min
MASKED = [[-INF] * 4, [LOWEST] * 4, [INF] * 4, [-INF, 1, -1e9, INF]]


def around(body, constants="", opset=17, shape="4,4"):
    """With nodes before and after it that the provider takes, and that keep infinities."""
    constants = ", ".join(filter(None, ["float half = {0.5}", "float two = {2}", constants]))
    text = f"g (float[{shape}] x) => (float[] y) <{constants}> {{ a = Sub(x, half) {body} y = Sub(r, two) }}"
    return parse(text, opset=opset)


def for_coreml(model, ort="1.29", **options):
    report = onnxlint.fix(model, ep="coreml", ort=ort, **options)
    assert report.ok
    return report


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (around("r = ReduceMax<axes = [1]>(a)"), MASKED),
        (around("r = ReduceMin<axes = [1]>(a)"), MASKED),
        (around("r = Max(a, x)", shape="4,1"), [[-INF], [LOWEST], [INF], [1]]),
        (around("r = Max(a, two)"), MASKED),
        (around("r = Min(a, two)"), MASKED),
        (around("r = PRelu(a, half)"), MASKED),
        (
            around("r = Gemm<beta = 0.0>(a, w, k)", "float[1] k = {inf}, float[4,1] w = {1, 2, 3, 4}"),
            np.eye(4),
        ),
        (around("r = MaxPool<kernel_shape = [2]>(a)", shape="1,4,4"), [MASKED]),
        (around("p, r, q = Split<axis = 1>(a)", opset=11, shape="2,6"), np.arange(12).reshape(2, 6)),
        (
            around("r = LayerNormalization(a, k)", "float[7] k = {1, 1, 1, 1, 1, 1, 1}", shape="1,7"),
            np.full((1, 7), -1e9 + 192),
        ),
    ],
    ids=lambda given: ops(given)[1] if hasattr(given, "graph") else "",
)
def test_a_refused_node_keeps_its_results(model, x):
    refused, feeds = ops(model)[1], {"x": np.float32(x)}
    report = for_coreml(model, "1.23" if refused == "Split" else "1.29")
    assert any(f"write {refused} as" in change.summary for change in report.changes)
    assert_same(outputs(report.model, feeds), outputs(model, feeds))


def test_a_stale_size_is_not_baked_in():
    model = parse(
        """g (float[4] x) => (float[1,?] y) <float t = {-5}, int64[1] ax = {0}, float[4] found> {
        c = Greater(x, t) found = Compress<axis = 0>(x, c) a = Relu(found) u = Unsqueeze(a, ax) y = Sigmoid(u) }"""
    )
    feeds = {"x": np.float32([1, 2, -9, 3])}
    assert_same(outputs(for_coreml(model).model, feeds), outputs(model, feeds))


def test_new_nodes_do_not_share_buffers_by_a_stale_size():
    model = parse(
        """g (float[1,m] x, float[1,n] z) => (float[] y) <float[1,2] a, float[1,2] b> {
        a = Transpose<perm = [0, 1]>(x) b = Transpose<perm = [0, 1]>(z)
        y = com.microsoft.FusedMatMul<transA = 1, alpha = 0.5>(a, b) }""",
        domains=["com.microsoft"],
    )
    feeds = {"x": np.ones((1, 3), "f"), "z": np.ones((1, 4), "f")}
    fixed, _ = repaired(
        model, on_last(rewrite_for_provider.rewritten, EQUIVALENTS.entries["com.microsoft", "FusedMatMul"][0])
    )
    assert_same(outputs(fixed, feeds), outputs(model, feeds))


def test_a_form_that_loses_nan_is_not_used_before_a_test_for_it():
    model = around("m = ReduceMax<axes = [1]>(a) s = Sub(m, half) n = IsNaN(s) r = Where(n, two, s)")
    assert "ReduceMax" in ops(for_coreml(model, unsafe_fixes=True).model)


def test_a_slope_that_may_be_infinite_makes_the_form_unsafe():
    assert "PRelu" not in ops(for_coreml(around("s = Tanh(x) r = PRelu(a, s)")).model)
    model = around("r = PRelu(a, x)")
    assert "PRelu" in ops(for_coreml(model).model)
    [change] = for_coreml(model, unsafe_fixes=True).changes
    assert (change.safety, change.summary[-22:]) == ("unsafe", "if its slope is finite")


@pytest.mark.parametrize(
    ("source", "safety"), [("Cast<to = 7>(small)", "safe"), ("Identity(large)", "unsafe")]
)
def test_a_change_of_type_is_safe_where_the_graph_proves_the_range(source, safety):
    model = parse(f"g (uint8[4] small, int64[4] large) => (int64[1] y) {{ a = {source} y = ArgMax(a) }}")
    facts = Facts(Model(model))
    plan = Plan(Target("cuda", CPU.release), View(facts, facts))
    repair = Patcher(plan, unsafe=True).repair(facts.graph.nodes[-1])
    assert (repair.safety, repair.bound is None) == (safety, safety == "safe")


def on_last(offer, *arguments):
    return lambda facts: offer(facts, facts.graph.nodes[-1], *arguments)


@pytest.mark.parametrize(
    ("make", "text", "opset", "shapes"),
    [
        (
            workarounds.softmax_at_rank_2,
            "(float[?,?,?] x) => (float[] y) { y = Softmax(x) }",
            11,
            [(2, 3, 0)],
        ),
        (
            workarounds.reduce_elementwise,
            "(float[n] x, float[n] z) => (float[] y) { c = Concat<axis = 0>(x, z) y = ReduceMax<axes = [0]>(c) }",
            17,
            [(2,), (3,)],
        ),
        (
            normalization.skip_layer_norm,
            """(float[1,2,2] x) => (float[] y, float[] total) <float[2] k = {1, 2}> {
            y, "", "", total = com.microsoft.SkipLayerNormalization(x, x, k) }""",
            17,
            [(1, 2, 2)],
        ),
        (
            workarounds.resize_by_matrices,
            """(float[4,4] x) => (float[] y) <float[2] k = {1.1, 0.5}> {
            y = Resize<mode = "linear", antialias = 1>(x, "", k) }""",
            18,
            [(4, 4)],
        ),
    ],
    ids=["empty", "shared dim name", "result that is read again", "scale that changes no size"],
)
def test_a_form_keeps_its_results(make, text, opset, shapes):
    model, chance = parse(f"g {text}", opset=opset, domains=["com.microsoft"]), np.random.default_rng(0)
    feeds = {name: chance.random(shape, np.float32) for name, shape in zip("xz", shapes, strict=False)}
    fixed, _ = repaired(model, on_last(rewrite_for_provider.rewritten, make))
    assert_same(outputs(fixed, feeds), outputs(model, feeds))


@pytest.mark.parametrize(
    ("body", "dtype", "opset"),
    [
        ("Pad<pads = [0, 0, 0, 3]>(x)", "float", 7),
        ("ReduceMax<axes = [0]>(x)", "double", 7),
        ("Max(x, k)", "double", 11),
        ("Abs(x)", "double", 17),
    ],
)
def test_no_form_uses_an_op_that_its_opset_or_type_lacks(body, dtype, opset):
    model = parse(f"g ({dtype}[2,2] x) => ({dtype}[] y) <{dtype} k = {{1}}> {{ y = {body} }}", opset=opset)
    feeds = {"x": np.eye(2, dtype="f" if dtype == "float" else "d")}
    for each in EQUIVALENTS.entries["", ops(model)[0]]:
        fixed, _ = repaired(model, on_last(rewrite_for_provider.rewritten, each))
        assert_same(outputs(fixed or model, feeds), outputs(model, feeds))


def test_a_resize_spreads_an_infinity_no_further_than_its_filter():
    model = parse(
        """g (float[7,2] x) => (float[] y) <int64[2] k = {5, 2}> {
        y = Resize<mode = "linear", antialias = 1>(x, "", "", k) }""",
        opset=18,
    )
    fixed, _ = repaired(model, on_last(rewrite_for_provider.rewritten, workarounds.resize_by_matrices))
    feeds = {"x": np.ones((7, 2), "f")}
    feeds["x"][[1, 4], [0, 1]] = -INF
    assert_same(outputs(fixed, feeds), outputs(model, feeds))


def test_a_pool_without_its_indices_gets_no_negative_padding():
    model = parse(
        """g (float16[1,1,6,2] x) => (float16[] y, int64[] i) { y, i = MaxPool<auto_pad = "SAME_LOWER",
        kernel_shape = [1, 1], strides = [2, 1], storage_order = 1>(x) }"""
    )
    fixed, _ = repaired(model, on_last(rewrite_for_provider.rewritten, workarounds.max_pool_with_indices))
    feeds = {"x": np.arange(12, dtype="e").reshape(1, 1, 6, 2)}
    assert_same(outputs(fixed, feeds), outputs(model, feeds))


def test_a_pool_without_its_storage_order_keeps_minus_infinity():
    model = parse(
        "g (float[1,1,2] x) => (float[] y) { y = MaxPool<kernel_shape = [1], storage_order = 1>(x) }"
    )
    fixed, _ = repaired(model, on_last(rewrite_for_provider.rewritten, workarounds.max_pool_with_indices))
    feeds = {"x": np.float32([[[-INF, LOWEST]]])}
    assert_same(outputs(fixed, feeds), [feeds["x"]])


def test_pads_are_not_taken_from_a_stale_size():
    model = parse(
        """g (float[1,1,n] x) => (float[] y) <float[1,1,4] a> {
        a = Relu(x) y = MaxPool<kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER">(a) }"""
    )
    assert repaired(model, on_last(explicit_attributes.write_pads)) == (None, None)


@pytest.mark.parametrize(
    ("mask", "is_idle"),
    [
        ("m = Where(keep, zero, lowest)", True),
        ("f = Cast<to = 1>(flags) o = Sub(one, f) m = Mul(o, lowest)", True),
        ("h = Where(keep, zero, lowest) m = Add(h, h)", False),
        ("h = Where(keep, zero, lowest) m = Div(h, small)", False),
    ],
)
def test_a_nan_guard_stays_where_finite_masks_overflow(mask, is_idle):
    model = parse(
        f"""g (float[2,2] x, bool[2,1] keep, int64[2,1] flags) => (float[2,2] y)
        <float zero = {{0}}, float one = {{1}}, float small = {{0.5}}, float lowest = {{-3.4028234e38}}> {{
            {mask} s = MatMul(x, x) t = Add(s, m) p = Softmax(t) n = IsNaN(p) y = Where(n, zero, p) }}"""
    )
    feeds = {"x": np.ones((2, 2), "f"), "keep": np.array([[True], [False]]), "flags": np.int64([[1], [0]])}
    fixed, repair = repaired(model, drop_nan_guard.drop_idle)
    [wanted] = outputs(model, feeds)
    assert wanted[1].any() == is_idle  # the guard gives zeros where it has work
    assert (repair is not None) == is_idle
    if repair:
        assert_same(outputs(fixed, feeds), [wanted], repair.bound)
