"""Small valid models around each known optimizer bug: other types, operand orders and near misses."""

import itertools

import numpy as np
from support import parse

from onnxlint.facts import dtypes

X6 = {"x": [-3, -1, 0, 2, 5, 9]}
FLOATS = ("float", "double", "float16")


def number(value, dtype):
    """ONNX's text format gives float16 as its bits."""
    return int(np.float16(value).view(np.uint16)) if dtype == "float16" else value


def constant(name, dtype, *values, shape=""):
    return f"{dtype}{shape} {name} = {{{', '.join(str(number(value, dtype)) for value in values)}}}"


def case(name, head, constants, body, feeds=None, opset=14):
    text = f"g {head} {f'<{constants}>' if constants else ''} {{ {body} }}"
    domains = ["com.microsoft"] if "com.microsoft" in body else []
    return (
        name,
        parse(text, opset=opset, ir=8 if opset < 19 else 9 if opset < 21 else 10, domains=domains),
        feeds,
    )


def relu_and_clip():
    for t in (*FLOATS, "int32", "int8", "int64"):
        head, bounds = f"({t}[6] x) => ({t}[6] y)", f"{constant('lo', t, -2)}, {constant('hi', t, 6)}"
        yield case(f"relu_clip {t}", head, bounds, "r = Relu(x) y = Clip(r, lo, hi)", X6)
        yield case(f"relu_clip no min {t}", head, bounds, 'r = Relu(x) y = Clip(r, "", hi)', X6)
        head, feeds = f"({t}[6] x, {t} m) => ({t}[6] y)", X6 | {"m": 4}
        yield case(f"relu_max {t}", head, bounds, "r = Relu(m) y = Clip(x, lo, r)", feeds)
        yield case(f"relu_max no min {t}", head, "", 'r = Relu(m) y = Clip(x, "", r)', feeds)
    head, feeds = "(float[6] x, float m) => (float[6] y)", X6 | {"m": -4}
    yield case("relu_min", head, "float hi = {6}", "r = Relu(m) y = Clip(x, r, hi)", feeds)
    yield case("relu_max high min", head, "float lo = {1}", "r = Relu(m) y = Clip(x, lo, r)", feeds)
    head, bounds = "(double[6] x) => (double[6] y)", "double lo = {1}, double hi = {6}"
    yield case("relu_clip positive", head, bounds, "r = Relu(x) y = Clip(r, lo, hi)", X6)
    yield case("relu_clip identity", head, bounds, "r = Relu(x) i = Identity(r) y = Clip(i, lo, hi)", X6)
    yield case("relu_clip shared", head, bounds, "r = Relu(x) c = Clip(r, lo, hi) y = Add(c, r)", X6)


def quantized():
    head = "(float[6] x) => (float[6] y)"
    kinds = [("int8", 0), ("int8", -128), ("uint8", 0), ("uint8", 3), ("int16", 0), ("int16", -32768)]
    kinds += [("uint16", 0), ("uint16", 5), ("int4", 0), ("int4", 8), ("uint4", 0), ("uint4", 3)]
    for (t, zero), ms in itertools.product(
        [*kinds, ("float8e4m3fn", 0), ("float8e5m2", 0)], ("", "com.microsoft.")
    ):
        if ms and "float8" in t:
            continue
        opset = 14 if ms or t in ("int8", "uint8") else 19 if "float8" in t else 21
        tail = f"q = {ms}QuantizeLinear(r, s, zp) y = {ms}DequantizeLinear(q, s, zp)"
        given = f"float s = {{1}}, {t} zp = {{{zero}}}"
        yield case(f"relu_quant {ms}{t} {zero}", head, given, f"v = Round(x) r = Relu(v) {tail}", X6, opset)
        bounds = f"{given}, float lo = {{-2}}, float hi = {{4}}"
        yield case(
            f"clip_quant {ms}{t} {zero}", head, bounds, f"v = Round(x) r = Clip(v, lo, hi) {tail}", X6, opset
        )
    tail = "q = QuantizeLinear(r, s, zp) y = DequantizeLinear(q, s, zp)"
    given = "float s = {1}, uint8 zp = {0}, uint8 q0 = {0}, uint8 q4 = {4}, uint8 q255 = {255}, "
    given += "float f0 = {0}, float f4 = {4}, float f255 = {255}"
    made = {"d0": "q0, s, zp", "d255": "q255, s, zp", "d4": "q4, s, zp", "n0": "q0, s", "n4": "q4, s"}
    pairs = [
        "f0, f255",
        "f0",
        '"", f255',
        "f0, f4",
        "d0, f255",
        "f0, d255",
        "d0, d255",
        "d0, d4",
        "n0, f4",
        "f0, n4",
    ]
    for data, bounds in itertools.product("xv", pairs):
        before = " ".join(
            f"{name} = DequantizeLinear({made[name]})" for name in made if name in bounds.split(", ")
        )
        before += " v = Round(x)" * (data == "v")
        yield case(
            f"clip_range {data}, {bounds}", head, given, f"{before} r = Clip({data}, {bounds}) {tail}", X6
        )
    before = "n4 = DequantizeLinear(q4, s) v = Conv(x, w) y = Clip(v, f0, n4)"
    head = "(float[1,1,2,3] x) => (float[1,1,2,3] y)"
    yield case("conv_clip n4", head, f"{given}, float[1,1,1,1] w = {{2}}", before, X6)


def bias_scales():
    quantized, other = "y = QuantizeLinear(r, sx, zx)", "float{0} z"
    tails = [
        ("uint8{0} y", "y = QuantizeLinear(c, sx, zx)"),
        ("uint8{0} y", f"r = Relu(c) {quantized}"),
        ("uint8{0} y", f"r = Clip(c, low, high) {quantized}"),
        ("uint8{0} y", f"r = Clip(c, low, middle) {quantized}"),
        ("float{0} y", "y = Neg(c)"),
        ("float{0} y", "y = Relu(c)"),
        ("float{0} y", "r = Relu(c) y = Neg(r)"),
        (f"uint8{{0}} y, {other}", "y = QuantizeLinear(c, sx, zx) z = Neg(c)"),
        (f"uint8{{0}} y, {other}", f"r = Relu(c) {quantized} z = Neg(r)"),
        (f"uint8{{0}} y, {other}", f"r = Relu(c) {quantized} z = Neg(c)"),
        ("uint8{0} y, float{0} c", "y = QuantizeLinear(c, sx, zx)"),
    ]
    for op, scale, (outputs, tail) in itertools.product(("Conv", "Gemm"), (2.0, 0.25), tails):
        one, shape = ("[1,1,1,1]", "[1,1,2,2]") if op == "Conv" else ("[1,1]", "[4,1]")
        given = f"float sx = {{0.5}}, uint8 zx = {{0}}, uint8{one} w = {{2}}, int32[1] b = {{10}}, float sb = {{{scale}}}, int32 zb = {{0}}"
        given += ", float low = {0}, float middle = {100}, float high = {200}"
        body = "xf = DequantizeLinear(x, sx, zx) wf = DequantizeLinear(w, sx, zx) bf = DequantizeLinear(b, sb, zb) "
        head = f"(uint8{shape} x) => ({outputs.format(shape)})"
        yield case(
            f"bias_scale {op} {scale} to {outputs.format('')}: {tail}",
            head,
            given,
            f"{body} c = {op}(xf, wf, bf) {tail}",
        )


def casts():
    types = ("bool", "uint8", "int8", "int32", "int64", "float16", "float", "double")
    for source, middle, last in itertools.product(types, repeat=3):
        if source != middle != last:
            numbers = [0, 1, 100, 200, 255, 256, 2049, 70000, 2**24 + 1, 2**32, 2**53 + 1, -1, -200]
            if source in FLOATS:
                numbers = [0, 0.7, 2.9999, 1.000000000001, 1e-9, 1e-60, 100.5, 0.99999999999]
            elif middle in FLOATS and last in dtypes.INTEGERS:  # out of range, the result is undefined
                low, high = dtypes.INTEGERS[last]
                numbers = [
                    n for n in numbers if low <= n <= min(high, 65504 if middle == "float16" else high)
                ]
            head = f"({source}[{len(numbers)}] x) => ({last}[{len(numbers)}] y)"
            body = f"a = Cast<to = {dtypes.number_of(middle)}>(x) y = Cast<to = {dtypes.number_of(last)}>(a)"
            yield case(f"cast {source} {middle} {last}", head, "", body, {"x": numbers})


def arithmetic():
    feeds = {"x": [1, 2, 4], "w": [7, 8, 20]}
    sources = {"Identity": "Identity(w)", "Dropout": "Dropout(w)", "Cast": "Cast<to = 1>(w)", "Neg": "Neg(w)"}
    for (kind, source), order, first, divisor in itertools.product(
        sources.items(), ("v, d", "d, v"), (0, 1), "xu"
    ):
        steps = [f"v = {source}", "u = Abs(x) " * (divisor == "u") + f"d = Div(k, {divisor})"]
        body = f"{steps[first]} {steps[1 - first]} y = Mul({order})"
        yield case(
            f"div_mul {kind} {order} {first} {divisor}",
            "(float[3] x, float[3] w) => (float[3] y)",
            "float k = {1}",
            body,
            feeds,
        )
    for t in ("double", "float16", "int32", "int64"):
        head = f"({t}[3] x, {t}[3] w) => ({t}[3] y)"
        yield case(
            f"div_mul {t}", head, constant("k", t, 1), "v = Identity(w) d = Div(k, x) y = Mul(v, d)", feeds
        )
        yield case(f"div_mul plain {t}", head, constant("k", t, 1), "d = Div(k, x) y = Mul(w, d)", feeds)
    head = "(float[3] x, float[3] w) => (float[3] y)"
    yield case(
        "div_mul chain",
        head,
        "float k = {1}",
        "n = Neg(w) v = Identity(n) d = Div(k, x) y = Mul(v, d)",
        feeds,
    )
    yield case(
        "div_mul shared",
        head,
        "float k = {1}",
        "v = Identity(w) d = Div(k, x) m = Mul(v, d) y = Add(m, v)",
        feeds,
    )
    head, feeds = "(double[3] x) => (double[3] y)", {"x": [0, 1, 2]}
    for step, value in [
        ("Add(v, e)", 1e-100),
        ("Add(e, v)", 1e-100),
        ("Sub(v, e)", -1e-100),
        ("Sub(e, v)", 1e-100),
        ("Add(v, e)", 1e-30),
        ("Mul(v, e)", 1 + 1e-8),
        ("Mul(e, v)", 1 + 1e-8),
        ("Div(v, e)", 1 + 1e-8),
    ]:
        yield case(
            f"noop {step} {value}",
            head,
            f"double e = {{{value}}}",
            f"v = Abs(x) a = {step} y = Log(a)",
            feeds,
        )
    yield case("noop input", head, "double e = {1e-100}", "a = Add(x, e) y = Log(a)", feeds)
    yield case("noop output", head, "double e = {1e-100}", "v = Abs(x) y = Add(v, e)", feeds)
    yield case("noop vector", head, "double[1] e = {1e-100}", "v = Abs(x) a = Add(v, e) y = Log(a)", feeds)


def padding():
    pools = ["MaxPool<kernel_shape = [2,2]%s>", "AveragePool<kernel_shape = [2,2]%s>"]
    extras = [
        "",
        ", pads = [0,0,0,0]",
        ", pads = [1,0,0,0]",
        ', auto_pad = "VALID"',
        ", count_include_pad = 1",
    ]
    extras += [", pads = [1,0,0,0], count_include_pad = 0", ", pads = [1,0,0,0], count_include_pad = 1"]
    feeds = {"x": [-1, -2, -3, -4]}
    for pool, extra, opset in itertools.product(pools, extras, (14, 19, 22)):
        if "count" not in extra or "Average" in pool:
            head, pads = "(float[1,1,2,2] x) => (float[1,1,?,?] y)", "int64[8] p = {0,0,1,1,0,0,1,1}"
            yield case(
                f"pad {pool[:3]}{extra} {opset}",
                head,
                pads,
                f"a = Pad(x, p) y = {pool % extra}(a)",
                feeds,
                opset,
            )
    for extra, opset in itertools.product(extras[2:], (14, 21)):
        head, pads = "(float[1,1,2,2] x) => (float[1,1,?,?] y)", "int64[8] p = {0,0,1,1,0,0,1,1}"
        body = f"a = Pad(x, p) y = AveragePool<kernel_shape = [3,3]{extra}>(a)"
        yield case(f"pad large kernel{extra} {opset}", head, pads, body, feeds, opset)
    yield case("pad Max 21", head, pads, f"a = Pad(x, p) y = {pools[0] % ''}(a)", feeds, 21)
    for pool, t in itertools.product(pools, FLOATS):
        head = f"({t}[1,1,2,2] x) => (float[1,1,?,?] y)"
        body = f"a = Pad(x, p) c = Cast<to = 1>(a) y = {pool % extras[1]}(c)"
        yield case(f"pad {pool[:3]} cast {t}", head, "int64[8] p = {0,0,1,1,0,0,1,1}", body, feeds)
    for pool in pools:
        head, body = (
            "(float[1,1,2,2] x) => (float[1,1,?,?] y)",
            f"r = Relu(x) a = Pad(r, p) y = {pool % extras[1]}(a)",
        )
        yield case(f"pad {pool[:3]} wide", head, "int64[8] p = {0,0,2,2,0,0,2,2}", body, feeds)


def layout():
    head, feeds = "(float[6] x, int64[1,2] t) => (float[2,3] y)", X6 | {"t": [2, 3]}
    yield case("reshape_shape", head, "int64[1] f = {2}", "n = Reshape(t, f) y = Reshape(x, n)", feeds)
    yield case(
        "reshape_shape int64",
        head.replace("float", "int64"),
        "int64[1] f = {2}",
        "n = Reshape(t, f) y = Reshape(x, n)",
        feeds,
    )
    yield case(
        "reshape_shape dynamic",
        head.replace("[2,3] y", "[?,3] y"),
        "int64[1] f = {2}",
        "n = Reshape(t, f) y = Reshape(x, n)",
        feeds,
    )
    yield case(
        "reshape_shape chain",
        head,
        "int64[1] f = {0}, int64[2] g = {2, 1}, int64[1] h = {1}",
        "n = Reshape(t, g) m = Squeeze(n, h) y = Reshape(x, m)",
        feeds,
    )
    yield case(
        "reshape_axes",
        "(float[6] x, int64 t) => (float[1,6] y)",
        "int64[1] f = {1}",
        "n = Reshape(t, f) y = Unsqueeze(x, n)",
        X6 | {"t": 0},
    )
    for t, opset in (("float", 14), ("double", 14), ("float16", 14), ("float", 21)):
        head, same = f"({t}[3,3] x, {t}[3,3] w) => ({t}[3,3] y)", "Transpose<perm = [0, 1]>"
        yield case(f"gemm_transpose A {t} {opset}", head, "", f"t = {same}(x) y = Gemm(t, w)", None, opset)
        yield case(f"gemm_transpose B {t} {opset}", head, "", f"t = {same}(w) y = Gemm(x, t)", None, opset)
        yield case(f"gemm_transpose Y {t} {opset}", head, "", f"t = Gemm(x, w) y = {same}(t)", None, opset)
        yield case(
            f"gemm_transpose matmul {t} {opset}", head, "", f"t = {same}(x) y = MatMul(t, w)", None, opset
        )
        yield case(
            f"gemm_transpose fused {t} {opset}",
            head,
            "",
            f"t = {same}(x) m = MatMul(t, w) y = Add(m, w)",
            None,
            opset,
        )
        for other in ("MatMul(t, x)", "Neg(t)"):
            body = f"t = {same}(x) m = {other} g = Gemm(t, w) y = Sub(g, m)"
            yield case(f"gemm_transpose beside {other} {t} {opset}", head, "", body, None, opset)


def fusions():
    for t in FLOATS:
        head = f"({t}[2,2] x, {t}[2,2] w) => ({t}[2,2] y)"
        for activation in ("Relu", "Tanh", "Sigmoid", "Neg"):
            yield case(f"gemm {activation} {t}", head, "", f"a = Gemm(x, w) y = {activation}(a)")
        yield case(f"gemm matmul_add {t}", head, "", "m = MatMul(x, w) a = Add(m, w) y = Relu(a)")
        steps = [
            "a = Transpose(x) y = MatMul(a, w)",
            "a = Transpose(w) y = MatMul(x, a)",
            "a = Mul(x, k) y = MatMul(a, w)",
        ]
        returned = head.replace("y)", f"y, {t}[2,2] a)")
        yield case(f"matmul returned transpose {t}", returned, "", steps[0])
        for body in (*steps, "a = MatMul(x, w) y = Div(a, k)", "a = MatMul(x, w) y = Transpose(a)"):
            yield case(f"matmul {body} {t}", head, constant("k", t, 3), body)
        for name, body in [
            ("", "b = Sigmoid(x) y = Mul(x, b)"),
            ("swapped", "b = Sigmoid(x) y = Mul(b, x)"),
            ("scaled", "a = Mul(x, k) b = Sigmoid(a) y = Mul(x, b)"),
            ("other", "b = Sigmoid(x) y = Mul(w, b)"),
        ]:
            yield case(f"silu {name} {t}", head, constant("k", t, 1.702), body)


def decomposed(x, y, *, centred=True, gain="Mul({0}d, ga)", exponent="two"):
    centre = f"{y}u = ReduceMean<axes = [-1]>({x}) {y}c = Sub({x}, {y}u)" if centred else ""
    c = f"{y}c" if centred else x
    return (
        f"{centre} {y}p = Pow({c}, {exponent}) {y}m = ReduceMean<axes = [-1]>({y}p) {y}a = Add({y}m, eps) "
        f"{y}s = Sqrt({y}a) {y}d = Div({c}, {y}s) "
        + (f"{y}g = {gain.format(y)} {y} = Add({y}g, be)" if centred else f"{y} = {gain.format(y)}")
    )


def normalization():
    for t, shape, bias in itertools.product(FLOATS, ("[1,1,4]", "[1,4]", "[4]"), ("[4]", "[1,1,4]", None)):
        given = f"{constant('ga', t, 2, 3, 1, 4, shape=shape)}, {constant('be', t, 1, 0, 2, 1, shape=bias or '[4]')}"
        body = f"a = Add(x, w) y = LayerNormalization(a, ga{', be' if bias else ''})"
        yield case(
            f"skip_norm {t} {shape} {bias}",
            f"({t}[1,2,4] x, {t}[1,2,4] w) => ({t}[1,2,4] y)",
            given,
            body,
            None,
            17,
        )
    given = "float[1,1,4] ga = {2, 3, 1, 4}"
    for shapes in (("[2,4]", "[2,4]"), ("[1,2,4]", "[4]"), ("[B,S,4]", "[B,S,4]"), ("[?,2,4]", "[?,2,4]")):
        head = f"(float{shapes[0]} x, float{shapes[1]} w) => (float{shapes[0]} y)"
        yield case(
            f"skip_norm {shapes}",
            head,
            given.replace("[1,1,4]", "[1,4]"),
            "a = Add(x, w) y = LayerNormalization(a, ga)",
            None,
            17,
        )
    for t, shape, centred, opset in itertools.product(FLOATS, ("[1]", ""), (True, False), (14, 17)):
        given = ", ".join(
            [
                constant("two", t, 2),
                constant("eps", t, 1e-5),
                constant("ga", t, 2, shape=shape),
                constant("be", t, 0.5, shape=shape),
            ]
        )
        head = f"({t}[1,2,4] x) => ({t}[1,2,4] y)"
        yield case(
            f"norm_gain {t} {shape} {centred} {opset}",
            head,
            given,
            decomposed("x", "y", centred=centred),
            None,
            opset,
        )
    t = "float16"
    given = ", ".join(
        [
            constant("two", t, 2),
            constant("too", t, 2),
            constant("eps", t, 1e-3),
            constant("ga", t, 1, 2, 1, 3, shape="[4]"),
            constant("be", t, 1, 0, 1, 0, shape="[4]"),
            "float wide = {2}",
        ]
    )
    head = f"({t}[1,2,4] x) => ({t}[1,2,4] y)"
    for centred, opset in itertools.product((True, False), (14, 17)):
        first, name = decomposed("v", "h", centred=centred), f"half_norm {centred} {opset}"
        yield case(
            f"{name} one", head, given, f"v = Neg(x) {decomposed('v', 'y', centred=centred)}", None, opset
        )
        for exponent in ("two", "too", "wide"):
            yield case(
                f"{name} {exponent}",
                head,
                given,
                f"v = Neg(x) {first} {decomposed('h', 'y', centred=centred, exponent=exponent)}",
                None,
                opset,
            )
        for start, between, gain in itertools.product("xv", ("Identity(h)", "MatMul(h, w)"), ("ga", "gb")):
            more = f"{given}, {constant('gb', t, 3, 2, 1, 3, shape='[4]')}, {constant('w', t, *np.eye(4).flat, shape='[4,4]')}"
            second = decomposed("k", "y", centred=centred, gain=f"Mul({{0}}d, {gain})")
            body = (
                "v = Neg(x) " * (start == "v")
                + f"{decomposed(start, 'h', centred=centred)} k = {between} {second}"
            )
            yield case(f"{name} {start} {between} {gain}", head, more, body, None, opset)
        yield case(f"{name} other use", head, given, f"v = Neg(x) {first} y = Mul(h, two)", None, opset)
        yield case(f"{name} other pow", head, given, f"v = Neg(x) {first} y = Pow(h, two)", None, opset)
    for t, opset in itertools.product(FLOATS, (17, 18, 19)):
        yield case(
            f"layer_norm {t} {opset}",
            f"({t}[2,4] x, {t}[4] g) => ({t}[2,4] y)",
            "",
            "y = LayerNormalization(x, g)",
            None,
            opset,
        )


FAMILIES = (relu_and_clip, quantized, bias_scales, casts, arithmetic, padding, layout, fusions, normalization)
