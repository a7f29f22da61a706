"""A node with mixed operand types, once repaired, gives what promotion gives. numpy is the truth."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.helper import make_node
from properties import SIZES, arrays, outputs
from repairing import fixed, model_of, type_number
from support import parse

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
FLOATS = ["float32", "float16", "float64"]
TYPES = st.sampled_from([*INTEGERS, *FLOATS])
OPS = {
    "Div": np.divide,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Add": np.add,
    "Max": np.maximum,
    "Min": np.minimum,
}
COMPARISONS = {"Less": np.less, "Equal": np.equal, "GreaterOrEqual": np.greater_equal}
NUMBERS = st.sampled_from([2, 1, 3, 100, 127, 255, -1, -7, 0.5])


def promoted(op_type, first, second):
    if "f" not in (first.dtype.kind, second.dtype.kind):
        if op_type == "Div":  # toward zero
            first, second = np.broadcast_arrays(first, second)
            assume(first.dtype.kind == "u" or (first > np.iinfo(first.dtype).min).all())
            return (first - np.fmod(first, second)) // second
        return (OPS | COMPARISONS)[op_type](first, second)
    return (OPS | COMPARISONS)[op_type](first.astype(np.float64), second.astype(np.float64))


@st.composite
def operands(draw, shape):
    """The array, and whether it is a constant."""
    dtype = np.dtype(draw(TYPES))
    if draw(st.booleans()):
        return draw(arrays(dtype, shape)), False
    return np.array(draw(NUMBERS)).astype(dtype), True


@given(st.data())
def test_a_safe_repair_gives_what_promotion_gives(data):
    shape = data.draw(st.lists(SIZES, max_size=2).map(tuple))
    first, (second, is_constant) = data.draw(arrays(data.draw(TYPES), shape)), data.draw(operands(shape))
    assume(first.dtype != second.dtype)
    op_type, names = data.draw(st.sampled_from([*OPS, *COMPARISONS])), data.draw(st.permutations("ab"))
    values = {"a": first, "b": second}
    nodes = [make_node(op_type, names, ["r"])]
    assume(op_type != "Div" or values[names[1]].all())
    with np.errstate(all="ignore"):
        wanted = promoted(op_type, *(values[name] for name in names))
        constants = {"b": second} if is_constant else {}
        # A later node shows whether the result has kept its type as well as its values.
        if op_type in OPS and (later := data.draw(st.sampled_from([None, "Div", "Mul", "Sub"]))):
            constants["c"] = np.array(3, first.dtype)
            nodes.append(make_node(later, ["r", "c"], ["s"]))
            wanted = promoted(later, np.asarray(wanted), constants["c"])
    nodes.append(make_node("Cast", nodes[-1].output, ["y"], to=type_number("float64")))
    feeds = {name: array for name, array in values.items() if name not in constants}
    is_annotated = op_type in OPS and first.dtype.kind != "f" and data.draw(st.booleans())
    annotations = {"r": first.dtype} if is_annotated else {}
    model = model_of(nodes, feeds, {"y": "float64"}, constants, is_dynamic=True, annotations=annotations)
    result, _ = fixed(model)
    assume(result)
    [got] = outputs(result, feeds)
    wanted = np.asarray(wanted, np.float64)
    is_number = ~np.isnan(wanted)
    floats = [array.dtype for array in values.values() if array.dtype.kind == "f"]
    if floats:
        coarsest = min(floats, key=lambda dtype: dtype.itemsize)
        is_number &= ~(np.abs(wanted) > np.finfo(coarsest).max / 4) | np.isinf(wanted)
        is_number &= ~(np.isinf(got) & (coarsest == np.float16))  # it may overflow on the way
        tolerance = 8 * float(np.finfo(coarsest).eps)
        np.testing.assert_allclose(got[is_number], wanted[is_number], tolerance, tolerance)
    else:
        np.testing.assert_array_equal(got, wanted)


U8, I64 = np.uint8([0, 100, 255]), np.int64([0, 1, 5])


@pytest.mark.parametrize(
    ("signature", "body", "x", "wanted", "is_safe"),
    [
        ("(uint8[3] x) => (float[3] y) <float c = {255}>", "r = Div(x, c) y = Cast<to = 1>(r)", U8, U8 / 255, True),
        ("(uint8[3] x) => (float[3] y) <float c = {128}, uint8[3] r>", "r = Sub(x, c) y = Cast<to = 1>(r)", U8, U8 - 128.0, True),
        ("(uint8[3] x) => (float[3] y) <int64 c = {2}>", "r = Mul(x, c) y = Cast<to = 1>(r)", U8, U8 * 2.0, True),
        ("(int64[3] x) => (float[3] y) <float c = {2}>", "r = Div(x, c) y = Cast<to = 1>(r)", I64, I64 / 2, False),
        ("(int64[3] x) => (float[3] y) <int32 c = {2}>", "y = Div(x, c)", I64, I64 / 2, False),
        ("(int64[3] x) => (float[3] y) <float c = {2}>", "m = Max(x, c) r = Div(x, m) y = Cast<to = 1>(r)", I64, [0, 0.5, 1], False),
        ("(int64[3] x) => (int64[3] y) <float c = {2}, int64 d = {2}>", "h = Div(x, c) y = Mul(h, d)", I64, I64, False),
        ("(int64[3] x) => (int64[3] y) <float c = {1}>", "y = Add(x, c)", I64 + 2**60, I64 + 2**60 + 1, True),
        ("(int32[3] x) => (int32[3] y) <int64 c = {2}>", "r = Mul(x, c) y = Add(r, x)", np.int32(I64), I64 * 3, True),
        ("(float16[3] x) => (float[3] y) <float c = {1000}>", "r = Mul(x, c) y = Cast<to = 1>(r)", np.float16(U8), U8 * 1000.0, True),
        ("(uint8[3] x) => (float16[3] y) <float c = {512}>", "r = Mul(x, c) y = Div(r, c)", U8, U8, False),
        ("(int8[3] x) => (float[3] y) <float s = {2}, uint8 z = {1}>", "y = DequantizeLinear(x, s, z)", np.int8([-3, 0, 1]), [-8, -2, 0], True),
        ("(float[3] x) => (float[3] y)", "y = Cast<to = 3>(x)", np.float32([0.5, 1.5, -2.5]), [0, 1, -2], True),
        ("(float[3] x) => (float[3] y) <float c = {2}>", "n = Size(x) r = Sqrt(n) y = Mul(x, r)", np.float32(I64), I64 * 3**0.5, False),
    ],
)  # fmt: skip
def test_arithmetic_keeps_its_meaning(signature, body, x, wanted, is_safe):
    result, repairs = fixed(parse(f"g {signature} {{ {body} }}"), unsafe=True)
    [got] = outputs(result, {"x": x})
    if got.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
    else:
        np.testing.assert_array_equal(got, wanted)
    assert all(repair.safety == "safe" for repair in repairs) == is_safe
    assert all(repair.safety == "safe" or repair.bound for repair in repairs)


def test_a_size_times_a_whole_float_stays_an_exact_size():
    model = parse(
        """g (float[n] x) => (float[?] y) <float[1] two = {2}, float[1] one = {1}> {
            size = Shape(x) twice = Mul(size, two) y = Expand(one, twice) }"""
    )
    result, repairs = fixed(model)
    assert outputs(result, {"x": np.zeros(3, np.float32)})[0].shape == (6,)
    assert [repair.summary for repair in repairs] == ["retype constant 'two' to int64"]


def test_a_float16_model_with_one_float_constant_stays_float16():
    model = parse(
        """g (float16[1,1] x) => (float[1,1] y) <float c = {2}, float16[1,1] w = {15360}> {
            r = Mul(x, c) s = MatMul(r, w) y = Cast<to = 1>(s) }"""
    )
    assert [repair.summary for repair in fixed(model)[1]] == ["retype constant 'c' to float16"]


def test_a_long_chain_follows_its_first_node_into_float_at_once():
    body = " ".join(f"v{number + 1} = Add(v{number}, x)" for number in range(600))
    model = parse(
        f"g (uint8[3] x) => (float[3] y) <float c = {{2}}> {{ v0 = Div(x, c) {body} y = Cast<to = 1>(v600) }}"
    )
    result, repairs = fixed(model)
    np.testing.assert_array_equal(outputs(result, {"x": U8})[0], U8 * 600.5)
    assert len(repairs) == 1
