"""Barriers, guards and corrected annotations change no result that they should keep."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.helper import make_node
from properties import SIZES, arrays, assert_same, outputs, repaired
from repairing import fixed, model_of, type_number
from support import parse

from onnxlint.fixers import block_fusion, guard_values
from onnxlint.model.graph import Use

F = np.float32
SHAPES = st.lists(SIZES, max_size=3).map(tuple)
TYPES = st.sampled_from(["float32", "float64", "float16", "int8", "int32", "int64", "bool"])


@given(st.data())
def test_a_barrier_only_copies(data):
    feeds = {"x": data.draw(arrays(data.draw(TYPES), data.draw(SHAPES)))}
    opset, results = data.draw(st.integers(7, 24)), {"y": feeds["x"].dtype}
    model = model_of([make_node("Identity", ["x"], ["y"])], feeds, results, opset=opset, is_dynamic=True)
    result, _ = repaired(model, lambda facts: block_fusion.barrier(facts, Use(facts.nodes[0], 0)))
    assert_same(outputs(result, feeds, "ORT_ENABLE_ALL"), [feeds["x"]])


@given(st.data())
def test_a_firm_barrier_only_copies(data):
    feeds = {"x": data.draw(arrays(data.draw(TYPES), data.draw(SHAPES)))}
    opset, results = data.draw(st.integers(8, 24)), {"y": feeds["x"].dtype}
    model = model_of([make_node("Identity", ["x"], ["y"])], feeds, results, opset=opset, is_dynamic=True)
    result, _ = repaired(model, lambda facts: block_fusion.firm_barrier(Use(facts.nodes[0], 0)))
    assert_same(outputs(result, feeds, "ORT_ENABLE_ALL"), [feeds["x"]])


@given(st.data())
def test_a_small_step_survives_the_optimizer(data):
    op_type, opset = data.draw(st.sampled_from(["Add", "Sub", "Mul", "Div"])), data.draw(st.integers(7, 21))
    step = np.float64(1e-60 if op_type in ("Add", "Sub") else 1 + 1e-9)
    names = data.draw(st.permutations("nc")) if op_type in ("Add", "Mul") else "nc"
    nodes = [make_node("Neg", ["x"], ["n"]), make_node(op_type, names, ["s"]), make_node("Abs", ["s"], ["y"])]
    feeds = {"x": data.draw(arrays("float64", data.draw(SHAPES)))}
    model = model_of(nodes, feeds, {"y": "float64"}, {"c": step}, opset, is_dynamic=True)
    result, repairs = fixed(model)
    assert repairs
    np.testing.assert_array_equal(outputs(result, feeds, "ORT_ENABLE_ALL")[0], outputs(model, feeds)[0])


@given(st.data())
def test_a_bias_in_another_scale_keeps_its_values_and_its_shape(data):
    shape = data.draw(st.sampled_from([(2,), (1,), (1, 2), (2, 1)]))
    constants = {
        "b": data.draw(arrays("int8", shape)).astype(np.int32),
        "scale": F(data.draw(st.sampled_from([2, 0.3, 1e-6]))),
        "zero": np.int32(data.draw(st.sampled_from([0, 0, 3]))),
    }
    model = model_of([make_node("DequantizeLinear", list(constants), ["y"])], {}, {"y": F}, constants)
    real = constants["b"].ravel() * float(constants["scale"])
    assumed = np.array(data.draw(st.sampled_from([[0.25], [0.1], [0.25, 0.5]])))
    result, repair = repaired(
        model, lambda facts: block_fusion.requantize_bias(facts, facts.nodes[0], real, assumed)
    )
    assume(repair)
    [got] = outputs(result, {})
    np.testing.assert_allclose(
        got, (constants["b"] - constants["zero"]) * constants["scale"], rtol=1e-5, strict=False
    )
    assert got.shape == shape


def test_a_square_whose_exponent_adds_a_dim_stays():
    model = parse("g (float[2] x) => (float[1,2] y) <float[1,1] two = {2}> { y = Pow(x, two) }")
    assert repaired(model, lambda facts: block_fusion.square_as_product(facts, facts.nodes[0])) == (
        None,
        None,
    )


@given(st.data())
def test_a_gate_changes_only_what_was_nan(data):
    dtype = data.draw(st.sampled_from(["float32", "float16", "float64"]))
    feeds = {
        "x": data.draw(arrays(dtype, data.draw(SHAPES))),
        "flag": data.draw(arrays(dtype, (1,), finite=True)),
    }
    names = data.draw(st.permutations(["x", "flag"]))
    model = model_of([make_node("Mul", names, ["y"])], feeds, {"y": dtype}, is_dynamic=True)
    result, repair = repaired(
        model, lambda facts: guard_values.select_before(facts, facts.nodes[0], names.index("flag"), {})
    )
    got = outputs(result, feeds)
    assert repair.safety == "safe"
    assert_same(got, outputs(model, feeds))
    assert not np.isnan(got[0]).any()


def test_a_gate_before_a_test_for_nan_is_unsafe():
    model = parse(
        "g (float[2] x, float[1] flag) => (bool[2] y) { p = Mul(x, flag) r = Relu(p) y = IsNaN(r) }"
    )
    _, repair = repaired(model, lambda facts: guard_values.select_before(facts, facts.nodes[0], 1, {}))
    assert (repair.safety, repair.bound is not None) == ("unsafe", True)


@given(
    st.sampled_from(["Add", "Mul", "Sub", "Div"]),
    st.sampled_from([-1e9, 7e4]),
    arrays("float16", (4,), finite=True),
)
def test_a_clamp_keeps_finite_results_within_its_bound(op_type, number, x):
    numbers = F([number, 2, 65510, -3])
    nodes = [
        make_node("Cast", ["c"], ["h"], to=type_number("float16")),
        make_node(op_type, ["x", "h"], ["y"]),
    ]
    model = model_of(nodes, {"x": x}, {"y": "float16"}, {"c": numbers})
    result, repair = repaired(
        model, lambda facts: guard_values.clamp(facts.graph.values["h"], facts.graph.values["c"], numbers)
    )
    with np.errstate(all="ignore"):
        wanted = {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract, "Div": np.divide}[op_type](
            x, numbers.astype(np.float16)
        )
    assert_same(outputs(result, {"x": x}), [np.where(np.isinf(wanted), np.nan, wanted)], repair.bound)


@pytest.mark.parametrize("size", [0, 3])
def test_a_raised_epsilon_keeps_the_shape_that_it_is_expanded_to(size):
    model = parse(
        """g (float16[1] x, float[n] like) => (float16[n] y) <float16 zero = {0}> {
            shape = Shape(like) epsilon = Expand(zero, shape) y = Add(x, epsilon) }"""
    )
    result, repair = repaired(model, lambda facts: guard_values.raise_epsilon(facts, facts.nodes[2], 1))
    [got] = outputs(result, {"x": np.zeros(1, np.float16), "like": np.zeros(size, F)})
    assert got.tolist() == [repair.bound.absolute] * size


@given(st.data())
def test_a_corrected_output_type_keeps_what_the_cast_did(data):
    source, actual, declared = (np.dtype(data.draw(TYPES)) for _ in range(3))
    x = data.draw(arrays(source, (data.draw(SIZES),), finite=True))
    assume(actual != declared and (source.kind != "f" or actual.kind != "i" or (np.abs(x) < 101).all()))
    model = model_of([make_node("Cast", ["x"], ["y"], to=type_number(actual))], {"x": x}, {"y": declared})
    result, _ = fixed(model)
    assume(result)
    with np.errstate(all="ignore"):
        wanted = x.astype(actual)
    [got] = outputs(result, {"x": x})
    assert got.dtype == declared
    np.testing.assert_array_equal(got, wanted)
