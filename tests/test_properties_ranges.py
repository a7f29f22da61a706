"""What a real session computes lies in the range that is proven for it."""

import math

import numpy as np
import pytest
from drawn_graphs import NUMBERS, Drawn
from hypothesis import given, note
from hypothesis import strategies as st
from onnx import helper, numpy_helper, printer
from properties import outputs_if_accepted
from support import parse

from onnxlint.facts import Facts
from onnxlint.facts.ranges import ANYTHING, Range
from onnxlint.model.model import Model

ANY_TYPE = ("Relu", "Abs", "Neg", "Sign", "Identity", "Transpose", "Trilu")
FLOAT_ONLY = ("Sigmoid", "HardSigmoid", "Softmax", "Tanh", "Sin", "Cos", "Softsign", "Exp", "Sqrt")
FLOAT_ONLY += ("Floor", "Ceil", "Round")
SHAPE = [3, 3]


def step(g, names):
    def other():
        return g.pick(g.pick(*names), g.constant(g.array(g.pick([], SHAPE))))

    x, is_float = names[-1], g.dtype.startswith("float")
    kind = g.pick("unary", "unary", "binary", "binary", "binary", "Clip", "Cast", "Where", "Pad", "Scatter")
    if kind == "unary":
        return g.node(g.pick(*ANY_TYPE, *(FLOAT_ONLY if is_float else ())), x)
    if kind == "binary":
        op = g.pick("Add", "Sub", "Mul", "Div", "Max", "Min")
        if op == "Div" and not is_float:  # the processor traps 0, and the lowest integer by -1
            return g.node(
                op, x, g.constant(g.pick(2, 7, -3), g.dtype) if g.dtype != "uint8" else g.constant(3, g.dtype)
            )
        return g.node(op, *g.pick((x, other()), (other(), x)))
    if kind == "Clip":
        return g.node("Clip", x, *(g.maybe(g.operand([])) for _ in range(2)))
    if kind == "Cast":
        for dtype in (g.pick(*NUMBERS, "bool", "uint8", "int8"), g.dtype):
            x = g.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return x
    if kind == "Where":
        return g.node("Where", g.input(SHAPE, "bool"), x, other())
    if kind == "Pad":
        return g.node("Pad", x, g.ints([1, 0, -1, 0]), g.maybe(g.constant(g.array([]))))
    row = g.node("ConstantOfShape", g.ints([1, 3]), value=numpy_helper.from_array(g.array([1])))
    return g.node("ScatterND", x, g.ints([[1]]), row, reduction=g.pick(None, None, "add"))


@given(data=st.data())
def test_results_lie_in_their_range(data):
    g = Drawn(data)
    g.start(18, (*NUMBERS, "uint8"))
    x = g.input(SHAPE)
    names = [g.pick(x, g.node("Clip", x, *map(g.constant, np.sort(g.array([2])))))]
    for _ in range(6):
        names.append(step(g, names))
    model = g.model()
    del model.graph.output[:]
    model.graph.output.extend(helper.make_empty_tensor_value_info(node.output[0]) for node in g.nodes)
    note(f"{printer.to_text(model)}\n{g.feeds}")
    facts = Facts(Model(model))
    for info, array in zip(model.graph.output, outputs_if_accepted(model, g.feeds), strict=True):
        if np.isnan(array).any():
            break  # nothing is promised of what follows from it
        low, high = facts.ranges.of(facts.graph.values[info.name])
        assert low <= array.min().item() <= array.max().item() <= high, info.name


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("a = Tanh(x) b = Mul(a, two) y = Add(b, two)", Range(0, 4)),
        ("a = Relu(x) y = Add(a, two)", Range(2, math.inf)),
        ("a = Sigmoid(x) b = Add(a, two) y = Div(two, b)", Range(pytest.approx(2 / 3), 1)),
        ("a = Tanh(x) y = Div(two, a)", ANYTHING),
        ("a = Tanh(x) y = Add(a, lowest)", Range(float(np.finfo("f").min), float(np.finfo("f").min))),
        ("a = Sigmoid(x) b = Mul(a, lowest) y = Add(b, b)", Range(-math.inf, 0)),
        ("a = Sigmoid(x) y = Dropout(a, half, training)", ANYTHING),
    ],
)
def test_a_range_is_as_narrow_as_can_be_proven(body, wanted):
    constants = "float two = {2}, float half = {0.5}, float lowest = {-3.4028234e38}, bool training = {1}"
    facts = Facts(Model(parse(f"g (float[3] x) => (float[3] y) <{constants}> {{ {body} }}")))
    assert facts.ranges.of(facts.graph.outputs[0]) == wanted
