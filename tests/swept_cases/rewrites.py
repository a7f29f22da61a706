"""Float graphs."""

import onnx
from fusion_cases.building import case, floats, ints


def branch(result, body, dtype="float"):
    """An If on 'flag' whose branches both compute 'inner'."""
    graph = f"g () => ({dtype}[] inner) {{ {body} }}"
    return f"{result} = If<then_branch = {graph}, else_branch = {graph}>(flag)"


def norm_without_bias():
    constants = {"g": floats(8), "b": floats(8, seed=1), "w": floats(8, 8), "two": 2, "eps": 1e-5}
    readers = {
        "one reader": "y = Neg(n)",
        "two readers": "a = Neg(n) y = Add(a, n)",
        "read twice": "y = Mul(n, n)",
        "equal readers": "a = Neg(n) c = Neg(n) y = Add(a, c)",
        "static Shape": "s = Shape(n) y = Reshape(n, s)",
        "six readers": "y = Sum(n, n, n, n, n, n)",
        "seven readers": "y = Sum(n, n, n, n, n, n, n)",
    }
    for name, body in readers.items():
        yield case(name, "float[2,4,8] x", f"n = LayerNormalization(x, g) {body}", **constants)
    twice = readers["two readers"]
    yield case("bias", "float[2,4,8] x", f"n = LayerNormalization(x, g, b) {twice}", **constants)
    body = f"n = LayerNormalization(x, g) {branch('y', 'inner = Mul(n, n)')}"
    yield case("only a branch", "float[2,4,8] x, bool flag", body, **constants)
    body = f"n = LayerNormalization(x, g) {readers['static Shape']}"
    yield case("dynamic Shape", "float[N,4,8] x", body, **constants)
    for dtype in ("float16", "double"):
        yield case(
            dtype, f"{dtype}[2,4,8] x", f"n = LayerNormalization(x, g) {twice}", g=floats(8, dtype=dtype)
        )
    body = f"t = Add(x, z) n = LayerNormalization(t, g) {twice}"
    yield case("residual", "float[2,4,8] x, float[2,4,8] z", body, **constants)


def _overridable(made, *names):
    name, model, feeds = made
    for tensor in model.graph.initializer:
        if tensor.name in names:
            model.graph.input.append(
                onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
    return name, model, feeds


def half_weights_as_inputs():
    bodies = {
        "Conv": "y = Conv(x, w)",
        "MatMul": "y = MatMul(x, m)",
        "Gemm": "f = Flatten<axis = 3>(x) y = Gemm(f, m)",
        "Add": "y = Add(x, m)",
        "Mul in a chain": "a = Sigmoid(x) c = Mul(a, m) y = Tanh(c)",
        "two readers": "a = Mul(x, m) y = Div(a, m)",
        "equal readers": "a = Mul(x, m) c = Mul(x, m) y = Add(a, c)",
        "moved too": "a = Mul(x, m) c = Transpose(m) y = Add(a, c)",
        "returned Cast": "y = Cast<to = 1>(m)",
        "Where": "c = IsNaN(x) y = Where(c, m, x)",
        "Gelu": "a = Add(x, g) c = Softplus(a) y = Mul(a, c)",
        "Concat": "y = Concat<axis = 0>(x, x, w)",
        "Gather": "y = Gather(m, at)",
        "Gather in a chain": "a = Gather(m, at) y = Mul(a, x)",
        "Transpose in a chain": "a = Transpose(m) y = Mul(a, x)",
        "Cast": "a = Cast<to = 1>(m) c = Cast<to = 1>(x) y = Add(a, c)",
        "LayerNormalization": "y = LayerNormalization(x, g)",
    }
    shapes = {"w": (2, 2, 3, 3), "m": (3, 3), "g": (3,)}
    half = {name: floats(*shape, dtype="float16") for name, shape in shapes.items()}
    for name, body in bodies.items():
        yield _overridable(case(name, "float16[1,2,3,3] x", body, at=ints(1), **half), *shapes)
    yield case("constant", "float16[1,2,3,3] x", bodies["Conv"], **half)
    yield _overridable(case("float", "float[1,2,3,3] x", bodies["Conv"], w=floats(2, 2, 3, 3)), "w")


def lost_output():
    inputs = "float[4,2] x, float[3,4] w, float[4,3] m, float[3] b"
    first = "t = Transpose(x)"
    yield case("both", inputs, f"{first} u = Transpose(w) y = Gemm(t, u)", outputs="t y")
    yield case("both, second", inputs, f"{first} u = Transpose(w) y = Gemm(t, u, b)", outputs="u y")
    yield case("both returned", inputs, f"{first} u = Transpose(w) y = Gemm(t, u)", outputs="t u y")
    yield case("one", inputs, f"{first} y = Gemm(t, m)", outputs="t y")
    yield case("after", inputs, f"{first} g = Gemm(t, m) y = Transpose(g)", outputs="t y")
    yield case("result", inputs, f"{first} g = Gemm(t, m) y = Transpose(g)", outputs="g y")
    yield case("result with bias", inputs, f"{first} g = Gemm(t, m, b) y = Transpose(g)", outputs="g y")
    yield case("result alone", inputs, "g = Gemm(w, m) y = Transpose(g)", outputs="g y")
    yield case("both", inputs, f"{first} u = Transpose(w) y = Gemm(t, u)", 21, outputs="t y")
    yield case("both", inputs, f"{first} u = Transpose(w) y = Gemm(t, u)", 23, outputs="t y")


def pad_and_cast():
    constants = {"p": ints(0, 0, 1, 1, 0, 0, 1, 1), "w": floats(2, 2, 3, 3), "first": ints(0)}
    pool = "MaxPool<kernel_shape = [3, 3]>(c)"
    for opset in (17, 21):
        for rank, first in (("no rank", "r = Squeeze(x)"), ("rank", "r = Squeeze(x, first)")):
            for step, window in (("Cast<to = 1>", "Conv(c, w)"), ("Cast<to = 1>", pool), ("Identity", pool)):
                body = f"{first} a = Pad(r, p) c = {step}(a) y = {window}"
                yield case(f"{rank} {step} {window}", "float[1,N,2,5,5] x", body, opset, **constants)


def measured_pool():
    for op in ("MaxPool", "AveragePool"):
        for opset in (17, 22):
            for name, window in (
                ("last window outside", "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]"),
                ("last window inside", "kernel_shape = [2, 2], strides = [2, 2]"),
            ):
                pool = f"p = {op}<ceil_mode = 1, {window}>(x)"
                yield case(f"{op} {name}", "float[1,2,5,5] x", f"{pool} y = Shape(p)", opset)
    pool = "p = MaxPool<ceil_mode = 1, kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]>(x)"
    yield case("not measured", "float[1,2,5,5] x", f"{pool} y = Relu(p)")
    yield case(
        "measured later",
        "float[1,2,5,5] x",
        f"{pool} r = Relu(p) c = Conv(r, w) y = Shape(c)",
        w=floats(3, 2, 1, 1),
    )
    yield case("pooled away", "float[1,2,5,5] x", f"{pool} r = GlobalMaxPool(p) y = Shape(r)")
    yield case("dynamic batch", "float[N,2,5,5] x", f"{pool} y = Shape(p)")


FAMILIES = (norm_without_bias, half_weights_as_inputs, lost_output, pad_and_cast, measured_pool)
