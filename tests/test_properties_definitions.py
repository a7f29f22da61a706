"""Each definition and each barrier gives what its node gives in a real session."""

import math

import numpy as np
import pytest
from drawn_graphs import CONTRIB, NUMBERS, Drawn, assert_equivalent, drawn
from form_cases import matmul, pool, window
from hypothesis import assume
from properties import assert_same, outputs, outputs_if_accepted, repaired
from support import CPU

from onnxlint.fixers import barriers, operand_shapes, rewrite_for_provider
from onnxlint.fixers.definitions import DEFINITIONS, arithmetic, indexing, quantized, windows

SINGLE = ("float32",)


def broadcasting(g):
    g.start(12, NUMBERS, "none")
    shape, op = g.shape(), g.pick("Add", "Sub", "Min", "Less", "Where")
    operands = [g.operand(g.broadcasting_to(shape)) for _ in range(2)]
    g.node(op, *([g.input(g.broadcasting_to(shape), "bool")] if op == "Where" else []), *operands)


def einsum(g):
    g.start(12, ("float32", "float64", "int64"), "none")
    sizes = {letter: g.number(1, 3) for letter in "ijkl"}
    terms = ["".join(g.chance.permutation(list(sizes))[: g.number(1, 3)]) for _ in range(g.number(1, 3))]
    kept = "".join(letter for letter in g.chance.permutation(list(sizes)) if letter in "".join(terms))
    equation = ",".join(terms) + g.pick("", f"->{kept[: g.number(0, 3)]}")
    g.node("Einsum", *(g.input([sizes[letter] for letter in term]) for term in terms), equation=equation)


def softmax(g):
    g.start(special="none")
    shape = g.shape(2)
    g.node(g.pick("Softmax", "LogSoftmax"), g.input(shape), axis=g.maybe(g.axis(len(shape))))


def norm(g):
    g.start(11, SINGLE, "none", last_opset=21)
    shape = [g.number(1, 3) for _ in range(g.number(1, 3))]
    g.node("LpNormalization", g.input(shape), axis=g.maybe(g.axis(len(shape))), p=g.pick(None, 1, 2))


def reduction(g):
    g.start(dtypes=SINGLE, special="sums")
    shape, op = g.shape(1), g.pick("ReduceSum", "ReduceMax", "ReduceMean", "ReduceL2")
    since = 13 if op == "ReduceSum" else 18
    g.with_axes(op, g.input(shape), g.maybe(g.axes(len(shape))), since, keepdims=g.flag())


def along_an_axis(g):
    g.start(13, SINGLE, "none")
    shape, op = (
        [g.number(2, 4) for _ in range(g.number(2, 4))],
        g.pick("ArgMax", "TopK", "Hardmax", "Softmax"),
    )
    data, axis = g.input(shape), g.axis(len(shape))
    if op == "TopK":
        g.node(op, data, g.ints([2]), outputs=2, axis=axis, largest=g.flag())
    elif op == "ArgMax":
        g.node(op, data, axis=axis, keepdims=g.flag(), select_last_index=g.flag())
    else:
        g.node(op, data, axis=axis)


def gather_elements(g):
    g.start(11, NUMBERS)
    shape = [g.number(1, 4) for _ in range(g.number(1, 3))]
    axis = g.axis(len(shape))
    indices = g.chance.integers(-shape[axis], shape[axis], [g.number(1, size) for size in shape])
    g.node("GatherElements", g.input(shape), g.feed(indices), axis=axis)


def gather_nd(g):
    g.start(12, NUMBERS)
    shape, batched = [g.number(1, 4) for _ in range(g.number(2, 4))], g.flag()
    leading = shape[:batched] + g.numbers(g.number(0, 2), 1, 3)
    sizes = shape[batched : g.number(batched + 1, len(shape))]
    indices = np.stack([g.chance.integers(-size, size, leading) for size in sizes], axis=-1)
    g.node("GatherND", g.input(shape), g.feed(indices), batch_dims=batched)


def one_hot(g):
    g.start(11, SINGLE)
    shape, depth = g.shape(1, 3), g.number(1, 4)
    indices = g.feed(g.chance.integers(-6, 6, shape))
    g.node("OneHot", indices, g.ints(depth), g.operand([2]), axis=g.maybe(g.axis(len(shape) + 1)))


def triangle(g):
    g.start(14, ("float32", "int64"))
    g.node("Trilu", g.input(g.shape(2)), g.maybe(g.ints(g.number(-3, 3))), upper=g.flag())


def running_sum(g):
    g.start(11, ("float32", "int64"), "sums")
    shape = g.shape(1)
    g.node("CumSum", g.input(shape), g.ints(g.axis(len(shape))), exclusive=g.flag(), reverse=g.flag())


def convolution(g):
    g.start(dtypes=SINGLE, special="none")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    data = g.input([g.number(1, 2), 2, *g.numbers(len(kernel), 5, 7)])
    g.node("Conv", data, g.weight([3, 2, *kernel]), g.maybe(g.weight([3])), **window(g, kernel))


def any_pool(g):
    pool(g, op := g.pick("MaxPool", "AveragePool"))
    if op == "MaxPool":  # some kernels give the lowest number for minus infinity
        g.feeds["x0"] = np.nan_to_num(g.feeds["x0"])


def quantization(op):
    def draw(g):
        g.start(21, SINGLE, "sums")
        shape, dtype = g.numbers(g.number(2, 3), 1, 5), g.pick("int8", "uint8", "int16")
        axis, block = g.axis(len(shape)), g.pick(None, None, 2)
        steps = g.pick([], [shape[axis]])
        if block:
            steps = list(shape)
            steps[axis] = math.ceil(shape[axis] / block)
        data = g.input(shape, dtype if op == "DequantizeLinear" else None)
        scale = g.constant(2.0 ** g.chance.integers(-6, 2, steps), "float32")
        g.node(op, data, scale, g.constant(g.array(steps, dtype)), axis=axis, block_size=block)

    return draw


def fused(g):
    g.start(13, ("uint8", "int8"))
    shape, op = [1, *g.numbers(3, 1, 3)], g.pick("Add", "Mul", "Sigmoid", "GlobalAveragePool")

    def grid():
        return g.constant(g.pick(0.1, 0.25), "float32"), g.constant(g.number(0, 9), g.dtype)

    operands = [name for _ in range(2 if op in ("Add", "Mul") else 1) for name in (g.input(shape), *grid())]
    g.node(f"QLinear{op}", *operands, *grid(), domain=CONTRIB)


def packed_product(g):
    g.start(13, SINGLE, "none")
    inner, width, bits = g.pick(16, 40, 48), g.number(1, 3), g.pick(4, 8)
    blocks = math.ceil(inner / 16)
    weights = g.constant(g.chance.integers(0, 256, [width, blocks, 2 * bits]), "uint8")
    zeros = g.maybe(g.constant(g.chance.integers(0, 256, [width * math.ceil(blocks * bits / 8)]), "uint8"))
    scales = g.constant(g.chance.random(width * blocks) / 64, "float32")
    attributes = {"K": inner, "N": width, "bits": bits, "block_size": 16}
    g.node("MatMulNBits", g.input([2, inner]), weights, scales, zeros, domain=CONTRIB, **attributes)


CASES = {
    arithmetic.broadcast_beforehand: broadcasting,
    arithmetic.with_equal_batches: lambda g: matmul(g, "MatMul"),
    arithmetic.products_and_sums: einsum,
    arithmetic.exponentials: softmax,
    arithmetic.divided_by_its_norm: norm,
    arithmetic.over_one_last_axis: reduction,
    arithmetic.along_the_last_axis: along_an_axis,
    indexing.elements_by_gather: gather_elements,
    indexing.slices_by_gather: gather_nd,
    indexing.one_hot_by_comparison: one_hot,
    indexing.triangle_by_gather: triangle,
    indexing.plain_running_sum: running_sum,
    windows.with_bias_apart: convolution,
    windows.pool_by_gather: any_pool,
    quantized.dequantize_by_arithmetic: quantization("DequantizeLinear"),
    quantized.quantize_by_arithmetic: quantization("QuantizeLinear"),
    quantized.in_float: fused,
    quantized.with_unpacked_weights: packed_product,
}


def test_every_definition_has_a_case():
    for forms in DEFINITIONS.entries.values():
        assert {form for form in forms if ".definitions." in form.make.__module__} <= set(CASES)


@pytest.mark.parametrize("form", CASES, ids=lambda form: form.make.__name__)
@drawn
def test_definition(form, data):
    g = Drawn(data)
    CASES[form](g)
    model = g.model()
    wanted = outputs_if_accepted(model, g.feeds)
    fixed, _ = repaired(
        model, lambda facts: rewrite_for_provider.rewritten(facts, facts.graph.nodes[-1], form)
    )
    assume(fixed is not None)
    assert_same(outputs(fixed, g.feeds), wanted, form.bound)


@pytest.mark.parametrize("name", ["MAX", "AND", "RESHAPE", "SEQUENCE", "SHAPELESS"])
@drawn
def test_barrier(name, data):
    g, barrier = Drawn(data), getattr(barriers, name)
    g.start(dtypes=barrier.types or (*NUMBERS, "bool", "int8", "uint16"))
    g.node("Identity", g.operand(g.shape()))
    place = g.pick(barriers.before, barriers.after)

    def choose(facts):
        node = facts.graph.nodes[-1]
        fits = barrier.fits(facts.types.dtype(node.input(0)), g.opset, CPU.release)
        return place(barrier, node, 0) if fits else None

    assert_equivalent(g, choose)


@drawn
def test_a_folded_operand(data):
    g = Drawn(data)
    g.start(12, NUMBERS, "none")
    shape = g.shape(0, 2)
    g.node("Add", g.input(shape), g.node(g.pick("Sub", "Mul"), g.weight(shape), g.weight([])))
    assert_equivalent(g, lambda facts: barriers.fold_operand(facts, facts.graph.nodes[-1], 1))


@drawn
def test_another_shape_keeps_the_numbers(data):
    g = Drawn(data)
    g.start(dtypes=SINGLE)
    size = g.number(1, 3)
    g.node("Add", g.input([2, 3, size]), g.weight(g.pick([1, size], [1, 1, size], [1], [])))
    reading = g.pick(*operand_shapes.READINGS)
    assert_equivalent(g, lambda facts: operand_shapes.reshaped(facts, facts.graph.nodes[-1], [1], reading))
