"""Rewrites of attributes and weights keep a node's results; where it did not run, the standard's."""

import numpy as np
import pytest
from drawn_graphs import CONTRIB, Drawn, assert_equivalent, drawn
from form_cases import gemm, matmul, pool, window
from hypothesis import assume, note
from onnx import printer
from onnx.reference import ReferenceEvaluator
from properties import assert_same, outputs, repaired
from support import parse

from onnxlint.fixers import explicit_attributes, rewrite_for_kernel, rewrite_for_provider, unfuse_rotary


def on_last(offer):
    return lambda facts: offer(facts, facts.graph.nodes[-1])


def convolution(g, op, **attributes):
    g.start(dtypes=("float32",), special="sums")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    x = g.input([g.size(), 2, *g.numbers(len(kernel), 1, 8)])
    g.node(op, x, g.weight([2, 2, *kernel]), **window(g, kernel) | attributes)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
@drawn
def test_explicit_pads(op, data):
    g = Drawn(data)
    (pool if op.endswith("Pool") else convolution)(g, op)
    assert_equivalent(g, on_last(explicit_attributes.write_pads))


@drawn
def test_pads_for_an_output_shape(data):
    g = Drawn(data)
    g.start(dtypes=("float32",), special="sums")
    kernel, sizes, strides = (g.numbers(2, 1, 4) for _ in range(3))
    full = (np.array(sizes) - 1) * strides + kernel
    g.node(
        "ConvTranspose",
        g.input([1, 2, *sizes]),
        g.weight([2, 1, *kernel]),
        strides=strides,
        output_shape=(full - g.numbers(2, -1, 3)).tolist(),
        output_padding=g.maybe([size - 1 for size in strides]),
        auto_pad=g.pick(None, "VALID", "SAME_UPPER", "SAME_LOWER"),
    )
    assert_equivalent(g, on_last(explicit_attributes.pads_for_output_shape))


@drawn
def test_range_of_a_shape(data):
    g = Drawn(data)
    g.start(15)
    g.node("Shape", g.input(g.shape()), start=g.maybe(g.number(-6, 6)), end=g.maybe(g.number(-6, 6)))
    assert_equivalent(g, on_last(explicit_attributes.clamp_shape_range))


@drawn
def test_transposed_weights(data):
    g = Drawn(data)
    op = g.pick("Gemm", "MatMul")
    (gemm if op == "Gemm" else matmul)(g, op)
    assert_equivalent(g, on_last(rewrite_for_provider.transposed_weights))


def assert_gives(g, choose, wanted):
    """For a node that the kernel refuses. The optimizer must not bring it back."""
    note(f"{printer.to_text(g.model())}\n{g.feeds}")
    fixed, _ = repaired(g.model(), choose)
    assume(fixed is not None)
    for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
        assert_same(outputs(fixed, g.feeds, level), wanted)


def by_the_standard(g):
    return ReferenceEvaluator(g.model()).run(None, g.feeds)


@drawn
def test_padding_before_a_pool(data):
    g = Drawn(data)
    op = g.pick("MaxPool", "AveragePool", "LpPool")
    g.start(12, ("float32", "uint8", "int8") if op == "MaxPool" else ("float32",), "none")
    length, stride, (before, after) = g.number(1, 3), g.number(1, 2), g.numbers(2, 0, 4)
    x = g.array([g.number(1, 2), 2, g.number(3, 6)])
    counting = {"count_include_pad": 1} if op == "AveragePool" else {}
    attributes = {"kernel_shape": [length], "strides": [stride], "pads": [before, after], **counting}
    g.node(op, g.feed(x), **attributes)
    lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    padded = np.pad(x, [(0, 0), (0, 0), (before, after)], constant_values=lowest if op == "MaxPool" else 0)
    windows = np.lib.stride_tricks.sliding_window_view(padded, length, axis=2)[:, :, ::stride]
    wanted = {"MaxPool": np.max, "AveragePool": np.mean, "LpPool": np.linalg.norm}[op](windows, axis=3)
    assert_gives(g, on_last(rewrite_for_kernel.pad_before), [wanted])


@drawn
def test_normalization_at_rank_4(data):
    g = Drawn(data)
    g.start(dtypes=("float32",), special="none")
    x = g.array(g.numbers(g.number(2, 3), 1, 5))
    g.node("LRN", g.feed(x), size=3, alpha=0.3)
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0)][: x.ndim])
    total = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    wanted = x / (1 + np.float32(0.1) * total) ** np.float32(0.75)
    assert_gives(g, on_last(rewrite_for_kernel.at_rank_4), [wanted])


@drawn
def test_resize_at_rank_5(data):
    g = Drawn(data)
    g.start(18, ("float32",), "none")
    shape, scales = [2, *g.numbers(3, 2, 3)], [1, 2, g.pick(1, 2), g.pick(1, 2, 3)]
    g.node(
        "Resize",
        g.input(shape),
        None,
        *g.pick([g.constant(scales, "float32")], [None, g.ints(np.multiply(shape, scales))]),
        mode="linear",
        coordinate_transformation_mode=g.pick(None, "asymmetric", "align_corners"),
    )
    offer = on_last(rewrite_for_kernel.resize_at_rank_5)
    assert_gives(g, offer, by_the_standard(g))


@drawn
def test_time_first(data):
    g = Drawn(data)
    g.start(14, ("float32",), "none")
    op, directions, (batch, steps, width, size) = (
        g.pick("LSTM", "GRU", "RNN"),
        g.number(1, 2),
        g.numbers(4, 1, 3),
    )
    rows, states = size * {"LSTM": 4, "GRU": 3, "RNN": 1}[op], 2 if op == "LSTM" else 1
    x, starts = (
        g.input([batch, steps, width]),
        [g.maybe(g.input([batch, directions, size])) for _ in range(states)],
    )
    weights = [g.weight([directions, rows, width]), g.weight([directions, rows, size])]
    direction = "forward" if directions == 1 else "bidirectional"
    attributes = {"hidden_size": size, "direction": direction, "outputs": states + 1}
    g.node(op, x, *weights, None, None, *starts, **attributes)
    time_first = g.model()
    for info in time_first.graph.input:
        info.type.tensor_type.ClearField("shape")
    every, *last = outputs(time_first, {name: array.swapaxes(0, 1).copy() for name, array in g.feeds.items()})
    g.nodes.pop()
    g.node(op, x, *weights, None, None, *starts, **attributes, layout=1)
    wanted = [np.moveaxis(every, 2, 0), *(state.swapaxes(0, 1) for state in last)]
    assert_gives(g, on_last(rewrite_for_kernel.time_major), wanted)


@drawn
def test_same_padding_with_dilations(data):
    g = Drawn(data)
    g.start(11, ("float32",), "none")
    kernel = g.numbers(2, 1, 3)
    attributes = window(g, kernel) | {
        "pads": None,
        "dilations": [2, 2],
        "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER"),
    }
    x, weights = g.array([1, 1, *g.numbers(2, 3, 7)]), g.array([1, 1, *kernel])
    # The same kernel with zeros between its taps needs no dilation.
    spread = np.zeros((1, 1, 2 * kernel[0] - 1, 2 * kernel[1] - 1), x.dtype)
    spread[..., ::2, ::2] = weights
    name = g.feed(x)
    g.node("Conv", name, g.constant(spread), **attributes | {"dilations": None})
    wanted = outputs(g.model(), g.feeds)
    g.nodes.pop()
    g.node("Conv", name, g.constant(weights), **attributes)
    assert_gives(g, on_last(explicit_attributes.write_pads), wanted)


@pytest.mark.parametrize(("before", "safety"), [("Abs", "safe"), ("Neg", "unsafe")])
def test_fmod_is_safe_only_without_negative_operands(before, safety):
    model = parse(f"g (float[3] x) => (float[3] y) <float k = {{2}}> {{ a = {before}(x) y = Mod(a, k) }}")
    _, repair = repaired(model, on_last(rewrite_for_kernel.set_fmod))
    assert (repair.safety, "same sign" in repair.summary) == (safety, safety == "unsafe")


@drawn
def test_rotary_before_attention(data):
    g = Drawn(data)
    g.start(12, ("float32",), "none")
    heads, shared, size, half = *g.pick((2, 1), (2, 2), (4, 2)), g.pick(16, 32), g.pick(8, 16)
    batch, length, past = g.pick((2, 3, 0), (1, 1, 0), (2, 1, 4), (1, 1, 2), (1, 3, 2))
    widths = [heads * size, shared * size, shared * size]
    if g.flag():
        names = [g.input([batch, length, sum(widths)]), None, None]
    else:
        names = [g.input([batch, length, width]) for width in widths]
    caches = [g.input([batch, shared, past, size]) for _ in range(2)]
    angles = g.chance.uniform(0, 6, (12, half)).astype(np.float32)
    lasts = np.full(batch, past + length - 1, np.int32)
    g.node(
        "GroupQueryAttention",
        *names,
        *caches,
        g.feed(lasts),
        g.feed(np.array(past + length, np.int32)),
        g.constant(np.cos(angles)),
        g.constant(np.sin(angles)),
        domain=CONTRIB,
        outputs=3,
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=1,
        rotary_interleaved=g.flag(),
    )
    assert_equivalent(g, on_last(unfuse_rotary.unfuse))
