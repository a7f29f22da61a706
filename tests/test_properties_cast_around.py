"""A node that runs in another type between Casts gives what it gives in its own."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from onnx.helper import make_node
from properties import SIZES, arrays, assert_same, outputs, repaired
from repairing import fixed, model_of, type_number
from support import CPU, parse

from onnxlint.facts import dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.fixers import cast_around
from onnxlint.ort.kernels import runs_on_cpu

TYPES = st.sampled_from(["int8", "uint8", "int16", "int32", "int64", "bool", "float16", "float32", "float64"])


def lowest(x):
    return False if x.dtype == bool else -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def highest(x):
    return True if x.dtype == bool else np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max


def divide(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


UNARY = {
    "ReduceMax": lambda x: x.max(keepdims=True, initial=lowest(x)),
    "ReduceMin": lambda x: x.min(keepdims=True, initial=highest(x)),
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "BitwiseNot": np.invert,
    "Transpose": np.transpose,
}
BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": divide,
    "Mod": np.mod,
    "Max": np.maximum,
    "Less": np.less,
    "Equal": np.equal,
    "BitwiseXor": np.bitwise_xor,
}


def in_another_type(facts, node, refused):
    def accepts(bound):
        has_kernel = runs_on_cpu("", node.op_type, signature_of(node).since, bound, CPU.release)
        return has_kernel and bound["T"] not in {facts.types.dtype(node.input(0)), *refused}

    return cast_around.retype(facts, node, accepts)


@given(st.data())
def test_a_safe_repair_gives_what_numpy_gives_in_the_own_type(data):
    op_type, dtype = data.draw(st.sampled_from([*UNARY, *BINARY])), np.dtype(data.draw(TYPES))
    assume(dtype.kind != "f" or op_type not in ("Mod", "BitwiseNot", "BitwiseXor"))
    assume(dtype.kind != "b" or op_type not in ("Neg", "Sign", "Sub", "Div", "Mod"))
    # Operands that come from a narrower type can go back to it, though the result may not fit there.
    source = np.dtype(data.draw(st.just(dtype) | TYPES))
    assume(np.can_cast(source, dtype) and (source.itemsize < 8 or source == dtype))
    shape = data.draw(st.lists(SIZES, min_size=1, max_size=2).map(tuple))
    feeds = {name: data.draw(arrays(source, shape)) for name in ("a" if op_type in UNARY else "ab")}
    operands = [array.astype(dtype) for array in feeds.values()]
    if op_type in ("Div", "Mod") and dtype.kind != "f":
        assume(operands[1].all() and not ((operands[0] == lowest(operands[0])) & (operands[1] == -1)).any())
    with np.errstate(all="ignore"):
        wanted = (UNARY | BINARY)[op_type](*operands)
    nodes = [make_node("Cast", [name], [f"{name}_own"], to=type_number(dtype)) for name in feeds]
    nodes.append(make_node(op_type, [f"{name}_own" for name in feeds], ["y"]))
    model = model_of(nodes, feeds, {"y": wanted.dtype}, is_dynamic=data.draw(st.booleans()))
    refused = data.draw(st.sets(st.sampled_from(dtypes.BY_WIDTH)))
    result, repair = repaired(model, lambda facts: in_another_type(facts, facts.nodes[-1], refused))
    assume(repair and repair.safety == "safe")
    assert_same(outputs(result, feeds), [wanted])


@given(
    st.sampled_from(["Cos", "Exp", "Floor", "Softmax", "Add", "Mul", "MatMul"]),
    st.integers(0, 2**31),
    st.booleans(),
)
def test_narrowing_stays_within_its_bound(op_type, seed, is_half):
    feeds = {"a": np.random.default_rng(seed).standard_normal((8, 8))}
    names = ["a", "a"] if op_type in ("Add", "Mul", "MatMul") else ["a"]
    model = model_of([make_node(op_type, names, ["y"])], feeds, {"y": "float64"})
    refused = ["bfloat16", "float"] if is_half else ["bfloat16"]
    result, repair = repaired(model, lambda facts: in_another_type(facts, facts.nodes[0], refused))
    assert repair.safety == "unsafe"
    assert_same(outputs(result, feeds), outputs(model, feeds), repair.bound)


@given(st.data())
def test_shifting_to_uint8_changes_no_product(data):
    a, b = data.draw(arrays("int8", (data.draw(SIZES), 3))), data.draw(arrays("int8", (3, 2)))
    zeros = {name: data.draw(arrays("int8", ())) for name in ["za", "zb"][: data.draw(st.integers(0, 2))]}
    wanted = (a.astype(np.int32) - zeros.get("za", 0)) @ (b.astype(np.int32) - zeros.get("zb", 0))
    node = make_node("MatMulInteger", ["a", "b", *zeros], ["y"])
    model = model_of([node], {"a": a}, {"y": "int32"}, {"b": b, **zeros})
    result, _ = repaired(model, lambda facts: cast_around.retype(facts, facts.nodes[0], lambda bound: True))
    assert_same(outputs(result, {"a": a}), [wanted])


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("r = Sqrt(x)", [0, 200**0.5, 255**0.5]),
        ("r = ReduceMean(x)", [455 / 3]),
        ("r = ReduceSum(x)", [455]),
        ("r = CumSum(x, axis)", [0, 200, 455]),
    ],
)
def test_bytes_that_no_opset_allows_are_promoted(body, wanted):
    model = parse(f"g (uint8[3] x) => (float[?] y) <int64 axis = {{0}}> {{ {body} y = Cast<to = 1>(r) }}")
    result, _ = fixed(model)
    np.testing.assert_allclose(outputs(result, {"x": np.uint8([0, 200, 255])})[0], wanted, rtol=1e-6)


def test_the_maximum_of_no_bools_is_false():
    result, _ = fixed(parse("g (bool[n] x) => (bool[1] y) { y = ReduceMax(x) }"))
    assert outputs(result, {"x": np.zeros(0, bool)})[0].tolist() == [False]


def test_a_product_of_widened_operands_is_not_safe_in_their_narrow_type():
    model = parse("g (int32[2] x) => (int64[2] y) { wide = Cast<to = 7>(x) y = Mul(wide, wide) }")
    _, repair = repaired(
        model, lambda facts: cast_around.retype(facts, facts.nodes[1], lambda b: b["T"] == "int32")
    )
    assert (repair.safety, repair.bound is not None) == ("unsafe", True)


def test_a_type_that_cannot_hold_a_constant_is_not_offered():
    model = parse("g (int64[2] x) => (int64[2] y) <int64 end = {9223372036854775807}> { y = Min(x, end) }")
    assert repaired(
        model, lambda facts: cast_around.retype(facts, facts.nodes[0], lambda b: b["T"] == "int32")
    ) == (None, None)


def test_a_result_that_takes_the_type_of_the_input_keeps_it():
    model = parse("g (double[2,2] x) => (double[2,2] y) { y = EyeLike(x) }")
    result, _ = repaired(
        model, lambda facts: cast_around.retype(facts, facts.nodes[0], lambda b: b["T1"] == "float")
    )
    assert_same(outputs(result, {"x": np.zeros((2, 2))}), [np.eye(2)])
