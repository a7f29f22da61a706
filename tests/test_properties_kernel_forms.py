"""Every form that is offered for a node gives what the standard says, whether or not the kernel does."""

from itertools import count, islice

import numpy as np
import pytest
from drawn_graphs import Drawn, drawn
from form_cases import window
from hypothesis import assume, note
from onnx import printer
from properties import assert_same, outputs, repaired

from onnxlint.fixers.kernel_forms import KERNEL_REWRITES
from onnxlint.runtime.child.standard import evaluator


def assert_forms_give(g, wanted=None, only=""):
    """`only` is part of the summaries of the forms that are meant."""
    note(f"{printer.to_text(g.model())}\n{g.feeds}")
    wanted = wanted or [np.asarray(each) for each in evaluator(g.model()).run(None, g.feeds)]
    for number in count():

        def choose(facts, number=number):
            node = facts.graph.nodes[-1]
            repairs = (rewrite(facts, node) for rewrite in KERNEL_REWRITES.of(node))
            offered = (repair for repair in repairs if repair and only in repair.summary)
            return next(islice(offered, number, None), None)

        fixed, repair = repaired(g.model(), choose)
        if fixed is None:
            assume(number)
            return
        note(repair.summary)
        assert_same(outputs(fixed, g.feeds), wanted, repair.bound)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@drawn
def test_pools(op, data):
    g = Drawn(data)
    g.start(19, ("float32",), "none")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    x, attributes = g.array([2, 1, *g.numbers(len(kernel), 5, 9)]), window(g, kernel)
    attributes["ceil_mode"] = None if attributes["auto_pad"] else g.flag()
    if op == "AveragePool":
        attributes["count_include_pad"] = g.flag()
    g.node(op, g.feed(x), kernel_shape=kernel, **attributes)
    assert_forms_give(g)


@drawn
def test_convolution(data):
    g = Drawn(data)
    g.start(11, ("float32",), "none")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    attributes = window(g, kernel) | {"pads": None, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER")}
    attributes["strides"] = g.numbers(len(kernel), 1, 2)
    g.node("Conv", g.input([1, 2, *g.numbers(len(kernel), 3, 7)]), g.weight([2, 2, *kernel]), **attributes)
    assert_forms_give(g)


@drawn
def test_transposed_convolution(data):
    g = Drawn(data)
    g.start(11, ("float32",), "none")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    x, weights, bias = g.array([1, 2, *g.numbers(len(kernel), 5, 6)]), g.array([2, 3, *kernel]), g.array([3])
    attributes = window(g, kernel) | {"output_padding": g.maybe(g.numbers(len(kernel), 0, 2))}
    g.node("ConvTranspose", g.feed(x), g.constant(weights), g.constant(bias), **attributes)
    assert_forms_give(g)


@drawn
def test_padding(data):
    g = Drawn(data)
    g.start(19)
    x, mode = g.array(g.numbers(2, 2, 4)), g.pick("reflect", "wrap", "edge")
    pads = np.reshape(g.numbers(4, 0, 9), (2, 2))
    g.node("Pad", g.feed(x), g.ints(pads.ravel()), mode=mode)
    assert_forms_give(g, [np.pad(x, pads.T, mode)])


@drawn
def test_resize(data):
    g = Drawn(data)
    g.start(13, ("float32",), "none")
    shape = g.numbers(g.number(1, 4), 2, 4)
    sizes = [g.pick(size, 2 * size, g.number(2, 7)) for size in shape]
    transform = g.pick("half_pixel", "asymmetric", "align_corners")
    attributes = {"mode": g.pick("linear", "cubic"), "coordinate_transformation_mode": transform}
    g.node("Resize", g.input(shape), None, None, g.ints(sizes), **attributes)
    assert_forms_give(g, only="write")


@drawn
def test_scatter(data):
    g = Drawn(data)
    g.start(18, ("float32", "int64"), "none")
    shape, leading = g.numbers(g.number(1, 3), 1, 3), g.shape(0, 2)
    depth = g.number(1, len(shape))
    indices = g.chance.integers(np.negative(shape[:depth]), shape[:depth], [*leading, depth])
    operands = g.input(shape), g.feed(indices), g.input(leading + shape[depth:])
    g.node("ScatterND", *operands, reduction=g.pick("add", "mul", "max", "min"))
    assert_forms_give(g, outputs(g.model(), g.feeds), only="ScatterElements")


@pytest.mark.parametrize("op", ["Min", "Max", "Clip", "Sign", "ReduceMax", "ReduceMin"])
@drawn
def test_int64_comparisons(op, data):
    g = Drawn(data)
    g.start(13, ("int64",))
    shape = g.numbers(g.number(1, 3), 1, 4)
    x = g.feed(g.array(shape) + g.pick(0, 2**31))
    if op.startswith("Reduce"):
        g.with_axes(op, x, g.axes(len(shape)), 18, keepdims=g.flag())
    elif op == "Clip":
        g.node(op, x, g.maybe(g.operand([])), g.maybe(g.operand([])))
    else:
        g.node(op, x, *(g.operand(g.broadcasting_to(shape)) for _ in range(0 if op == "Sign" else 2)))
    assert_forms_give(g, outputs(g.model(), g.feeds))


@drawn
def test_integer_product(data):
    g = Drawn(data)
    g.start(13, ("uint8",))
    batch, (rows, inner, columns) = g.numbers(g.flag(), 1, 2), g.numbers(3, 1, 4)
    a, b = g.array([*batch, rows, inner]), g.array([inner, columns])
    a_zero, b_zero = g.array([*batch, rows, 1]), g.array([columns])
    g.node(
        "MatMulInteger",
        g.feed(a),
        g.constant(b),
        g.constant(a_zero if batch else a_zero[:, 0]),
        g.constant(b_zero),
    )
    assert_forms_give(g, [(a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)])


@drawn
def test_einsum(data):
    g = Drawn(data)
    g.start(12, ("float32",), "none")
    sizes = dict(zip("aBc", g.numbers(3, 1, 3), strict=True))
    terms = ["".join(g.chance.permutation(list(sizes))[: g.number(1, 3)]) for _ in range(g.number(1, 2))]
    arrays = [g.array([2] * g.number(0, 2) + [sizes[letter] for letter in term]) for term in terms]
    kept = "".join(g.chance.permutation(sorted(set("".join(terms))))[: g.number(0, 3)])
    equation = ",".join(f"...{term}" for term in terms) + g.pick("", f"->...{kept}")
    g.node("Einsum", *map(g.feed, arrays), equation=equation)
    assert_forms_give(g, [np.asarray(np.einsum(equation, *arrays))])


@drawn
def test_columns_to_image(data):
    g = Drawn(data)
    g.start(18, ("float32",))
    rank = g.number(1, 3)
    sizes, block, strides, dilations = (
        g.numbers(rank, 3, 4),
        *(np.array(g.numbers(rank, 1, 2)) for _ in range(3)),
    )
    pads = np.reshape(g.numbers(2 * rank, 0, 1), (2, rank))
    count = np.prod((sizes + pads.sum(0) - (block - 1) * dilations - 1) // strides + 1)
    attributes = {"pads": pads.ravel().tolist(), "strides": strides.tolist(), "dilations": dilations.tolist()}
    columns = g.input([2, 2 * int(block.prod()), int(count)], special="sums")
    g.node("Col2Im", columns, g.ints(sizes), g.ints(block), **attributes)
    assert_forms_give(g)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "ConvTranspose"])
@drawn
def test_the_evaluators_own_ops_agree_with_the_kernels_where_those_are_right(op, data):
    g = Drawn(data)
    g.start(19, ("float32",), "none")
    kernel = g.numbers(g.number(1, 2), 1, 3)
    attributes = window(g, kernel, dilated=False) | {"auto_pad": None, "kernel_shape": kernel}
    x = g.input([2, 4, *g.numbers(len(kernel), 5, 7)])
    if op == "ConvTranspose":
        g.node(op, x, g.weight([4, 3, *kernel]), g.weight([6]), group=2, **attributes)
    else:
        g.node(op, x, ceil_mode=g.flag(), **attributes)
    assert_same(evaluator(g.model()).run(None, g.feeds), outputs(g.model(), g.feeds))
