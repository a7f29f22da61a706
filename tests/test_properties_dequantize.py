"""Quantized nodes that return to float stay within the bound that the repair states."""

import numpy as np
import pytest
from drawn_graphs import CONTRIB, Drawn, drawn
from hypothesis import assume, note
from onnx import TensorProto, printer
from properties import assert_same, outputs, outputs_if_accepted, repaired
from support import ops, parse

from onnxlint.fixers import dequantize


def assert_within_bound(g):
    model = g.model()
    note(f"{printer.to_text(model)}\n{g.feeds}")
    wanted = outputs_if_accepted(model, g.feeds)
    fixed, repair = repaired(model, dequantize.to_float)
    assume(fixed is not None)
    assert_same(outputs(fixed, g.feeds), wanted, repair.bound)
    return fixed


def integers(g, shape, dtype):
    info = np.iinfo(dtype)
    return g.chance.integers(max(info.min, -(10**5)), min(info.max, 10**5), shape, dtype, endpoint=True)


def grid(g, dtype, shape=(), scale_type="float32"):
    """A scale and a zero point."""
    scales = g.chance.choice([0.004, 0.02, 0.05, 0.5], shape)
    return [g.constant(scales, scale_type), g.constant(integers(g, shape, dtype))]


@drawn
def test_pair(data):
    g = Drawn(data)
    g.start(10, ("float32", "float32", "float16"))
    dtype, shape = g.pick("uint8", "int8", "uint16" if g.opset >= 21 else "uint8"), [g.size(), 2, 3]
    written = grid(g, dtype, g.pick([], [], [1]), g.dtype)
    if dtype == "uint8" and g.flag():
        written.pop()
    moved = g.node("QuantizeLinear", g.input(shape), *written)
    if step := g.pick(None, None, "Transpose", "MaxPool", "Gather"):
        arguments = {"Transpose": {"perm": [0, 2, 1]}, "MaxPool": {"kernel_shape": [2]}}.get(
            step, {"axis": 2}
        )
        moved = g.node(step, moved, g.ints([2, 0]) if step == "Gather" else None, **arguments)
    other = grid(g, dtype, g.pick([], [], [2]), g.dtype)
    read = g.pick(written, written, other, [written[0], other[1]], [other[0], *written[1:]])
    result = g.pick(None, TensorProto.FLOAT16, TensorProto.FLOAT) if g.opset >= 23 else None
    g.node("DequantizeLinear", moved, *read, output_dtype=result)
    assert "QuantizeLinear" not in ops(assert_within_bound(g))


@drawn
def test_weights_and_tables(data):
    g = Drawn(data)
    g.start(13, ("float32", "float32", "float16"))
    dtype, shape = g.pick("uint8", "int8", "int32"), g.numbers(g.number(1, 3), 1, 4)
    axis, table = g.axis(len(shape)), g.constant(integers(g, shape, dtype))
    parameters = grid(g, dtype, g.pick([], [1], [shape[axis]]), g.dtype)[
        : 1 if dtype == "int32" else g.pick(1, 2)
    ]
    if g.flag():
        table = g.node("Gather", table, g.feed(g.chance.integers(0, shape[0], shape[0])))
    g.node("DequantizeLinear", table, *parameters, axis=axis)
    assert_within_bound(g)


def qlinear(g, x, read, dtype):
    """On a tensor of shape [1, 2, 3, 3], which it keeps. Returns the result, its scale and its zero point."""
    op, written = g.pick(*dequantize.QLINEAR), grid(g, dtype)
    if op == "QLinearConv":
        weights = [
            g.constant(integers(g, [2, 2, 3, 3], dtype)),
            grid(g, dtype, g.pick([], [2]))[0],
            grid(g, dtype)[1],
        ]
        bias = g.maybe(g.constant(g.numbers(2, -900, 900), np.int32))
        return g.node(op, x, *read, *weights, *written, bias, pads=[1] * 4), written
    if op == "QLinearMatMul":
        weights = [g.constant(integers(g, [3, 3], dtype)), *grid(g, dtype, g.pick([], [3]))]
        return g.node(op, x, *read, *g.pick(weights, [x, *read]), *written), written
    second = []
    if op in ("QLinearAdd", "QLinearMul"):
        second = g.pick([x, *read], [g.pick(g.feed, g.constant)(integers(g, [3], dtype)), *grid(g, dtype)])
        written = written[: g.pick(1, 2)]
    attributes = {
        "QLinearLeakyRelu": {"alpha": g.pick(0.1, -2.0)},
        "QLinearAveragePool": {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": g.flag()},
    }
    return g.node(op, x, *read, *second, *written, domain=CONTRIB, **attributes.get(op, {})), written


@drawn
def test_qlinear_ops(data):
    g = Drawn(data)
    g.start(13, ("float32",), last_opset=21)
    dtype = g.pick("uint8", "int8")
    written = grid(g, dtype)
    x = g.pick(
        g.node("QuantizeLinear", g.input([1, 2, 3, 3]), *written), g.feed(integers(g, [1, 2, 3, 3], dtype))
    )
    for _ in range(g.pick(1, 1, 2)):
        x, written = qlinear(
            g, x, g.pick(written, written, grid(g, dtype)) if written[1:] else grid(g, dtype), dtype
        )
    if g.pick(0, 1, 1):
        g.node("DequantizeLinear", x, *written)
    assert not set(dequantize.QLINEAR) & set(ops(assert_within_bound(g)))


@drawn
def test_dynamic_products(data):
    """Each part of the usual pattern is sometimes something else, which must then be left alone."""
    g = Drawn(data)
    g.start(11, ("float32",), "none")
    is_conv, size = g.flag(), g.pick(1, 4, 20)
    x = g.feed(g.chance.normal(size=[1, size, size, size] if is_conv else [size, size]).astype(np.float32))
    channels = [size, 1, 1] if is_conv else [size]
    weights = g.constant(integers(g, [size, size, 1, 1] if is_conv else [size, size], "uint8"))
    scales = grid(g, "uint8", g.pick([], [], channels, [size, 1], [size]))[0]
    if not is_conv and g.pick(0, 0, 1):
        g.node(
            "DynamicQuantizeMatMul",
            x,
            weights,
            *grid(g, "uint8", g.pick([], [size])),
            g.maybe(g.weight([size])),
            domain=CONTRIB,
        )
        assert_within_bound(g)
        return
    g.node("DynamicQuantizeLinear", x, outputs=3)
    quantized, scale, zero = g.nodes[-1].output
    both, zero = g.node("Mul", scale, scales), g.pick(zero, zero, zero, None, grid(g, "uint8")[1])
    total = g.node(
        "ConvInteger" if is_conv else "MatMulInteger", quantized, weights, zero, g.constant(128, "uint8")
    )
    if g.flag():
        divisor = g.pick(both, both, scale, g.node("Mul", scale, g.constant(1e-4, "float32")))
        bias = g.node("Cast", g.node("Floor", g.node("Div", g.weight([size]), divisor)), to=TensorProto.INT32)
        total = g.node("Add", total, g.node("Reshape", bias, g.ints(g.pick(channels, channels, [-1, 1]))))
    g.node("Mul", g.node("Cast", total, to=TensorProto.FLOAT), both)
    assert_within_bound(g)


@pytest.mark.parametrize(("scale", "zero", "bound"), [(0.05, 128, 0.025), (0.5, 128, 0), (0.05, 100, 0)])
def test_a_pair_is_read_with_its_own_scale_and_has_a_tight_bound(scale, zero, bound):
    model = parse(
        f"""g (float[4] x) => (float[4] y) <float s = {{0.05}}, uint8 z = {{128}}, float t = {{{scale}}},
        uint8 u = {{{zero}}}> {{ q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, t, u) }}"""
    )
    fixed, repair = repaired(model, dequantize.to_float)
    feeds = {"x": np.float32([0.76, -0.12, 99, -np.inf])}
    assert (repair.bound.absolute, repair.bound.relative) == (pytest.approx(bound), 0)
    assert_same(outputs(fixed, feeds), outputs(model, feeds), repair.bound)


def test_the_bound_allows_for_a_quotient_in_half_precision():
    model = parse(
        """g (float16[1] x) => (float[1] y) <float16 s = {10854}, uint8 z = {191}, uint8 u = {24}> {
        q = QuantizeLinear(x, s, z) y = DequantizeLinear<output_dtype = 1>(q, s, u) }""",
        opset=23,
    )
    fixed, repair = repaired(model, dequantize.to_float)
    feeds = {"x": np.float16([-0.625])}  # -12.503 steps, which float16 rounds to a tie
    assert_same(outputs(fixed, feeds), outputs(model, feeds), repair.bound)


def test_a_constant_that_the_graph_quantizes_keeps_its_rounding():
    model = parse(
        """g (float[3] x) => (float[3] y) <float[3] by = {8, 16.3, 99}, float scale = {0.3}> {
            q = QuantizeLinear(by, scale) rounded = DequantizeLinear(q, scale) y = Mul(x, rounded) }"""
    )
    fixed, _ = repaired(model, dequantize.to_float)
    feeds = {"x": np.full(3, 1000, np.float32)}
    assert "QuantizeLinear" not in ops(fixed)
    assert_same(outputs(fixed, feeds), outputs(model, feeds))
