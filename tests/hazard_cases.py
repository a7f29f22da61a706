"""Small models that are broken, or nearly so, in the ways that exporters and graph tools break them."""

import numpy as np
from onnx import helper, numpy_helper
from support import parse

XY = "(float[2,4] x) => (float[2,4] y)"
IMAGE = "(float[1,2,4,4] x) => (float[?,?,?,?] y)"


def case(name, text, opset=17, ir=8, domains=(), change=None, weights=()):
    model = parse(
        f"g {text}", opset=opset, ir=ir, domains=[*domains, *["com.microsoft"] * ("com.microsoft" in text)]
    )
    for weight, shape, *dtype in weights:
        values = np.arange(np.prod(shape)).reshape(shape) % 3 + 1
        model.graph.initializer.append(
            numpy_helper.from_array(values.astype(dtype[0] if dtype else "f"), weight)
        )
    if change:
        change(model)
    return name, model


def branches(then, otherwise="b () => (float[2,4] e) { e = Neg(x) }", before=""):
    return f"(bool c, float[2,4] x) => (float[2,4] y) {{ {before} y = If(c) <then_branch = {then}, else_branch = {otherwise}> }}"


def function(body, opset=17, call="y = local.f(x)"):
    return f'{XY} {{ {call} }} <domain: "local", opset_import: ["" : {opset}]> f (v) => (r) {{ {body} }}'


def structure():
    yield case("twice made", f"{XY} {{ h = Neg(x) h = Abs(x) y = Relu(h) }}")
    yield case("output is input name", f"{XY} {{ x = Neg(x) y = Relu(x) }}")
    yield case("output is initializer name", f"{XY} <float k = {{1}}> {{ k = Neg(x) y = Relu(k) }}")
    yield case("twice an initializer", f"{XY} <float k = {{1}}, float k = {{2}}> {{ y = Add(x, k) }}")
    yield case(
        "twice a constant",
        f"{XY} {{ k = Constant<value = float {{1}}>() k = Constant<value = float {{1}}>() y = Add(x, k) }}",
    )
    yield case("twice an input", "(float[2] x, float[2] x) => (float[2] y) { y = Neg(x) }")
    yield case("twice an output", "(float[2] x) => (float[2] y, float[2] y) { y = Neg(x) }")
    yield case("node names", f"{XY} {{ [n] h = Neg(x) [n] y = Relu(h) }}")
    yield case("constant node names", f"{XY} {{ [n] k = Constant<value = float {{1}}>() [n] y = Add(x, k) }}")
    yield case(
        "node names across graphs",
        branches("a () => (float[2,4] t) { [n] t = Abs(h) }", before="[n] h = Neg(x)"),
    )
    yield case("node names in a branch", branches("a () => (float[2,4] t) { [n] u = Abs(x) [n] t = Abs(u) }"))
    yield case("node names in a function", function("[n] u = Abs(v) [n] r = Neg(u)"), domains=["local"])
    yield case(
        "branch shadows", branches("a () => (float[2,4] t) { h = Abs(x) t = Neg(h) }", before="h = Neg(x)")
    )
    yield case(
        "branch shadows input", branches("a () => (float[2,4] t) <float k = {1}> { x = Abs(k) t = Neg(x) }")
    )
    yield case(
        "branch initializer shadows",
        branches("a () => (float[2,4] t) <float h = {1}> { t = Add(x, h) }", before="h = Neg(x)"),
    )
    yield case(
        "branch shadows a later value",
        f"{branches('a () => (float[2,4] t) { h = Abs(x) t = Neg(h) }')[:-1]} h = Neg(y) }}",
    )
    yield case("branch returns input", branches("a () => (float[2,4] x) { }"))
    yield case("branch returns own constant", branches("a () => (float[1,1] t) <float[1,1] t = {1}> { }"))
    yield case(
        "branch output count", branches("a () => (float[2,4] t, float[2,4] u) { t = Abs(x) u = Neg(x) }")
    )
    yield case("dangling in branch", branches("a () => (float[2,4] t) { t = Abs(absent) }"))
    yield case("dangling unused", f"{XY} {{ u = Neg(absent) y = Relu(x) }}")
    yield case("dangling annotated", f"{XY} <float[2,4] absent> {{ y = Add(x, absent) }}")
    yield case("dangling in function", function("r = Add(v, absent)"), domains=["local"])
    yield case("output never made", "(float[2] x) => (float[2] y, float[2] z) { y = Neg(x) }")
    yield case("output is input", "(float[2] x) => (float[2] x) { }")
    yield case("cycle", f"{XY} {{ a = Add(x, b) b = Neg(a) y = Relu(b) }}")
    yield case("unsorted", f"{XY} {{ y = Neg(h) h = Abs(x) }}")
    yield case("unsorted branch", branches("a () => (float[2,4] t) { t = Neg(u) u = Abs(x) }"))
    yield case("unsorted function", function("r = Neg(u) u = Abs(v)"), domains=["local"])
    yield case(
        "untyped input", f"{XY} {{ y = Neg(x) }}", change=lambda m: m.graph.input[0].ClearField("type")
    )
    yield case(
        "untyped output", f"{XY} {{ y = Neg(x) }}", change=lambda m: m.graph.output[0].ClearField("type")
    )
    yield case(
        "undefined output type",
        f"{XY} {{ y = Neg(x) }}",
        change=lambda m: setattr(m.graph.output[0].type.tensor_type, "elem_type", 0),
    )
    yield case(
        "undefined annotation type",
        f"{XY} <float[2,4] h> {{ h = Abs(x) y = Neg(h) }}",
        change=lambda m: setattr(m.graph.value_info[0].type.tensor_type, "elem_type", 0),
    )
    yield case(
        "short data",
        f"{XY} {{ y = Add(x, w) }}",
        weights=[("w", [4])],
        change=lambda m: setattr(m.graph.initializer[0], "raw_data", bytes(8)),
    )
    yield case(
        "long data",
        f"{XY} {{ y = Add(x, w) }}",
        weights=[("w", [4])],
        change=lambda m: setattr(m.graph.initializer[0], "raw_data", bytes(32)),
    )
    yield case("short typed data", f"{XY} <float[4] w = {{1, 2}}> {{ y = Add(x, w) }}")
    yield case("short unused data", f"{XY} <float[4] w = {{1, 2}}> {{ y = Neg(x) }}")


def versions():
    plain = f"{XY} {{ y = Neg(x) }}"
    yield case("no ir version", plain, change=lambda m: m.ClearField("ir_version"))
    yield case("no opset", plain, change=lambda m: m.ClearField("opset_import"))
    yield case("only another opset", plain, change=lambda m: setattr(m.opset_import[0], "domain", "other"))
    for ir in (2, 3, 10, 11, 12, 13, 14, 15):
        yield case(f"ir {ir}", plain, ir=ir)
    yield case("ir 3 initializer", f"{XY} <float k = {{1}}> {{ y = Add(x, k) }}", ir=3, opset=9)
    for opset in (1, 5, 6, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29):
        yield case(f"opset {opset}", plain, opset=opset)
    for domain, version in [
        *(("ai.onnx.ml", v) for v in (3, 4, 5, 6)),
        ("com.microsoft", 2),
        ("ai.onnx.training", 2),
        ("other", 9),
    ]:
        yield case(
            f"{domain} {version}",
            plain,
            change=lambda m, d=domain, v=version: m.opset_import.append(helper.make_opsetid(d, v)),
        )
    yield case(
        "contrib not imported", f"{XY} {{ y = com.microsoft.Gelu(x) }}", change=lambda m: m.opset_import.pop()
    )
    for opset in (13, 18, 29):
        yield case(f"function opset {opset}", function("r = Neg(v)", opset), domains=["local"])
    yield case("function of an older opset", function("r = Unsqueeze<axes = [0]>(v)", 11), domains=["local"])
    yield case("function not imported", function("r = Neg(v)"))
    yield case("op from a later opset", f"{XY} {{ y = Gelu(x) }}")
    yield case(
        "op from a later opset, old contrib",
        f"{XY} {{ y = LayerNormalization(x, w) }}",
        opset=13,
        weights=[("w", [4])],
    )
    yield case("deprecated op", f"{IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Upsample(x, s) }}", opset=11)
    yield case(
        "deprecated scatter",
        f"{XY} <int64[1,1] i = {{0}}, float[1,1] u = {{0}}> {{ y = Scatter(x, i, u) }}",
        opset=11,
    )
    yield case(
        "old group norm",
        f"{IMAGE} {{ y = GroupNormalization<num_groups = 2>(x, w, w) }}",
        opset=18,
        weights=[("w", [2])],
    )
    yield case("misspelled op", f"{XY} {{ y = Rellu(x) }}")
    yield case("contrib without domain", f"{XY} {{ y = FastGelu(x) }}")
    yield case(
        "newer contrib op",
        f"{XY} {{ y = com.microsoft.MatMulNBits<K = 4, N = 4, bits = 4, block_size = 16>(x, w, s) }}",
        weights=[("w", [4, 1, 8], "u1"), ("s", [4])],
    )
    yield case("unused custom op", f"{XY} {{ u = other.Op(x) y = Neg(x) }}", domains=["other"])


def schemas():
    yield case("unknown attribute", f"{XY} {{ y = Relu<alpha = 1.0>(x) }}")
    yield case("private attribute", f"{XY} {{ y = Relu<__note = 1>(x) }}")
    yield case("attribute type", f"{XY} {{ y = LeakyRelu<alpha = 1>(x) }}")
    yield case("missing attribute", f"{XY} {{ y = Concat(x) }}")
    yield case("attribute in function", function("r = Relu<alpha = 1.0>(v)"), domains=["local"])
    yield case("contrib attribute", f"{XY} {{ y = com.microsoft.Gelu<other = 1>(x) }}")
    yield case(
        "contrib missing attribute",
        "(float[1,2,4] x) => (float[1,2,4] y) { y = com.microsoft.MultiHeadAttention(x, x, x) }",
    )
    yield case("contrib type", "(int32[2] x) => (int32[2] y) { y = com.microsoft.Gelu(x) }")
    yield case("too many inputs", f"{XY} {{ y = Relu(x, x) }}")
    yield case("too few inputs", f"{XY} {{ y = Add(x) }}")
    yield case("empty required input", f'{XY} {{ y = Add(x, "") }}')
    yield case("too many outputs", f"{XY} {{ y, z = Relu(x) }}")
    yield case("axes as attribute", "(float[2,4] x) => (float[1,2,4] y) { y = Unsqueeze<axes = [0]>(x) }")
    yield case(
        "axes as input",
        "(float[2,4] x) => (float[1,2,4] y) <int64[1] a = {0}> { y = Unsqueeze(x, a) }",
        opset=11,
    )
    yield case(
        "reduce axes as input", "(float[2,4] x) => (float[2,1] y) <int64[1] a = {1}> { y = ReduceMax(x, a) }"
    )
    yield case("clip attributes", f"{XY} {{ y = Clip<min = 0.0, max = 1.0>(x) }}")
    yield case(
        "pad attributes", "(float[2,4] x) => (float[2,6] y) { y = Pad<pads = [0,1,0,1], value = 1.0>(x) }"
    )
    yield case(
        "slice attributes",
        "(float[2,4] x) => (float[2,2] y) { y = Slice<starts = [0], ends = [2], axes = [1]>(x) }",
    )
    yield case(
        "split attribute",
        "(float[2,4] x) => (float[2,1] y, float[2,3] z) { y, z = Split<axis = 1, split = [1, 3]>(x) }",
    )
    yield case(
        "split without count",
        "(float[2,4] x) => (float[2,2] y, float[2,2] z) { y, z = Split<axis = 1>(x) }",
        opset=18,
    )
    yield case(
        "split count too early",
        "(float[2,4] x) => (float[2,2] y, float[2,2] z) { y, z = Split<axis = 1, num_outputs = 2>(x) }",
    )
    yield case(
        "later attribute at default",
        f"{XY} <int64[2] s = {{2, 4}}> {{ y = Reshape<allowzero = 0>(x, s) }}",
        opset=13,
    )
    yield case("float indices", "(float[2,4] x) => (float[1,4] y) <float[1] i = {0}> { y = Gather(x, i) }")
    yield case("int32 shape", f"{XY} <int32[2] s = {{2, 4}}> {{ y = Reshape(x, s) }}")
    yield case(
        "half scales",
        '(float16[1,1,2,2] x) => (float16[1,1,4,4] y) <float16[4] s = {15360, 15360, 16384, 16384}> { y = Resize(x, "", s) }',
    )
    yield case("float condition", f"{XY} {{ y = Where(x, x, x) }}")
    yield case("integer sqrt", "(int64[2] x) => (int64[2] y) { y = Sqrt(x) }")
    yield case("bool add", "(bool[2] x) => (bool[2] y) { y = Add(x, x) }")
    yield case(
        "half range", "(float16 x) => (float16[?] y) <float16 one = {15360}> { y = Range(one, x, one) }"
    )
    yield case("axis out of range", f"{XY} {{ y = Softmax<axis = 2>(x) }}")
    yield case("bad perm", f"{XY} {{ y = Transpose<perm = [0, 2]>(x) }}")
    yield case("gather axis", f"{XY} <int64 i = {{0}}> {{ y = Gather<axis = 2>(x, i) }}")
    yield case("conv rank", f"{XY} {{ y = Conv(x, w) }}", weights=[("w", [1, 4, 1, 1])])


def annotations():
    yield case("output type", "(float[2] x) => (float16[2] y) { y = Neg(x) }")
    yield case("annotation type", f"{XY} <float16[2,4] h> {{ h = Abs(x) y = Neg(h) }}")
    yield case(
        "constant annotation type",
        f"{XY} <float16 k> {{ k = Constant<value = float {{1}}>() y = Add(x, k) }}",
    )
    yield case("input annotation type", f"{XY} <float16[2,4] x> {{ y = Neg(x) }}")
    yield case("input annotation shape", "(float[N,4] x) => (int64[2] y) <float[1,4] x> { y = Shape(x) }")
    yield case("returned input type", "(float[2] x) => (float16[2] x) { }")
    yield case("returned constant type", "(float[2] x) => (float16 k) <float k = {1}> { }")
    yield case("branch output type", branches("a () => (float16[2,4] t) { t = Abs(x) }"))
    yield case(
        "annotation in function",
        function("u = Abs(v) r = Neg(u)"),
        domains=["local"],
        change=lambda m: m.functions[0].value_info.append(helper.make_tensor_value_info("u", 10, None)),
    )
    yield case(
        "annotation of an outer value",
        branches("a () => (float[2,4] t) <float16[2,4] h> { t = Abs(h) }", before="h = Neg(x)"),
    )
    yield case(
        "default type", "(float[2] x, float16[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }"
    )
    yield case(
        "default shape", "(float[2] x, float[3] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }"
    )
    yield case(
        "default rank", "(float[2] x, float[1,2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }"
    )
    yield case(
        "default type ir 3",
        "(float[2] x, float16[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }",
        ir=3,
        opset=9,
    )
    yield case(
        "initializer annotation shape", f"{XY} <float[4] b = {{1, 2, 3, 4}}, float[3] b> {{ y = Add(x, b) }}"
    )
    yield case("annotation size", f"{XY} <float[3,4] h> {{ h = Abs(x) y = Neg(h) }}")
    yield case("annotation rank", f"{XY} <float[8] h> {{ h = Abs(x) y = Neg(h) }}")
    yield case("output size", "(float[2,4] x) => (float[3,4] y) { y = Neg(x) }")
    yield case("output rank", "(float[2,4] x) => (float[8] y) { y = Neg(x) }")
    yield case("stale batch", "(float[N,4] x) => (float[N,4] y) <float[1,4] h> { h = Abs(x) y = Neg(h) }")
    yield case("stale batch in output", "(float[N,4] x) => (float[1,4] y) { y = Neg(x) }")
    yield case(
        "stale batch, reused buffer",
        "(float[N,4] x) => (float[?,4] y) <float[1,4] a, float[1,4] c> { a = Sin(x) b = ReduceSum(a) k = Concat<axis = 0>(x, x) c = Add(k, b) y = Cos(c) }",
    )
    yield case(
        "stale batch, measured later",
        "(float[N,4] x) => (int64[2] y) <float[1,4] h> { h = Abs(x) k = Neg(h) y = Shape(k) }",
    )
    yield case(
        "stale batch, expanded",
        "(float[N,4] x) => (float[?,4] y) <float[1,4] h, int64[2] s = {1, 4}> { h = Abs(x) e = Expand(h, s) y = Neg(e) }",
    )
    yield case(
        "stale batch, reshaped twice",
        "(float[N,4] x) => (float[?] y) <float[1,4] h, int64[3] s = {-1, 2, 2}, int64[1] t = {-1}> { h = Abs(x) r = Reshape(h, s) y = Reshape(r, t) }",
    )


def kernels():
    def windowed(op, attributes, weights=(("w", [2, 2, 3, 3]),), head=IMAGE, opset=17):
        inputs = "x, w" if "Conv" in op else "x"
        return case(
            f"{op} {attributes} {weights[0][1:] if 'Conv' in op else ''} {head[:14]}",
            f"{head} {{ y = {op}<{attributes}>({inputs}) }}",
            weights=weights,
            opset=opset,
        )

    for op in ("Conv", "ConvTranspose"):
        for attributes in (
            'auto_pad = "SAME_UPPER", dilations = [2, 2]',
            'auto_pad = "SAME_LOWER", dilations = [1, 2]',
            'auto_pad = "VALID", dilations = [1, 1]',
            'auto_pad = "SAME_UPPER", pads = [1, 1, 1, 1]',
            'auto_pad = "VALID", pads = [0, 0, 0, 0]',
            'auto_pad = "SAME"',
            "kernel_shape = [2, 2]",
            "group = 2",
            "pads = [1, 1]",
            "pads = [-1, 0, 0, 0]",
        ):
            yield windowed(op, attributes)
    yield windowed("Conv", "group = 1", [("w", [2, 3, 1, 1])])
    yield windowed("Conv", "group = 1", [("w", [2, 2, 5, 5])])
    yield windowed(
        "ConvInteger",
        'auto_pad = "SAME_UPPER", dilations = [2, 2]',
        [("w", [2, 2, 3, 3], "u1")],
        "(uint8[1,2,4,4] x) => (int32[?,?,?,?] y)",
    )
    for op in ("MaxPool", "AveragePool", "LpPool"):
        for attributes in (
            "pads = [2, 0, 0, 0]",
            "pads = [1, 1, 1, 1]",
            'pads = [2, 2, 2, 2], auto_pad = "VALID"',
            'auto_pad = "SAME_UPPER", dilations = [2, 2]',
            "pads = [2, 2, 2, 2], dilations = [2, 2]",
        ):
            yield windowed(op, f"kernel_shape = [2, 2], {attributes}", opset=19)
    yield windowed(
        "MaxPool", "kernel_shape = [1, 1, 1, 1]", head="(float[1,1,2,2,2,2] x) => (float[?,?,?,?,?,?] y)"
    )
    scalings = [
        "2",
        "2, 2",
        "2, 2, 2",
        "1, 2, 2",
        "1, 1, 2, 2",
        "1, 2, 2, 1",
        "1, 2, 2, 2",
        "2, 1, 2, 2",
        "1, 2, 1, 1",
        "1, 1, 2, 2, 2",
        "1, 2, 2, 2, 2",
        "1, 2, 2, 2, 1",
        "1, 1, 1, 1, 2, 2",
        "1",
        "1, 1, 1, 1, 1, 1",
    ]
    for mode in ("linear", "cubic"):
        for scales in scalings:
            rank = scales.count(",") + 1
            head = f"(float[{','.join('2' * rank)}] x) => (float[{','.join('?' * rank)}] y)"
            yield case(
                f"resize {mode} {scales}",
                f'{head} <float[{rank}] s = {{{scales}}}> {{ y = Resize<mode = "{mode}">(x, "", s) }}',
            )
    yield case(
        "resize sizes",
        f'{IMAGE} <int64[4] s = {{1, 4, 8, 8}}> {{ y = Resize<mode = "linear">(x, "", "", s) }}',
    )
    yield case(
        "resize both",
        f'{IMAGE} <int64[4] z = {{1, 2, 8, 8}}, float[4] s = {{1, 1, 2, 2}}> {{ y = Resize(x, "", s, z) }}',
    )
    yield case(
        "resize mode", f'{IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<mode = "bilinear">(x, "", s) }}'
    )
    yield case(
        "resize antialias",
        f'{IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<antialias = 1>(x, "", s) }}',
        opset=18,
    )
    yield case(
        "resize exclude",
        f'{IMAGE} <float[4] s = {{1, 1, 2, 2}}> {{ y = Resize<mode = "linear", exclude_outside = 1>(x, "", s) }}',
    )
    yield case(
        "upsample shrinks", f"{IMAGE} <float[4] s = {{1, 1, 0.5, 0.5}}> {{ y = Upsample(x, s) }}", opset=9
    )
    yield case("float mod", f"{XY} {{ y = Mod(x, x) }}")
    yield case("lrn even", f"{IMAGE} {{ y = LRN<size = 2>(x) }}")
    yield case("lrn rank 3", "(float[1,2,4] x) => (float[1,2,4] y) { y = LRN<size = 3>(x) }")
    yield case("lp norm 3", f"{XY} {{ y = LpNormalization<p = 3>(x) }}")
    yield case("instance norm rank 2", f"{XY} {{ y = InstanceNormalization(x, w, w) }}", weights=[("w", [4])])
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        weights = [("w", [1, gates * 2, 2]), ("r", [1, gates * 2, 2])]
        yield case(
            f"{op} layout",
            f"(float[1,3,2] x) => (float[?,?,?,?] y) {{ y = {op}<hidden_size = 2, layout = 1>(x, w, r) }}",
            weights=weights,
        )
        doubles = [(*weight, "d") for weight in weights]
        yield case(
            f"{op} double",
            f"(double[1,3,2] x) => (double[?,?,?,?] y) {{ y = {op}<hidden_size = 2>(x, w, r) }}",
            weights=doubles,
        )
    for mode, amount in (("reflect", 3), ("reflect", 4), ("wrap", 1), ("symmetric", 1)):
        yield case(
            f"pad {mode} {amount}",
            f'(float[2,4] x) => (float[2,?] y) <int64[4] p = {{0, {amount}, 0, 0}}> {{ y = Pad<mode = "{mode}">(x, p) }}',
            opset=19,
        )
    yield case(
        "grid sample 5d",
        "(float[1,1,2,2,2] x, float[1,2,2,2,3] g) => (float[1,1,2,2,2] y) { y = GridSample(x, g) }",
        opset=16,
    )
    yield case(
        "grid sample old mode",
        '(float[1,1,2,2] x, float[1,2,2,2] g) => (float[1,1,2,2] y) { y = GridSample<mode = "bilinear">(x, g) }',
        opset=20,
    )
    yield case(
        "half scatter add",
        '(float16[2] x) => (float16[2] y) <int64[1] i = {0}, float16[1] u = {0}> { y = ScatterElements<reduction = "add">(x, i, u) }',
    )
    yield case(
        "half scatter_nd add",
        '(float16[2] x) => (float16[2] y) <int64[1,1] i = {0}, float16[1] u = {0}> { y = ScatterND<reduction = "add">(x, i, u) }',
    )
    yield case("top too many", "(float[2,4] x) => (float[2,?] y) <int64[1] k = {5}> { y, i = TopK(x, k) }")
    yield case("index past the end", "(float[2,4] x) => (float[4] y) <int64 i = {2}> { y = Gather(x, i) }")
    yield case(
        "folded without a kernel", f"{XY} <bool c = {{1}}> {{ w = Where(c, c, c) y = Where(w, x, x) }}"
    )
    yield case("unused without a kernel", "(bool[2] c) => (bool[2] y) { w = Where(c, c, c) y = Not(c) }")
    yield case(
        "identity without a kernel",
        "(int16[2] x) => (int16[2] y) <int16 k = {0}> { a = Identity(x) y = Identity(a) }",
    )


def shapes():
    yield case(
        "reshape count", "(float[2,4] x) => (float[3,3] y) <int64[2] s = {3, 3}> { y = Reshape(x, s) }"
    )
    yield case(
        "reshape remainder", "(float[2,4] x) => (float[3,?] y) <int64[2] s = {3, -1}> { y = Reshape(x, s) }"
    )
    yield case(
        "reshape two unknowns",
        "(float[2,4] x) => (float[?,?] y) <int64[2] s = {-1, -1}> { y = Reshape(x, s) }",
    )
    yield case("matmul", "(float[N,4] x) => (float[N,2] y) { y = MatMul(x, w) }", weights=[("w", [3, 2])])
    yield case("gemm", "(float[N,4] x) => (float[N,2] y) { y = Gemm(x, w) }", weights=[("w", [3, 2])])
    yield case(
        "gemm bias",
        "(float[N,4] x) => (float[N,2] y) { y = Gemm(x, w, b) }",
        weights=[("w", [4, 2]), ("b", [3])],
    )
    yield case("conv bias", f"{IMAGE} {{ y = Conv(x, w, b) }}", weights=[("w", [2, 2, 1, 1]), ("b", [3])])
    yield case("batch norm", f"{IMAGE} {{ y = BatchNormalization(x, b, b, b, b) }}", weights=[("b", [3])])
    yield case("layer norm", f"{XY} {{ y = LayerNormalization(x, b) }}", weights=[("b", [3])])
    yield case("prelu", f"{IMAGE} {{ y = PRelu(x, b) }}", weights=[("b", [2])])
    yield case(
        "concat", "(float[N,4] x) => (float[?,4] y) { y = Concat<axis = 0>(x, w) }", weights=[("w", [1, 3])]
    )
    yield case("squeeze", "(float[2,4] x) => (float[4] y) <int64[1] a = {0}> { y = Squeeze(x, a) }")
    yield case(
        "split sizes",
        "(float[2,4] x) => (float[2,?] y) <int64[2] s = {1, 2}> { y, z = Split<axis = 1>(x, s) }",
    )
    yield case(
        "conflict in a branch", branches("a () => (float[2,4] t) <float[3] w = {1, 2, 3}> { t = Add(x, w) }")
    )
    yield case(
        "conflict after shape arithmetic",
        "(float[2,4] x, float[3] w) => (float[?,?] y) { s = Shape(x) a = Abs(s) r = Reshape(x, a) y = Add(r, w) }",
    )


FAMILIES = (structure, versions, schemas, annotations, kernels, shapes)
