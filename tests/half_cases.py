"""Float32 models that float16 breaks at a large `gain`, and a plain conversion of them."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import parse

# The body makes b from a. Each has its harmful gain, its harmless one, and the node at fault.
FAULTS = {
    "square": ("h = Mul(a, gain) [bad] q = Mul(h, h) v = ReduceMean<axes=[-1]>(q) s = Sqrt(v) b = Div(h, s)", 400, 2),
    "vanishing square": ("h = Mul(a, gain) [bad] q = Mul(h, h) v = ReduceMean<axes=[-1]>(q) s = Sqrt(v) b = Div(h, s)", 6e-5, 2),
    "scores": ("q = Mul(a, gain) k = Transpose(q) [bad] s = MatMul(q, k) t = Div(s, gain) u = Div(t, gain) w = Div(u, count) p = Softmax(w) b = MatMul(p, a)", 100, 2),
    "sum": ("h = Abs(a) g = Mul(h, gain) [bad] t = ReduceSum(g, first) m = Div(t, count) b = Div(m, gain)", 6000, 2),
    "softmax by hand": ("h = Mul(a, gain) [bad] e = Exp(h) t = ReduceSum(e, last) b = Div(e, t)", 6, 1),
    "cube": ("h = Mul(a, gain) s = Mul(h, h) [bad] u = Mul(s, h) d = Div(u, gain) e = Div(d, gain) b = Div(e, gain)", 30, 2),
    "cancellation": ("[bad] h = Add(a, gain) m = ReduceMean<axes=[-1]>(h) b = Sub(h, m)", 4000, 1),
    "positions": ("n = Cast<to=7>(gain) i = Add(steps, n) [bad] p = Cast<to=1>(i) t = Sin(p) b = Mul(a, t)", 20000, 0),
    "log of a probability": ("h = Mul(a, gain) [bad] p = Softmax(h) l = Log(p) b = Div(l, gain)", 8, 0.5),
}  # fmt: skip
HARMLESS = {
    "sigmoid by hand": ("h = Mul(a, gain) e = Exp(h) t = Add(e, one) b = Div(one, t)", 6),
    "mask": ("n = Greater(a, one) m = Cast<to=1>(n) h = Mul(m, gain) g = Mul(h, gain) s = Sub(a, g) b = Softmax(s)", 1000),
}  # fmt: skip
FEEDS = {"x": np.random.default_rng(1).standard_normal((24, 16), np.float32)}

CONTROL_FLOW = """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
flow (float[24,16] x, bool flag) => (float[24,16] y, float[2,24,16] steps, float[24,16] rows) <int64 twice = {2}, bool yes = {1}> {
  a = MatMul(x, w0)
  b = local.Layer(a, w1)
  c = If(flag) <
    then_branch = on () => (float[24,16] t) { [taken] p = MatMul(b, w1) t = Tanh(p) },
    else_branch = off () => (float[24,16] e) { [other] q = MatMul(b, w2) half = Constant<value_float = 0.5>() e = Mul(q, half) }>
  d, steps = Loop(twice, yes, c) <body = round (int64 i, bool go, float[24,16] s) => (bool more, float[24,16] n, float[24,16] o) {
    more = Identity(go) [inner] m = MatMul(s, w2) n = Add(m, a) o = Neg(n) }>
  rows = Scan(d) <num_scan_inputs = 1, body = row (float[16] r) => (float[16] z) { z = MatMul(r, w0) }>
  size = Shape(d)
  ones = ConstantOfShape<value = float[1] {1.5}>(size)
  f = Mul(d, ones)
  y = local.Layer(f, w2)
}
<domain: "local", opset_import: ["" : 17]>
Layer (v, w) => (out) { product = MatMul(v, w) out = Sigmoid(product) }
"""


def with_weights(model):
    random = np.random.default_rng(0)
    for number in range(3):
        weight = random.standard_normal((16, 16), np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{number}"))
    return model


def layers(body, gain):
    steps = ", ".join(map(str, range(16)))
    constants = f"float gain = {{{float(gain):.8f}}}, float one = {{1.0}}, float count = {{24.0}}, int64[1] first = {{0}}, int64[1] last = {{-1}}, int64[16] steps = {{{steps}}}"
    model = parse(
        f"g (float[24,16] x) => (float[?,16] y) <{constants}> {{ a = MatMul(x, w0) {body} c = MatMul(b, w1) y = MatMul(c, w2) }}"
    )
    return with_weights(model)


def plainly_converted(model):
    """Every tensor becomes float16, the inputs and outputs too."""
    half = onnx.ModelProto()
    half.CopyFrom(model)
    for tensor in half.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
            )
    for info in (*half.graph.input, *half.graph.output):
        info.type.tensor_type.elem_type = TensorProto.FLOAT16
    for node in half.graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            node.attribute[0].i = TensorProto.FLOAT16
    return half


def on_reference(model, feeds=FEEDS):
    """onnx's evaluator really rounds."""
    types = {
        info.name: onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        for info in model.graph.input
    }
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(
            None, {name: np.asarray(feeds[name], types[name]) for name in types}
        )


def deviation(got, wanted):
    return np.nan_to_num(np.abs(got.astype(float) - wanted).max() / np.abs(wanted).max(), nan=np.inf)
