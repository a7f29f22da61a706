"""Rewrites that forget a reader, an output or an operand, each with its near misses."""

from itertools import product

import numpy as np
from support import parse

from fusion_cases.building import array, case, floats, ints, steps
from fusion_cases.quantized import branches

pair = "{1}q = QuantizeLinear({0}, {2}) {1} = DequantizeLinear({1}q, {2})".format
GIVEN = {
    "s": 0.05,
    "t": 0.04,
    "z": array("uint8", 128),
    "same": ints(2, 4),
    "zero": ints(0),
    "last": ints(-1),
}


def channel_weights():
    for (op, axis, shape), zeros in product(
        (("Conv", 0, (2, 2, 1, 1)), ("MatMul", 1, (2, 2)), ("Gemm", 1, (2, 2))), (None, [3, 3], [3, 20])
    ):
        weights = f"d = DequantizeLinear<axis = {axis}>(w, scales{', zeros' if zeros else ''})"
        body = f"{pair('x', 'a', 's, z')} {weights} c = {op}(a, d) y = QuantizeLinear(c, t, z)"
        given = {"w": steps("uint8", *shape), "scales": [0.01, 0.02], "zeros": array("uint8", zeros or 0)}
        yield case(f"{op} with zero points {zeros}", f"float{list(shape)} x", body, **GIVEN | given)
    for scale in (1e-5, 1e-3):
        body = f"{pair('x', 'a', 'e, z')} d = DequantizeLinear(w, e, z) c = Conv(a, d, b) y = QuantizeLinear(c, t, z)"
        given = {"w": steps("uint8", 2, 2, 1, 1), "b": [3.0, -2.0], "e": scale}
        yield case(f"float bias under {scale}", "float[1,2,2,2] x", body, **GIVEN | given)
    for dtype, block in product(("int4", "int8"), (32, 512, 48)):
        body = f"d = DequantizeLinear<axis = 0, block_size = {block}>(w, scales) y = MatMul(x, d)"
        given = {"w": steps(dtype, block, 4), "scales": floats(1, 4) / 9}
        yield case(f"{dtype} blocks of {block}", f"float[2,{block}] x", body, 21, **given)
    body = "d = DequantizeLinear<output_dtype = 10>(w, s) y = MatMul(x, d)"
    yield case("output_dtype", "float16[2,32] x", body, 23, w=steps("int8", 32, 4), s=0.1)


def quantized_neighbours():
    for operands, choice in product(("s", "s, z"), ("a, k", "k, a", "a, row")):
        body = f"{pair('x', 'a', operands)} w = Where(m, {choice}) y = QuantizeLinear(w, {operands})"
        given = GIVEN | {"k": -1e9, "row": [1.0, 2.0]}
        yield case(f"Where {choice}; {operands}", "float[2,2] x, bool[2,2] m", body, **given)
    for other, scale in product(("DequantizeLinear(aq, t, z)", "Identity(aq)", "Neg(a)", "Neg(x)"), "st"):
        body = f"{pair('x', 'a', 's, z')} y = QuantizeLinear(a, {scale}, z) v = {other}"
        yield case(f"returned pair {scale}, {other}", "float[2,2] x", body, outputs="y v", **GIVEN)
    moves = ("ReduceMax(a)", "Tile(a, same)", "Slice(a, zero, last)")
    for move, (dtype, opset) in product(
        moves, (("uint8", 11), ("uint8", 13), ("float8e4m3fn", 19), ("int4", 21))
    ):
        body = f"{pair('x', 'a', 'b, own')} w = {move} {pair('w', 'y', 'b, own')}"
        yield case(f"{move} of {dtype}", "float[2,2] x", body, opset, b=0.5, own=array(dtype, 0), **GIVEN)
    for move, data in product(
        ("Reshape(d, same)", "Neg(d)", "Slice(d, zero, two) r = Reshape(e, same)"), "xw"
    ):
        body = f"d = DequantizeLinear({data}, s, z) {'e' if ' r ' in move else 'r'} = {move} "
        body += branches("y1 = Neg(r)", "y2 = Abs(r)")
        given = GIVEN | {"w": steps("uint8", 2, 4), "two": ints(2)}
        yield case(f"{move} of {data} into branches", "uint8[2,4] x, bool c", body, **given)


def gelus():
    gelu = "p = Pow(x, three) a = Mul(p, k) b = Add(x, a) c = Mul(b, root) t = Tanh(c) u = Add(t, one) "
    gelu += "h = Mul(x, half) m = Mul(u, h)"
    given = {"three": 3.0, "root": (2 / np.pi) ** 0.5, "one": 1.0, "half": 0.5}
    for k, (tail, outputs) in product(
        (0.044715, 0.04),
        (("Add(m, h)", "y"), ("Add(m, p)", "y"), ("Neg(m)", "y p"), ("Neg(m)", "y h"), ("Neg(m)", "y")),
    ):
        yield case(
            f"Gelu {k} {tail} {outputs}", "float[4] x", f"{gelu} y = {tail}", 17, outputs, k=k, **given
        )


def outputs_and_attributes():
    for data, results in product("kx", ('a, "", c', "a, b, c")):
        body = f"{results} = Unique({data}) y = Gather(x, c)"
        yield case(f"Unique({data}) to {results}", "float[3] x", body, k=[1.0, 2.0, 1.0])
    body = 'a, "", c = LayerNormalization(k, k) y = Mul(x, c)'
    yield case("LayerNormalization of constants", "float[3] x", body, k=[1.0, 2.0, 4.0])
    for shape, target in (
        ("[0,6,2]", (0, 0, 3)),
        ("[0,6,2]", (3, 0)),
        ("[0,6,2]", (0, 3)),
        ("[0,6]", (3, 2, 0)),
    ):
        body = "r = Reshape(x, first) y = Reshape<allowzero = 1>(r, target)"
        yield case(
            f"{shape} to {target}", f"float{shape} x", body, first=ints(3, 2, -1), target=ints(*target)
        )
    for default in ('default_tensor = string[1] {"?"}', 'default_string = "?"'):
        attributes = f'keys_int64s = [1, 2], values_tensor = string[2] {{"a", "b"}}, {default}'
        text = '<ir_version: 9, opset_import: ["" : 19, "ai.onnx.ml" : 4]> g (int64[3] x) => (string[3] y) '
        yield default, parse(f"{text} {{ y = ai.onnx.ml.LabelEncoder<{attributes}>(x) }}"), {"x": [1, 2, 5]}


FAMILIES = (channel_weights, quantized_neighbours, gelus, outputs_and_attributes)
