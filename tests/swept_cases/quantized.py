"""Quantized graphs."""

import numpy as np
from fusion_cases.building import array, case, floats, ints, steps

from .rewrites import branch

PAIR = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)"
UNSIGNED = {"s": 0.05, "z": array("uint8", 128)}


def read_by_branch():
    inputs, constants = "float[2,4,6] x, bool flag", UNSIGNED | {"shape": ints(8, 6), "axes": ints(0)}
    reader = branch("y", "inner = Neg(m)")
    for move in ("Transpose(d)", "Reshape(d, shape)", "Unsqueeze(d, axes)", "Relu(d)", "Identity(d)"):
        yield case(move, inputs, f"{PAIR} m = {move} {reader}", **constants)
        yield case(
            f"{move} and reader", inputs, f"{PAIR} m = {move} o = Abs(m) {reader}", outputs="o y", **constants
        )
    for opset in (21, 23):
        yield case("Transpose", inputs, f"{PAIR} m = Transpose(d) {reader}", opset, **constants)
    yield case("two moves", inputs, f"{PAIR} t = Transpose(d) m = Reshape(t, shape) {reader}", **constants)
    body = f"{PAIR} m = Transpose(d) r = QuantizeLinear(m, s, z) {reader}"
    yield case("quantized too", inputs, body, outputs="r y", **constants)
    yield case(
        "weights",
        inputs,
        f"d = DequantizeLinear(w, s, z) m = Transpose(d) {reader}",
        w=steps("uint8", 4, 3),
        **constants,
    )
    yield case("direct", inputs, f"{PAIR} {branch('y', 'inner = Neg(d)')}", **constants)
    body = f"q = QuantizeLinear(x, s, z) {branch('y', 'inner = DequantizeLinear(q, s, z)')}"
    yield case("integers", inputs, body, **constants)
    again = "d = DequantizeLinear(x, s, z) m = QuantizeLinear(d, s, z)"
    inner = branch("y", "inner = DequantizeLinear(m, s, z)")
    yield case("quantized again", "uint8[2,4] x, bool flag", f"{again} {inner}", **constants)
    yield case("quantized twice", inputs, f"{PAIR} m = QuantizeLinear(d, s, z) {inner}", **constants)


def conv_read_by_branch():
    inputs, constants = "float[1,16,4,4] x, bool flag", {"w": floats(16, 16, 1, 1), "lo": 0, "hi": 6}
    for name, inner in (("Relu", "inner = Relu(c)"), ("Add", "inner = Add(c, x)")):
        yield case(name, inputs, f"c = Conv(x, w) {branch('y', inner)}", **constants)
    yield case(
        "after Relu", inputs, f"c = Conv(x, w) r = Relu(c) {branch('y', 'inner = Neg(r)')}", **constants
    )
    body = f"c = Conv(x, w) known = Not(flag) {branch('y', 'inner = Neg(c)').replace('(flag)', '(known)')}"
    yield case("computed condition", inputs, body, **constants)
    yield case(
        "two", inputs, f"c = Conv(x, w) e = Conv(c, w) {branch('y', 'inner = Add(c, e)')}", **constants
    )


def biased_matmul():
    def made(name, shape, opset=21, dtype="int8", bias="b", result="y = Neg(a)"):
        body = f"{PAIR} v = DequantizeLinear(w, s) k = DequantizeLinear(i, ss) p = MatMul(d, v) a = Add(p, {bias}) {result}"
        weights = {
            "w": steps("int8", 6, 4),
            "b": floats(4),
            "i": steps("int32", 4),
            "ss": 0.0025,
            "c": floats(1, 1, 4),
        }
        return case(name, f"float[{shape}] x", body, opset, s=0.05, z=array(dtype, 0), **weights)

    for opset in (19, 21, 23, 25):
        yield made("static", "2,3,6", opset)
    yield made("dynamic", "N,3,6")
    yield made("matrix", "3,6")
    yield made("vector", "6")
    yield made("unsigned", "2,3,6", dtype="uint8")
    yield made("quantized bias", "2,3,6", bias="k")
    yield made("bias with ones", "2,3,6", bias="c")
    yield made(
        "quantized result", "2,3,6", result="r = QuantizeLinear(a, s, z) y = DequantizeLinear(r, s, z)"
    )
    body = f"{PAIR} p = MatMul(d, w) y = Add(p, b)"
    yield case(
        "float weights", "float[2,3,6] x", body, 21, s=0.05, z=array("int8", 0), w=floats(6, 4), b=floats(4)
    )
    body = "p = MatMul(x, w) a = Add(p, b) r = QuantizeLinear(a, s, z) y = DequantizeLinear(r, s, z)"
    yield case(
        "only the result", "float[2,3,6] x", body, 21, s=0.5, z=array("int8", 0), w=floats(6, 4), b=floats(4)
    )


def scaled_product():
    def made(name, x_scale, w_scale, bias="Add(m, b)", x="uint8", w="int8", rows="2,3"):
        body = f"p = MatMulInteger(x, w) f = Cast<to = 1>(p) s = Mul(xs, ws) m = Mul(f, s) y = {bias}"
        constants = {"w": steps(w, 6, 4), "ws": floats(*w_scale) / 100, "b": 30 * floats(4)}
        return case(name, f"{x}[{rows},6] x, float{x_scale} xs", body, **constants)

    yield made("one scale", "", ())
    yield made("columns", "[1]", (4,))
    yield made("columns with ones", "", (1, 4))
    yield made("columns with more ones", "", (1, 1, 4))
    yield made("rows", "[2,3,1]", (4,))
    yield made("rows, one for the weights", "[2,3,1]", ())
    yield made("rows of a matrix", "[3,1]", (4,), rows="3")
    yield made("dynamic rows", "[N,1]", (4,), rows="N")
    yield made("rows without bias", "[2,3,1]", (4,), "Neg(m)")
    yield made("rows of the weights' scale", "", (3, 1))
    yield made("ones", "[1,1,1]", (4,))
    yield made("ones, both", "[1,1]", (1, 1))
    yield made("both columns", "[4]", (4,))
    yield made("columns first", "[4]", ())
    yield made("signed data, unsigned weights", "", (), x="int8", w="uint8")
    yield made("signed data", "", (), x="int8")


def negative_axis():
    constants = {"s": floats(4) / 20, "z": array("uint8", [128] * 4), "w": steps("uint8", 3, 4)}
    for axis in (-1, 1):
        read = f"d = DequantizeLinear<axis = {axis}>"
        yield case(f"fed {axis}", "uint8[3,4] x", f"{read}(x, s, z) t = Transpose(d) y = Neg(t)", **constants)
        body = f"q = QuantizeLinear<axis = {axis}>(x, s, z) {read}(q, s, z) t = Transpose<perm = [1, 0]>(d) y = Neg(t)"
        yield case(f"pair {axis}", "float[3,4] x", body, **constants)
        body = f"{read}(w, s, z) t = Transpose<perm = [1, 0]>(d) y = MatMul(x, t)"
        yield case(f"weights {axis}", "float[2,4] x", body, **constants)
    weights = "d = DequantizeLinear(w, s, z) t = Transpose(d)"
    yield case("weights without perm", "float[2,4] x", f"{weights} y = MatMul(x, t)", **constants)
    yield case("weights of a Gemm", "float[2,4] x", f"{weights} y = Gemm(x, t)", **constants)
    for shape, axis in (("4,4", -1), ("4,3", -2)):
        body = f"d = DequantizeLinear<axis = {axis}>(x, s, z) t = Transpose<perm = [1, 0]>(d) y = Neg(t)"
        yield case(f"axis {axis} of {shape}", f"uint8[{shape}] x", body, **constants)
    body = "d = DequantizeLinear(x, s, z) t = Transpose(d) y = QuantizeLinear<axis = 0>(t, s, z)"
    yield case("quantized after, without perm", "uint8[3,4] x", body, **constants)
    body = "d = DequantizeLinear(x, s, z) t = Transpose(d) r = Relu(t) y = Transpose(r)"
    yield case("turned back, without perm", "uint8[3,4] x", body, **constants)
    read = "d = DequantizeLinear<axis = -1>(x, s, z)"
    yield case("perm", "uint8[3,4] x", f"{read} t = Transpose<perm = [1, 0]>(d) y = Neg(t)", **constants)
    yield case("returned", "uint8[3,4] x", f"{read} y = Transpose<perm = [1, 0]>(d)", **constants)
    yield case(
        "shared",
        "uint8[3,4] x",
        f"{read} o = Abs(d) t = Transpose<perm = [1, 0]>(d) y = Neg(t)",
        outputs="o y",
        **constants,
    )
    yield case("Unsqueeze", "uint8[3,4] x", f"{read} t = Unsqueeze(d, a) y = Neg(t)", a=ints(0), **constants)
    yield case("scalar", "uint8[3,4] x", f"{read} t = Transpose<perm = [1, 0]>(d) y = Neg(t)", **UNSIGNED)
    body = f"{read} t = Transpose<perm = [1, 0]>(d) y = QuantizeLinear<axis = 0>(t, s, z)"
    yield case("quantized after", "uint8[3,4] x", body, **constants)


def three_pairs():
    def pair(source, name):
        return f"q{name} = QuantizeLinear({source}, s{name}, z{name}) {name} = DequantizeLinear(q{name}, s{name}, z{name})"

    for shape in ((), (1,)):
        for scales in (
            (0.05, 0.1),
            (0.05, 0.1, 0.1),
            (0.1, 0.05, 0.1),
            (0.05, 0.05, 0.1),
            (0.05, 0.05),
            (0.1, 0.05, 0.05),
        ):
            names = "abc"[: len(scales)]
            body = " ".join(pair(source, name) for source, name in zip("xab", names, strict=False))
            constants = {
                f"s{n}": array("float", np.full(shape, s)) for n, s in zip(names, scales, strict=True)
            }
            constants |= {f"z{n}": array("uint8", np.full(shape, 128)) for n in names}
            yield case(f"{scales} {shape}", "float[2,4] x", f"{body} y = Neg({names[-1]})", **constants)


FAMILIES = (
    read_by_branch,
    conv_read_by_branch,
    biased_matmul,
    scaled_product,
    negative_axis,
    three_pairs,
)
