"""The rules for quantized models, against what sessions compute."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper
from support import ROOT, alarms, parse, run

import onnxlint
from onnxlint.rules.quantized.saturation import expected_error

HEAD = (ROOT / "rules/QNT001/fail_boxes_and_scores.onnxtxt").read_text(encoding="utf-8")
FUSED_HEAD = """head (float[1,4,3] b, float[1,2,3] s) => (float[1,6,3] y) <float coarse = {2.5}, float fine = {0.0039}, uint8 zero = {0}> {
  bq = QuantizeLinear(b, coarse, zero)
  p = Sigmoid(s)
  pq = QuantizeLinear(p, fine, zero)
  jq = com.microsoft.QLinearConcat<axis = 1>(coarse, zero, bq, coarse, zero, pq, fine, zero)
  y = DequantizeLinear(jq, coarse, zero)
}"""
TRANSPOSED = HEAD.replace(
    "y = DequantizeLinear(jq, coarse, zero)",
    "d = DequantizeLinear(jq, coarse, zero) t = Transpose<perm=[0,1,2]>(d) tq = QuantizeLinear(t, coarse, zero) y = DequantizeLinear(tq, coarse, zero)",
)
X86 = {"platform": "linux-x86_64"}


@pytest.mark.parametrize(
    "text",
    [HEAD, HEAD.replace("p, fine", "p, coarse").replace("pq, fine", "pq, coarse"), FUSED_HEAD, TRANSPOSED],
)
def test_scores_that_share_the_scale_of_boxes_come_back(text):
    model = parse(text, domains=["com.microsoft"])
    feeds = {"b": np.full((1, 4, 3), 300, np.float32), "s": np.zeros((1, 2, 3), np.float32)}
    assert not run(model, **feeds)[0][:, 4:].any()
    assert alarms(onnxlint.check(model)) == ["QNT001"]
    [fixed] = run(onnxlint.fix(model, unsafe_fixes=True).model, **feeds)
    np.testing.assert_allclose(fixed[0, :, 0], [300] * 4 + [0.5] * 2, atol=0.01)


def test_the_original_stays_the_control_for_what_the_repair_leaves_alone():
    # onnx's evaluator has no QLinearConcat, so only a session of the original can be compared with.
    report = onnxlint.fix(parse(FUSED_HEAD, domains=["com.microsoft"]), unsafe_fixes=True)
    assert report.verified
    assert all("against the original's outputs" in trial.detail for trial in report.trials)


def test_a_quantized_size_is_found_and_restored():
    model = parse("""g (float[n] x) => (float[?] y) <float step = {0.39}, uint8 zero = {0}, float two = {2.0}, int64[1] start = {0}> {
      size = Shape(x) f = Cast<to=1>(size) q = QuantizeLinear(f, step, zero) d = DequantizeLinear(q, step, zero)
      h = Div(d, two) hq = QuantizeLinear(h, step, zero) hd = DequantizeLinear(hq, step, zero)
      end = Cast<to=7>(hd) y = Slice(x, start, end)
    }""")
    x = np.ones(20, np.float32)
    assert len(run(model, x=x)[0]) != 10 or len(run(model, x=np.ones(200, np.float32))[0]) != 100
    assert alarms(onnxlint.check(model, static=True)) == ["QNT002"]
    fixed = onnxlint.fix(model, unsafe_fixes=True).model
    assert [len(run(fixed, x=np.ones(n, np.float32))[0]) for n in (20, 200)] == [10, 100]


def weights(largest):
    numbers = np.random.default_rng(0).standard_t(30, (64, 32))
    return np.clip(numbers * largest / 2, -largest, largest).round().astype(np.int8)


def product(op, array):
    x, w, y, attribute = (
        ("1,64,4,4", array.T[..., None, None], "1,32,4,4", "")
        if op == "Conv"
        else ("16,64", array, "16,32", "")
    )
    model = parse(f"""g (float[{x}] x) => (float[{y}] y) <float s = {{0.03}}, uint8 z = {{128}}, float ws = {{0.01}}, int8 wz = {{0}}, float ys = {{0.15}}> {{
      q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear(w, ws, wz)
      p = {op}{attribute}(d, v) r = QuantizeLinear(p, ys, z) y = DequantizeLinear(r, ys, z)
    }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.ascontiguousarray(w), "w"))
    return model


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_weights_that_saturate_become_uint8_and_compute_the_same(op):
    model = product(op, weights(127))
    assert alarms(onnxlint.check(model, static=True, **X86)) == ["QNT003"]
    assert not alarms(onnxlint.check(product(op, weights(63)), static=True, **X86))
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    x = np.random.default_rng(1).standard_normal(shape, np.float32)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    [meant] = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    np.testing.assert_allclose(run(onnxlint.fix(model, **X86).model, x=x)[0], meant, atol=0.16)


def test_the_estimate_is_what_a_saturating_processor_gives():
    model = parse(
        "g (uint8[64,64] x, int8[64,32] w) => (int32[64,32] y) <uint8 z = {128}> { y = MatMulInteger(x, w, z) }"
    )
    x = np.clip(np.random.default_rng(2).normal(128, 36, (64, 64)), 0, 255).round().astype(np.uint8)
    exact = (x.astype(int) - 128) @ weights(127)
    error = np.linalg.norm(run(model, x=x, w=weights(127))[0] - exact) / np.linalg.norm(exact)
    if not error:
        pytest.skip("this processor does not saturate")
    assert expected_error(weights(127), 128) == pytest.approx(error, rel=0.3)


def test_the_repair_of_a_saturated_product_is_held_against_a_session_and_not_the_evaluator():
    """The evaluator is exact, and so would refute the result for each product that saturates a little."""
    weights = np.random.default_rng(0).normal(0, 70, (64, 8)).clip(-127, 127).astype(np.int8)
    proto = parse(
        "g (uint8[16,64] x) => (int32[16,8] y) <uint8 zero = {128}> { y = MatMulInteger (x, w, zero) }"
    )
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    report = onnxlint.fix(proto, platform="linux-x86_64")
    assert [change.code for change in report.changes] == ["QNT003"]
    assert report.verified
    assert not [trial for trial in report.trials if "evaluator" in trial.detail]
