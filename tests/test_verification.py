"""Verification refutes wrong rewrites that random inputs or later nodes would hide, and passes good ones."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import CPU, dense, parse, save

from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.verify.claims import Bound, Claim, HardCase
from onnxlint.verify.hard_inputs import affordable_sets
from onnxlint.verify.repairs import Models, Step, Verifier

SAFE = Claim("rewrite")
NUMBERS = "float zero = {0}, float one = {1}, float half = {0.5}, float two = {2}, int64[1] last = {-1}, int64[1] first = {0}"


def graph(body, interface="(float[2,4] x) => (float[?,?] y)", constants="", opset=17):
    return parse(f"g {interface} <{NUMBERS}{constants}> {{ {body} }}", opset, domains=["local"])


def verified(runtimes, before, after, claims=(SAFE,), file=None):
    """The trials, as one text that starts with 'passed' or 'failed'."""
    models = Models(Facts(Model(before)), [Step(Model(after), claims, False)], Facts(Model(after)), file)
    trials = Verifier(runtimes, models, [CPU], lambda target: True, None).verify()
    status = "failed" if any(trial.status == "failed" for trial in trials) else "passed"
    return f"{status}: " + " | ".join(trial.detail for trial in trials)


def unsafe(tensor, bound):
    return Claim("approximate", is_safe=False, tensors=frozenset([tensor]), bound=bound)


def branches(then, otherwise, result="y"):
    return f"{result} = If(c) <then_branch = a () => (float[2,4] p) {{ {then} }}, else_branch = b () => (float[2,4] q) {{ {otherwise} }}>"


TWO = "(float[2,4] x, float[2,4] z) => (float[?,?] y)"
INTEGERS = "(int32[2,4] x, int32[2,4] z) => (int32[?,?] y)"
ROWS = "(float[n,4] x) => (float[?,?] y)"
SELECT = "c = Greater(x, low) f = Compress<axis = 0>(x, c)"
SELECTING = {
    "interface": "(float[8] x) => (float[?,?] y)",
    "constants": ", float low = {-50}, int64[2] row = {1, 8}",
}
FLAG = "(float[2,4] x, bool c) => (float[?,?] y)"
WRONG = {
    "zero": ("y = Sign(x)", "a = Abs(x) y = Div(x, a)", {}, "zeros"),
    "minus infinity": (
        "y = Relu(x)",
        "c = Greater(x, zero) m = Cast<to = 1>(c) y = Mul(x, m)",
        {},
        "minus inf",
    ),
    "cancellation": (
        "y = Max(x, z)",
        "c = Clip(x, low) d = Clip(z, low) e = Sub(d, c) r = Relu(e) y = Add(c, r)",
        {"interface": TWO, "constants": ", float low = {-3e38}"},
        "'x'",
    ),
    "overflow": ("y = Softplus(x)", "e = Exp(x) s = Add(e, one) y = Log(s)", {}, "large values"),
    "ties": ("y = Round(x)", "s = Add(x, half) y = Floor(s)", {}, "ties"),
    "a threshold": (
        "c = Greater(x, zero) y = Cast<to = 1>(c)",
        "c = GreaterOrEqual(x, zero) y = Cast<to = 1>(c)",
        {},
        "zeros",
    ),
    "the ends of a type": (
        "y = Max(x, z)",
        "a = Cast<to = 1>(x) b = Cast<to = 1>(z) m = Max(a, b) y = Cast<to = 6>(m)",
        {"interface": INTEGERS},
        "ends of the type",
    ),
    "negative integers": (
        "y = Mod(x, three)",
        "y = Mod<fmod = 1>(x, three)",
        {"interface": INTEGERS, "constants": ", int32 three = {3}"},
        "both signs",
    ),
    "an odd size": (
        "y, r = Split<num_outputs = 2>(x)",
        "s = Shape<end = 1>(x) h = Div(s, parts) a = Add(h, lone) e = Min(a, s) m = Mod(s, parts) k = Equal(s, three) n = Where(k, h, a) o = Equal(m, first) t = Where(o, h, n) y = Slice(x, first, t)",
        {
            "interface": ROWS,
            "constants": ", int64[1] parts = {2}, int64[1] lone = {1}, int64[1] three = {3}",
            "opset": 18,
        },
        "shape",
    ),
    "a size of 0": (
        "y = Transpose<perm = [0, 1]>(x)",
        "y = Reshape(x, same)",
        {"interface": ROWS, "constants": ", int64[2] same = {0, -1}"},
        "[0, 4]",
    ),
    "a size of 1": (
        "m = ReduceMax<axes = [1], keepdims = 0>(x) y = Unsqueeze(m, last)",
        "k = ReduceMax<axes = [1]>(x) s = Squeeze(k) n = Shape(s) w = Concat<axis = 0>(n, last) y = Reshape(s, w)",
        {"interface": "(float[batch,n] x) => (float[?,?] y)"},
        "shape",
    ),
    "axes of one name": (
        "s = Shape(z) y = ConstantOfShape(s)",
        "s = Shape(x) y = ConstantOfShape(s)",
        {"interface": "(float[2,n] x, float[2,n] z) => (float[?,?] y)"},
        "'z' of shape",
    ),
    "fewer selected": (
        f"{SELECT} y = Unsqueeze(f, first)",
        f"{SELECT} y = Reshape(f, row)",
        SELECTING,
        "selected",
    ),
    "hidden by a later node": (
        "h = Tanh(x) c = Less(h, two) y = Cast<to = 1>(c)",
        "h = Sigmoid(x) c = Less(h, two) y = Cast<to = 1>(c)",
        {},
        "Tanh",
    ),
    "hidden beside a telling output": (
        "h = Tanh(x) m = Mul(h, zero) y = Add(m, x)",
        "h = Sigmoid(x) m = Mul(h, zero) y = Add(m, x)",
        {},
        "Tanh",
    ),
    "a value that the inputs never give the place": (
        "h = MatMul(x, w) y = Sign(h)",
        "h = MatMul(x, w) a = Abs(h) y = Div(h, a)",
        {"interface": "(float[1,1] x) => (float[?,?] y)", "constants": ", float[1,1] w = {2}"},
        "in 'h'",
    ),
    "a branch": (
        branches("p = Neg(x)", "q = Abs(x)"),
        branches("p = Neg(x)", "q = Relu(x)"),
        {"interface": FLAG},
        "Abs",
    ),
    "a branch that no input takes": (
        "m = ReduceMax<keepdims = 0>(x) c = Equal(m, rare) " + branches("p = Neg(x)", "q = Abs(x)"),
        "m = ReduceMax<keepdims = 0>(x) c = Equal(m, rare) " + branches("p = Relu(x)", "q = Abs(x)"),
        {"constants": ", float rare = {123.25}"},
        "Neg",
    ),
    "a NaN that is tested for": (
        "h = Log(x) c = IsNaN(h) y = Cast<to = 1>(c)",
        "a = Abs(x) h = Log(a) c = IsNaN(h) y = Cast<to = 1>(c)",
        {},
        "Log",
    ),
}


@pytest.mark.parametrize(("before", "after", "options", "says"), WRONG.values(), ids=WRONG)
def test_a_wrong_rewrite_is_refuted(runtimes, before, after, options, says):
    found = verified(runtimes, graph(before, **options), graph(after, **options))
    assert found.startswith("failed") and says in found, found


MERGED = "t = Transpose<perm = [1, 0]>(x) u = Transpose<perm = [1, 0]>(t) s = ReduceMax<keepdims = 0>(t) y = Add(u, s)"
RIGHT = {
    "another order of a sum": ("y = Sum(x, z, x)", "a = Add(x, x) y = Add(a, z)", {"interface": TWO}),
    "a condition that is proven": ("h = Sigmoid(x) y = Abs(h)", "h = Sigmoid(x) y = Identity(h)", {}),
    "whole numbers from a Cast": (
        "h = Cast<to = 1>(x) y = Round(h)",
        "h = Cast<to = 1>(x) y = Identity(h)",
        {"interface": "(uint8[2,4] x) => (float[?,?] y)"},
    ),
    "operands that depend on each other": (
        MERGED,
        MERGED.replace("u = Transpose<perm = [1, 0]>(t)", "u = Identity(x)"),
        {},
    ),
    "a tensor with another meaning": (
        "h = Mul(x, two) r = Relu(h) y = Mul(r, half)",
        "h = Identity(x) r = Relu(h) y = Identity(r)",
        {},
    ),
    "a tensor with another shape": (
        "h = Transpose(x) r = Relu(h) y = Transpose(r)",
        "h = Identity(x) r = Relu(h) y = Identity(r)",
        {},
    ),
    "rounding that flips an integer": (
        "h = Div(x, third) s = Mul(h, big) i = Cast<to = 7>(s) k = CumSum(i, axis) y = Cast<to = 1>(k)",
        "h = Mul(x, three) s = Mul(h, big) i = Cast<to = 7>(s) k = CumSum(i, axis) y = Cast<to = 1>(k)",
        {
            "interface": "(float[8,64] x) => (float[?,?] y)",
            "constants": ", float third = {0.33333334}, float three = {3}, float big = {1e6}, int64 axis = {1}",
        },
    ),
    "rounding that the place itself amplifies": (
        "h = Div(x, third) s = Mul(h, big) y = Sin(s)",
        "t = Mul(x, three) u = Mul(t, big) y = Sin(u)",
        {"constants": ", float third = {0.33333334}, float three = {3}, float big = {1e6}"},
    ),
    "a number for a NaN": ("y = Sqrt(x)", "a = Abs(x) y = Sqrt(a)", {}),
    "any number selected": (
        f"{SELECT} y = Unsqueeze(f, first)",
        f"{SELECT} u = Unsqueeze(f, last) y = Transpose(u)",
        SELECTING,
    ),
    "in a branch": (
        branches("p = Neg(x)", "q = Abs(x)"),
        branches("p = Sub(zero, x)", "q = Abs(x)"),
        {"interface": FLAG},
    ),
    "an input that sizes the work": (
        "r = Range(zero, x, one) y = Unsqueeze(r, first)",
        "r = Range(zero, x, one) u = Unsqueeze(r, last) y = Transpose(u)",
        {"interface": "(float x) => (float[?,?] y)"},
    ),
    "a size that only seems to fit": (
        "h = Neg(x) y = Concat<axis = 1>(h, z, h)",
        "h = Sub(zero, x) y = Concat<axis = 1>(h, z, h)",
        {"interface": "(float[n,4] x, float[2,4] z) => (float[?,?] y)"},
    ),
    "a number where the original overflows": (
        "e = Exp(x) s = Add(e, one) y = Log(s)",
        "y = Softplus(x)",
        {},
    ),
    "a divisor of zero": ("y = Div(x, z)", "q = Div(x, z) y = Identity(q)", {"interface": INTEGERS}),
}


@pytest.mark.parametrize(("before", "after", "options"), RIGHT.values(), ids=RIGHT)
def test_a_right_rewrite_passes(runtimes, before, after, options):
    found = verified(runtimes, graph(before, **options), graph(after, **options))
    assert found.startswith("passed") and "rewritten tensor" in found, found


def test_a_repair_can_name_its_own_hard_case(runtimes):
    rare = {"constants": ", float rare = {123.25}"}
    before = graph("h = Neg(x) y = Identity(h)", **rare)
    after = graph("h = Neg(x) c = Equal(h, rare) y = Where(c, zero, h)", **rare)
    assert verified(runtimes, before, after).startswith("passed")
    for values in ({"h": [123.25]}, {"x": [-123.25]}):
        found = verified(runtimes, before, after, [Claim("rewrite", hard_cases=[HardCase(values=values)])])
        assert found.startswith("failed") and "123.25" in found


def test_a_repair_can_name_a_hard_size(runtimes):
    options = {"interface": ROWS, "constants": ", int64[1] most = {40}"}
    models = graph("y = Identity(x)", **options), graph("y = Slice(x, first, most)", **options)
    assert verified(runtimes, *models).startswith("passed")
    assert "[41, 4]" in verified(runtimes, *models, [Claim("rewrite", hard_cases=[HardCase({"n": 41})])])


@pytest.mark.parametrize(
    ("bound", "says"),
    [
        (Bound(absolute=0.05), "within their bounds at 1 tensor"),
        (Bound(relative=0.05), "within their bounds at 1 tensor"),
        (Bound(absolute=0.001), "failed: at Erf 'h', the unsafe change (approximate) is past its bound"),
        (Bound(), "past its bound"),
        (None, "no bound could be held at 1 tensor"),
    ],
)
def test_an_unsafe_repair_is_held_to_its_bound(runtimes, bound, says):
    slope = {"constants": ", float slope = {1.2}, float big = {100}"}
    before, after = (
        graph(f"{first} y = Mul(h, big)", **slope)
        for first in ("h = Erf(x)", "s = Mul(x, slope) h = Tanh(s)")
    )
    assert says in verified(runtimes, before, after, [unsafe("h", bound)])


@pytest.mark.parametrize("bound", [Bound(absolute=10), None])
@pytest.mark.parametrize("in_branch", [False, True])
def test_an_unsafe_repair_hides_no_wrong_safe_one(runtimes, bound, in_branch):
    def model(first, second):
        body = f"h = {first}(x) g = Sub(h, z) {second}"
        if in_branch:
            return graph(
                branches(body.replace("y =", "p ="), "q = Abs(x)"), FLAG.replace("bool", "float[2,4] z, bool")
            )
        return graph(body, TWO)

    claims = [Claim("approximate", False, frozenset("h"), frozenset("y" if in_branch else ""), bound), SAFE]
    before = model("Erf", "y = Sign(g)")
    assert verified(runtimes, before, model("Tanh", "s = Sign(g) y = Identity(s)"), claims).startswith(
        "passed"
    )
    found = verified(runtimes, before, model("Tanh", "a = Abs(g) y = Div(g, a)"), claims)
    assert found.startswith("failed: at Sign") and "zeros" in found


def test_a_loose_bound_for_one_result_excuses_no_other(runtimes):
    before, after = graph("h = Erf(x) y = Erf(h)"), graph("h = Tanh(x) y = Tanh(h)")
    claim = Claim("approximate", False, frozenset("hy"), bound=Bound(absolute=1))
    assert verified(runtimes, before, after, [claim]).startswith("passed")
    claim = replace(claim, bounds={"h": Bound(absolute=1), "y": Bound(absolute=0.001)})
    assert verified(runtimes, before, after, [claim]).startswith("failed: at Erf 'y'")


def test_beside_an_unsafe_repair_the_model_must_still_run_at_other_sizes(runtimes):
    options = {"interface": ROWS, "constants": ", int64[2] same = {0, -1}"}
    before, after = graph("y = Erf(x)", **options), graph("t = Tanh(x) y = Reshape(t, same)", **options)
    found = verified(runtimes, before, after, [unsafe("y", Bound(absolute=1))])
    assert found.startswith("failed: with 'x' of shape [0, 4], the original runs")


def test_the_file_is_judged_and_not_the_model_in_memory(runtimes):
    model, damaged = dense(), dense()
    damaged.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    assert verified(runtimes, model, model, file=save(model, "same.onnx")).startswith("passed")
    assert verified(runtimes, model, model, file=save(damaged, "damaged.onnx")).startswith("failed")
    path = save(dense(), "lost.onnx", save_as_external_data=True, location="lost.bin")
    path.with_name("lost.bin").unlink()
    assert "session creation fails" in verified(runtimes, model, model, file=path)


def test_one_wrong_weight_among_equal_layers_is_refuted(runtimes):
    before = graph("a = MatMul(x, v) b = MatMul(x, w) m = Mul(b, zero) y = Add(a, m)")
    weights = np.random.default_rng(0).standard_normal((2, 4, 32), np.float32)
    before.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    after = onnx.ModelProto.FromString(before.SerializeToString())
    after.graph.initializer[-1].CopyFrom(onnx.numpy_helper.from_array(-weights[1], "w"))
    assert verified(runtimes, before, after).startswith("failed: at MatMul 'b'")


@pytest.mark.parametrize(("elements", "sets"), [(8, 64), (2**22, 15), (2**28, 3)])
def test_a_model_with_large_inputs_gets_fewer_hard_sets(elements, sets):
    model = graph("y = Neg(x)", f"(float[{elements}] x) => (float[{elements}] y)")
    assert affordable_sets(Facts(Model(model))) == sets
