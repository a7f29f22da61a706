"""Products, moved Transposes, shape values and dropped nodes, each with its near misses."""

from itertools import permutations, product

import numpy as np

from fusion_cases.building import array, case, floats, ints, steps

INDICES = {"last": ints(-1), "zero": ints(0), "one": ints(1), "two": ints(2), "end": ints(2**63 - 1)}
INDICES |= {"i0": np.int64(0), "i1": np.int64(1), "back": np.int64(-1), "a": np.int32(0), "b": np.int32(1)}


def factors():
    forms = {"before": "m = Mul(x, k) y = MatMul(m, w)", "after": "m = MatMul(x, w) y = Div(m, k)"}
    for (place, body), dtype, factor in product(forms.items(), ("double", "float"), (3, 0.125, 0.1)):
        inputs = f"{dtype}[2,2] x, {dtype}[2,2] w"
        yield case(f"{dtype} factor {factor} {place}", inputs, body, k=array(dtype, factor))
    for (place, body), shape, rank in product(forms.items(), ("[3]", "[3,3]"), (1, 2, 3)):
        yield case(
            f"{rank}-D factor {place} {shape}", f"float{shape} x, float[3,3] w", body, k=floats(*[1] * rank)
        )


def transposed_products():
    for dtype, (rows, columns) in product(("float", "double"), ((3, 3), (3, 2), (1, 3), (3, 1))):
        inputs = f"{dtype}[{rows},{columns}] x, {dtype}[{rows}] v"
        yield case(f"transposed {inputs}", inputs, "t = Transpose(x) y = MatMul(t, v)")
    yield case("vector first", "float[3,3] x, float[3] v", "t = Transpose(x) y = MatMul(v, t)")
    for perm, shape in product(permutations(range(3)), ("[3]", "[3,3,3]")):
        body = f"t = Transpose<perm = {list(perm)}>(x) y = MatMul(t, v)"
        yield case(f"{perm} times {shape}", f"float[3,3,3] x, float{shape} v", body)


def batch_norms():
    given = {name: floats(3, seed=seed) for seed, name in enumerate("gbmv")} | {"w": floats(3, 3)}
    given |= {"rows": ints(2, -1, 3), "mixed": ints(2, 3, 2), "image": ints(-1, 3, 1, 1)}
    for shape, move in (
        ("[3,3]", "Identity(p)"),
        ("[3,3]", "Transpose(p)"),
        ("[2,3,3]", "Identity(p)"),
        ("[2,4,3]", "Transpose<perm = [0, 2, 1]>(p)"),
        ("[4,3]", "Reshape(p, mixed)"),
        ("[B,3]", "Reshape(p, image)"),
        ("[4,3]", "Reshape(p, rows) u = Transpose<perm = [0, 2, 1]>(t)"),
    ):
        body = (
            f"p = MatMul(x, w) t = {move} y = BatchNormalization({'u' if ' u ' in move else 't'}, g, b, m, v)"
        )
        for opset in (17, 21) if "Identity" not in move else (17,):
            yield case(f"batch norm {shape} {move}", f"float{shape} x", body, opset, **given)


def integer_products():
    start = "q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, z) c = Cast<to = 1>(i) f = Mul(s, k)"
    for bias, columns in product(((3,), (1, 3), (1, 1, 3)), (3, 1)):
        given = {"w": steps("int8", 3, columns), "k": 0.1, "b": floats(*bias)}
        yield case(
            f"bias {bias} of {columns}", "float[3,3] x", f"{start} m = Mul(c, f) y = Add(m, b)", **given
        )
    body = "i = MatMulInteger(x, w) c = Cast<to = 11>(i) f = Mul(s, k) y = Mul(c, f)"
    yield case("to double", "uint8[3,3] x, double s", body, w=steps("int8", 3, 3), k=array("double", 2))


def between_transposes():
    given = {"scales": [1, 1, 2, 2], "both": [2, 2], "halves": [1, 1, 0.5, 0.5], "sizes": ints(1, 3, 6, 6)}
    given |= {"pair": ints(6, 6), "image": ints(2, 3), "backwards": ints(3, 2, 1, 0), "all": ints(0, 1, 2, 3)}
    given |= {"four": ints(1, 1, 1, 1), "eight": ints(0, 1, 2, 3, 0, 0, 0, 1), "k": floats(3, 1, 1)}
    given |= {"w": floats(3, 3, 1, 1), "s": floats(1, 1, 4, 4) / 20, "z": steps("uint8", 1, 1, 4, 4)}
    first, last = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
    nodes = [
        f"Pad(t, {operands})"
        for operands in ('four, "", image', 'eight, "", backwards', 'eight, "", all', "eight")
    ]
    for mode in ("nearest", "linear", "cubic"):
        nodes += [f'Resize<mode = "{mode}">(t, "", {operands})' for operands in ("scales", '"", sizes')]
        nodes += [
            f'Resize<mode = "{mode}", axes = [2, 3]>(t, "", {operands})' for operands in ("both", '"", pair')
        ]
    nodes += ['Resize<mode = "cubic", antialias = 1>(t, "", halves)']
    for node in nodes:
        yield case(node, "float[1,4,4,3] x", f"t = {first}(x) r = {node} y = {last}(r)", 18, **given)
    body = f"t = {first}(x) r = QuantizeLinear<axis = 1, block_size = 3>(t, s, z) y = {last}(r)"
    yield case("blocks", "float[1,4,4,3] x", body, 21, **given)
    for node in (nodes[0], 'Resize<mode = "cubic">(t, "", scales)', 'Resize<mode = "linear">(t, "", scales)'):
        for name, body in {
            "only before": f"t = {first}(x) y = {node}",
            "only after": f"t = Neg(x) r = {node} y = {last}(r)",
            "arithmetic": f"u = {first}(x) t = Div(u, k) r = {node} v = Relu(r) y = {last}(v)",
            "Conv": f"t = {first}(x) r = {node} v = Conv(r, w) y = {last}(v)",
            "inverse": f"t = {last}(x) r = {node} y = {first}(r)",
        }.items():
            yield case(f"{name}: {node}", "float[1,4,4,3] x", body, 18, **given)


def shape_values():
    for name, k in {
        "vector": "k = Gather(s, last)",
        "scalar": "g = Gather(s, i1) k = Unsqueeze(g, zero)",
        "Slice": "k = Slice(s, one, two)",
        "Slice and Gather": "g = Slice(s, one, two) k = Gather(g, zero)",
        "halved": "g = Gather(s, one) k = Div(g, two)",
        "difference": "g = Gather(s, one) h = Gather(s, zero) k = Sub(g, h)",
        "copied": "g = Gather(s, one) k = Identity(g)",
        "Min": "g = Gather(s, one) k = Min(g, two)",
    }.items():
        for shape in ("[2,6]", "[B,6]"):
            yield case(
                f"k {name} {shape}", f"float{shape} x", f"s = Shape(x) {k} y, i = TopK(x, k)", **INDICES
            )
    for name, limit in {
        "Cast, Gather": "c = Cast<to = 6>(s) n = Gather(c, i1)",
        "Gather, Cast": "g = Gather(s, i1) n = Cast<to = 6>(g)",
        "Cast, Slice": "c = Cast<to = 6>(s) l = Slice(c, one, two) n = Squeeze(l)",
    }.items():
        for opset in (11, 13):
            yield case(
                f"limit {name}", "float[2,6] x", f"s = Shape(x) {limit} y = Range(a, n, b)", opset, **INDICES
            )
    yield case("scales", "float[1,1,2,2] x", 's = Shape(x) c = Cast<to = 1>(s) y = Resize(x, "", c)')


def ranges():
    for name, numbers in {
        "first": "r = Range(i0, n, i1)",
        "last": "m = Neg(n) r = Range(m, i0, i1)",
        "reversed": "m = Sub(n, i1) r = Range(m, back, back)",
        "down to 1": "m = Sub(n, i1) r = Range(m, i0, back)",
        "around 0": "r = Range(back, n, i1)",
    }.items():
        for shape in ("[N]", "[3]"):
            body = f"s = Shape(v) n = Gather(s, i0) {numbers} y = Gather(x, r)"
            yield case(f"Range {name} {shape}", f"float[9,2] x, float{shape} v", body, **INDICES)
    body = "s = Shape(x) n = Gather(s, i0) r = Range(i0, n, i1) y = Gather(x, r)"
    yield case("Range returned", "float[N,2] x", body, outputs="y r", **INDICES)


def dropped_nodes():
    given = INDICES | {"none": ints(0, 6), "same": ints(1, 6), "half": 0.5, "on": np.True_, "off": np.False_}
    for node in (
        'Slice(t, zero, end, "", two)',
        "Slice(t, zero, end, zero, two)",
        'Slice(t, zero, end, "", one)',
        "Expand(t, none)",
        "Expand(t, same)",
        "Dropout<seed = 1>(t, half, on)",
        "Dropout<seed = 1>(t, half, off)",
    ):
        inputs = "float[1,6] x" if "Expand" in node else "float[30] x"
        yield case(node, inputs, f"t = Neg(x) d = {node} y = Neg(d)", **given)
        yield case(f"returned {node}", inputs, f"t = Neg(x) y = {node}", **given)
        yield case(f"first {node}", inputs, f"d = {node.replace('(t', '(x')} y = Neg(d)", **given)
    for other in ("c, d, e", "c, d"):
        body = f"a, b = Split(x) {other} = Split(x) y = Concat<axis = 0>(a, b, {other})"
        yield case(f"Splits {other}", "float[6] x", body, 13)


def computed_shapes():
    dims = "s = Shape(v) p = Gather(s, i0) q = Gather(s, i1) pu = Unsqueeze(p, zero) qu = Unsqueeze(q, zero)"
    shapes = {
        "Shape": "m = Shape(v)",
        "one free": "u = Abs(n) m = Concat<axis = 0>(two, u)",
        "one free and -1": "u = Abs(n) m = Concat<axis = 0>(last, u)",
        "dims": f"{dims} m = Concat<axis = 0>(pu, qu)",
    }
    for (name, shape), allow_zero in product(shapes.items(), (0, 1)):
        body = f"{shape} r = Reshape(x, m) y = Reshape<allowzero = {allow_zero}>(r, target)"
        inputs, feeds = "float[6] x, float[A,B] v, int64[1] n", {"n": [3], "v": np.zeros((2, 3)).tolist()}
        yield case(f"shape {name} {allow_zero}", inputs, body, feeds=feeds, target=ints(3, 2), **INDICES)
    for operands, attribute, opset in product(("x, p", "p, w"), ("", "<pads = [0, 0, 0, 0]>"), (17, 21)):
        body = f"p = Pad({'w' if operands == 'x, p' else 'x'}, pads) y = Conv{attribute}({operands})"
        inputs = "float[1,1,4,4] x, float[1,1,1,1] w"
        yield case(f"Conv{attribute}({operands})", inputs, body, opset, pads=ints(0, 0, 1, 1, 0, 0, 1, 1))


FAMILIES = (
    *(factors, transposed_products, batch_norms, integer_products, between_transposes),
    *(shape_values, ranges, dropped_nodes, computed_shapes),
)
