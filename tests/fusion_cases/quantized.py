"""QuantizeLinear and DequantizeLinear around every op that the optimizer fuses with them."""

from itertools import product

import numpy as np

from fusion_cases.building import array, case, floats, ints, steps

OPS = {
    "Sigmoid": ("Sigmoid(a)", [2, 2, 2, 2]),
    "LeakyRelu": ("LeakyRelu(a)", [2, 2, 2, 2]),
    "Softmax": ("Softmax(a)", [2, 2, 2, 2]),
    "AveragePool": ("AveragePool<kernel_shape = [1, 1]>(a)", [2, 2, 2, 2]),
    "GlobalAveragePool": ("GlobalAveragePool(a)", [2, 2, 2, 2]),
    "Add": ("Add(a, b)", [2, 2]),
    "Mul": ("Mul(a, b)", [2, 2]),
    "Concat": ("Concat<axis = 0>(a, b)", [2, 2]),
    "Where": ("Where(mask, a, b)", [2, 2]),
    "Conv": ("Conv(a, b)", [2, 2, 2, 2]),
    "MatMul": ("MatMul(a, b)", [2, 2]),
    "Gemm": ("Gemm(a, b)", [2, 2]),
    "Tanh": ("Tanh(a)", [2, 2]),
}


def around(
    op, name, x="tensor", w="tensor", y="tensor", types=("uint8",) * 3, real="float", opset=21, **more
):
    """Each of x, w and y is quantized per "tensor", per "one", on "axis N", in "blocks" or with "no zero"."""
    text, shape = more.pop("node", OPS[op])
    constants = {"mask": array("bool", [[1, 0], [0, 1]]), "w": steps(types[1], *shape)}
    calls = {}
    for key, how, dtype in zip("xwy", (x, w, y), types, strict=True):
        size = {"one": [1], "blocks": [1, *shape[1:]]}.get(how, [2] if how and "axis" in how else [])
        scale = np.resize([0.02, 0.05], size) * (4 if key == "y" else 1)
        constants |= {f"{key}s": array(real, scale), f"{key}z": array(dtype, np.full(size, 2))}
        attributes = {"blocks": "<axis = 0, block_size = 2>"}.get(how, "")
        attributes = f"<axis = {how[5:]}>" if how and "axis" in how else attributes
        attributes = f"<output_dtype = {3 if dtype == 'int8' else 2}>" if how == "typed" else attributes
        zero = "" if how in ("no zero", "typed") else f", {key}z"
        calls[key] = f"{attributes}({'c' if key == 'y' else key}, {key}s{zero})"
    body = f"a = DequantizeLinear{calls['x']} "
    body += f"b = DequantizeLinear{calls['w']} " if "b" in text.split("(")[-1] else ""
    body += more.pop("before", "")
    body += f" c = {text} y = QuantizeLinear{calls['y']}" if y else f" y = {text}"
    return case(f"{op} {name}", f"{types[0]}{shape} x", body, opset, **constants | more)


def granularity():
    for op, key, how in product(OPS, "xwy", ("axis 0", "axis 1", "axis -1", "one", "blocks", "no zero")):
        is_unary = "b)" not in OPS[op][0]
        has_no_such_axis = key == "y" and (how, op) in product(
            ("axis -1", "blocks"), ("Conv", "GlobalAveragePool")
        )
        is_longer = (op, key) == ("Concat", "y") and how in ("axis 0", "blocks")
        if not ((key == "w" and is_unary) or has_no_such_axis or is_longer):
            yield around(op, f"{key} {how}", opset=21 if how == "blocks" else 17, **{key: how})
    for op, key, how in product(("MatMul", "Gemm"), "xw", ("axis 0", "axis 1", "one", "blocks", "no zero")):
        yield around(op, f"to float, {key} {how}", y=None, opset=21 if how == "blocks" else 17, **{key: how})
    for how in ("axis 0", "axis 1"):
        yield around("Gemm", f"transposed {how}", w=how, opset=17, node=("Gemm<transB = 1>(a, b)", [2, 2]))
    for how, y in product(("axis 0", "axis 1", "axis 2"), ("tensor", None)):
        yield around("MatMul", f"batched {how} {y}", w=how, y=y, opset=17, node=("MatMul(a, b)", [2, 2, 2]))
    for op, opset in product(OPS, (19, 21, 22, 23)):
        yield around(op, "x axis 1", x="axis 1", opset=opset)


def quantized_types():
    for op in OPS:
        yield around(op, "plain", opset=17)
        yield around(op, "plain")
        yield around(op, "float16", real="float16", opset=19)
        yield around(op, "float16", real="float16")
        yield around(op, "typed", types=("int8",) * 3, y="typed")
        yield around(op, "typed unsigned", y="typed")
        yield around(op, "int8 axis", types=("int8",) * 3, x="axis 1", opset=17)
        yield around(op, "int8", types=("int8",) * 3, opset=17)
        yield around(op, "int16", types=("int16",) * 3)
    for op, y in product(("Conv", "MatMul", "Gemm"), ("tensor", None)):
        yield around(op, f"float16 {y}", real="float16", y=y, opset=19)
        for types in product(("uint8", "int8"), ("int8", "uint8", "int4", "int16"), ("uint8", "int8")):
            opset = 21 if types[1] in ("int4", "int16") else 17
            yield around(op, f"{types} {y} axis", x="axis 1", types=types, y=y, opset=opset)
        zero = array("int32", 0)
        yield around(op, f"int32 weights {y}", types=("uint8", "int32", "uint8"), y=y, opset=17, wz=zero)


def quantized_attributes():
    bias = {"before": "d = DequantizeLinear(q, qs, qz)", "q": array("int32", [900, 2000]), "qs": 0.0004}
    bias |= {"qz": array("int32", 0), "opset": 17}
    for attribute, y in product(("alpha = 2.0", "beta = 2.0", "alpha = 1.0"), ("tensor", None)):
        node = (f"Gemm<{attribute}>(a, b, d)", [2, 2])
        yield around("Gemm", f"{attribute} {y}", node=node, y=y, **bias)
        yield around("Gemm", f"{attribute} {y} no bias", node=(f"Gemm<{attribute}>(a, b)", [2, 2]), y=y)
        if y:
            yield around("Gemm", f"{attribute} float bias", node=node, d=floats(2), opset=17)
    for op in ("Conv", "Gemm"):
        node = (f"{op}(a, b, d)", OPS[op][1])
        yield around(op, "bias zero point", node=node, **bias | {"qz": array("int32", -3000)})
        yield around(op, "float bias, y axis 1", node=node, y="axis 1", d=floats(2), opset=17)
        yield around(op, "float bias, x axis 1", node=node, x="axis 1", d=floats(2), opset=17)
    for attribute in (
        "dilations = [1, 1]",
        "dilations = [2, 2]",
        "ceil_mode = 1, strides = [3, 3]",
        "ceil_mode = 1, strides = [3, 3], count_include_pad = 1",
        "pads = [1, 1, 1, 1], count_include_pad = 1",
    ):
        node = (f"AveragePool<kernel_shape = [2, 2], {attribute}>(a)", [1, 2, 4, 4])
        yield around("AveragePool", attribute, node=node, opset=19)
        yield around("AveragePool", attribute, node=node, opset=22)
    for attribute, opset in product(("", "<axis = 1>"), (11, 13)):
        node = (f"Softmax{attribute}(a)", [2, 3, 4])
        yield around("Softmax", f"{attribute}", node=node, opset=opset, ys=1 / 256, yz=array("uint8", 0))
    for size, scale in product((2, 50), (1 / 256, 1 / 1024, 1 / 4096, 0.1)):
        node = ("Softmax(a)", [2, size])
        yield around("Softmax", f"{size} {scale}", node=node, opset=13, ys=scale, yz=array("uint8", 0))


def dropped_pairs():
    nodes = {
        "linear": 'Resize<mode = "linear">(a, "", twice)',
        "cubic": 'Resize<mode = "cubic">(a, "", twice)',
        "nearest": 'Resize(a, "", twice)',
        "crop": 'Resize<coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 1.0>(a, roi, "", sizes)',
        "ReduceMax": "ReduceMax<axes = [1]>(a)",
        "ReduceMin": "ReduceMin<axes = [1]>(a)",
        "ArgMax": "ArgMax<axis = 1>(a)",
        "DepthToSpace": "DepthToSpace<blocksize = 2>(a)",
    }
    for (name, node), scale, dtype in product(nodes.items(), (0.1, -0.1), ("uint8", "int8")):
        tail = f"y = {node}" if name == "ArgMax" else f"c = {node} y = QuantizeLinear(c, s, z)"
        constants = {"s": scale, "z": array(dtype, 3), "twice": [1, 1, 2, 2], "sizes": ints(1, 4, 4, 4)}
        body = f"a = DequantizeLinear(x, s, z) {tail}"
        roi = [0, 0, 0, 0, 1, 1, 2, 2]
        yield case(f"{name} {scale} {dtype}", f"{dtype}[1,4,3,3] x", body, roi=roi, **constants)
    for scale, opset in product((0.1, 0.3), (11, 13, 18)):
        split = "Split<num_outputs = 2>" if opset == 18 else "Split"
        body = f"a = DequantizeLinear(x, s, z) b, c = {split}(a) y = QuantizeLinear(b, s, z) v = QuantizeLinear(c, t, z)"
        yield case(f"Split {scale}", "uint8[4,3] x", body, opset, "y v", s=0.1, t=scale, z=array("uint8", 3))


def propagated():
    moves = {
        "Reshape": "Reshape(a, flat)",
        "Transpose": "Transpose<perm = [0, 1, 3, 2]>(a)",
        "Unsqueeze": "Unsqueeze(a, zero)",
        "Slice": "Slice(a, zero, flat, last)",
        "MaxPool": "MaxPool<kernel_shape = [1, 1]>(a)",
        "Flatten": "Flatten(a)",
    }
    given = {"flat": ints(-1), "zero": ints(0), "last": ints(3), "s": 0.1}
    kinds = [
        ("int8", 13),
        ("int8", 19),
        ("int8", 21),
        ("int8", 23),
        ("uint8", 13),
        ("int32", 13),
        ("int16", 21),
    ]
    for (op, move), (dtype, opset), stored, zero in product(moves.items(), kinds, (0, 1), ("", ", z")):
        if op == "Reshape" or (opset < 21 if op == "Transpose" else (dtype, opset) in kinds[:3:2]):
            body = f"a = DequantizeLinear({'w' if stored else 'x'}, s{zero}) b = {move} y = Mul(b, k)"
            inputs = "float k" if stored else f"float k, {dtype}[1,2,3,4] x"
            constants = given | {"w": steps(dtype, 1, 2, 3, 4), "z": array(dtype, 0)}
            yield case(f"{op} {dtype} stored={stored}{zero}", inputs, body, opset, **constants)
    for op, zero in product(("Reshape", "Transpose"), ("", ", z")):
        body = f"a = Neg(x) b = {moves[op]} y = QuantizeLinear<output_dtype = 3>(b, s{zero})"
        yield case(f"{op} backward{zero}", "float[1,2,3,4] x", body, 21, z=array("int8", 0), **given)
    for zero, opset in product(("", ", z"), (21, 23)):
        body = f"q = QuantizeLinear<output_dtype = 3>(x, s{zero}) y = DequantizeLinear(q, s{zero})"
        yield case(f"pair with output_dtype{zero}", "float[4] x", body, opset, z=array("int8", 0), s=0.1)


def pairs():
    pair = "{1}q = QuantizeLinear({0}, {2}, z) {1} = DequantizeLinear({1}q, {3}, z)"
    given = {"s": 0.05, "t": 0.04, "z": array("uint8", 128), "h": array("float16", 0.05)}
    given |= {"w": steps("uint8", 2, 2, 1, 1), "m": steps("uint8", 2, 2)}
    tails = {
        name: OPS[name][0] for name in ("AveragePool", "GlobalAveragePool", "Sigmoid", "Softmax", "Tanh")
    }
    tails |= {
        "Add": "Add(a, a)",
        "Mul": "Mul(a, a)",
        "Concat": "Concat<axis = 0>(a, a)",
        "LeakyRelu": "LeakyRelu(a)",
    }
    tails |= {"Conv": "Conv(a, wd)", "MatMul": "MatMul(a, md)", "Where": "Where(mask, a, a)"}
    given["mask"] = array("bool", [1, 0])
    for (op, tail), second in product(tails.items(), ("t", "s")):
        weights = {"Conv": "wd = DequantizeLinear(w, s, z)", "MatMul": "md = DequantizeLinear(m, s, z)"}
        body = f"{pair.format('x', 'p', 's', 's')} {pair.format('p', 'a', second, second)} {weights.get(op, '')} "
        body += f"c = {tail} {pair.format('c', 'y', 's', 's')}"
        yield case(f"two pairs {second} before {op}", "float[1,2,2,2] x", body, **given)
        body = f"{pair.format('x', 'a', 's', 's')} {weights.get(op, '')} c = {tail} "
        body += f"{pair.format('c', 'p', 's', 's')} {pair.format('p', 'y', second, second)}"
        yield case(f"two pairs {second} after {op}", "float[1,2,2,2] x", body, **given)
    for name, body in {
        "twice": f"{pair.format('x', 'p', 's', 'h')} {pair.format('p', 'y', 'h', 'h')}",
        "once": pair.format("x", "y", "s", "h"),
        "second": f"{pair.format('x', 'p', 's', 's')} {pair.format('p', 'y', 's', 'h')}",
        "then Neg": f"{pair.format('x', 'p', 's', 'h')} y = Neg(p)",
        "half first": f"c = Cast<to = 10>(x) {pair.format('c', 'y', 'h', 's')}",
        "half once": f"c = Cast<to = 10>(x) {pair.format('c', 'y', 'h', 'h')}",
    }.items():
        yield case(f"scale types {name}", "float[4] x", body, 19, **given)


def branches(then, other, shape="[2,4]"):
    return f"y = If(c) <then_branch = t () => (float{shape} y1) {{ {then} }}, else_branch = e () => (float{shape} y2) {{ {other} }}>"


def signs():
    """On x86-64, only an int8 pair with one zero point becomes uint8."""
    given = {"s": 0.05, "z": array("int8", 0), "each": [0.05, 0.1], "zeros": array("int8", [0, 0])}
    given |= {"w": steps("int8", 2, 2, 1, 1), "f": floats(2, 2, 1, 1), "same": ints(1, 2, 2, 2)}
    pair = "{1}q = QuantizeLinear({0}, {2}) {1} = DequantizeLinear({1}q, {2})".format
    middles = (
        "d = DequantizeLinear(w, s, z) c = Conv(a, d)",
        "c = Conv(a, f)",
        "r = Reshape(a, same) c = Sigmoid(r)",
    )
    for first, last, middle in product(("s, z", "each, zeros"), ("s, z", "each, zeros"), middles):
        body = f"{pair('x', 'a', first)} {middle} {pair('c', 'y', last)}"
        if first != last or first != "s, z":
            yield case(f"signs {first}; {middle}; {last}", "float[1,2,2,2] x", body, **given)
    for tail, outputs in (
        ("y = Neg(r)", "y"),
        ("y = Neg(r) v = Abs(r)", "y v"),
        ("y = QuantizeLinear(r, s, z)", "y"),
    ):
        body = f"{pair('x', 'a', 's, z')} r = Reshape(a, same) {tail}"
        yield case(f"signs moved, {tail}", "float[1,2,2,2] x", body, 21, outputs, **given)


def weights_in_branches():
    own = "Constant<value = {}>()".format
    for dtype, how, op in product(
        ("uint8", "int8", "int4"), ("tensor", "axis", "blocks"), ("MatMul", "Gemm")
    ):
        shape = {"tensor": [], "axis": [4], "blocks": [2, 4]}[how]
        attributes = "<axis = 0, block_size = 16>" if how == "blocks" else ""
        given = {"w": steps(dtype, 32, 4), "wt": steps(dtype, 4, 32), "s": floats(*shape) / 50}
        given |= {"z": array(dtype, np.full(shape, 3)), "f": floats(32, 4)}
        for name, before, operands in (
            ("outer", "", "w, s, z"),
            ("no zero", "", "w, s"),
            ("transposed", "v = Transpose(wt)", "v, s, z"),
        ):
            if dtype != "int4" or not before:
                then = f"{before} d = DequantizeLinear{attributes}({operands}) y1 = {op}(x, d)"
                body = branches(then, "y2 = MatMul(x, f)")
                yield case(f"{op} {dtype} {how} {name}", "float[2,32] x, bool c", body, 21, **given)
    given = {"w": steps("uint8", 32, 4), "s": 0.02, "z": array("uint8", 20), "f": floats(32, 4)}
    local = {"w": own("uint8[32,4] {" + ",".join(map(str, given["w"].flat)) + "}"), "s": own("float {0.02}")}
    local["z"] = own("uint8 {20}")
    for inner in ("w", "s", "z", "ws", "wsz"):
        made = " ".join(f"{key}1 = {local[key]}" for key in inner)
        operands = ", ".join(key + "1" * (key in inner) for key in "wsz")
        body = branches(f"{made} d = DequantizeLinear({operands}) y1 = MatMul(x, d)", "y2 = MatMul(x, f)")
        yield case(f"own {inner}", "float[2,32] x, bool c", body, **given)
    for name, body in {
        "dequantized outside": "d = DequantizeLinear(w, s, z) "
        + branches("y1 = MatMul(x, d)", "y2 = MatMul(x, f)"),
        "twice in one branch": branches(
            "d = DequantizeLinear(w, s, z) a = MatMul(x, d) n = Neg(x) b = MatMul(n, d) y1 = Sub(a, b)",
            "y2 = MatMul(x, f)",
        ),
        "quantized data": branches(
            "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) d = DequantizeLinear(w, s, z) y1 = MatMul(a, d)",
            "y2 = MatMul(x, f)",
        ),
        "transposed after": branches(
            "d = DequantizeLinear(wt, s, z) t = Transpose<perm = [1, 0]>(d) y1 = MatMul(x, t)",
            "y2 = MatMul(x, f)",
        ),
        "with bias": branches(
            "d = DequantizeLinear(w, s, z) a = MatMul(x, d) y1 = Add(a, bias)", "y2 = MatMul(x, f)"
        ),
        "tied": "d = DequantizeLinear(w, s, z) e = DequantizeLinear(w, s, z) a = MatMul(x, d) n = Neg(x) b = MatMul(n, e) y = Sub(a, b)",
        "read twice": "d = DequantizeLinear(w, s, z) a = MatMul(x, d) n = Neg(x) b = MatMul(n, d) y = Sub(a, b)",
        "one scale": "d = DequantizeLinear(w, s, z) e = DequantizeLinear(v, s, z) a = MatMul(x, d) b = MatMul(x, e) y = Sub(a, b)",
        "tied to Gather": "d = DequantizeLinear(w, s, z) a = MatMul(x, d) g = Gather(w, rows) b = DequantizeLinear(g, s, z) y = Sub(a, b)",
    }.items():
        more = {"bias": floats(4), "v": given["w"][::-1].copy(), "rows": ints(0, 1), "wt": given["w"].T}
        yield case(name, "float[2,32] x, bool c", body, **given | more)


FAMILIES = (
    granularity,
    quantized_types,
    quantized_attributes,
    dropped_pairs,
    propagated,
    pairs,
    signs,
    weights_in_branches,
)
