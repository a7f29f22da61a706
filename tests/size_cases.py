"""Small graphs over `x`, of the shape [n, 4], where n is a dynamic dim or the count of a selection."""

import re

import numpy as np
import onnxruntime
from onnx import numpy_helper
from support import parse

CANDIDATES = 12
FUNCTIONS = {
    "I": lambda *numbers: np.array(numbers, np.int64),
    "i": lambda number: np.array(number, np.int64),
    "F": lambda *numbers: np.array(numbers, np.float32),
    "W": lambda *shape: np.arange(np.prod(shape), dtype=np.float32).reshape(shape) / 8,
    "Z": lambda *shape: np.zeros(shape, np.float32),
}
"""In a graph's text, `I[1,2]` is a list of integers, `i[1]` one integer, and `F[1,2]` a list of floats.
`W[2,3]` are weights of that shape, and `Z[2,3]` zeros."""


def with_constants(inputs, nodes, opset):
    stored = []

    def store(match):
        numbers = [float(part) if "." in part else int(part) for part in match[2].split(",")]
        stored.append(numpy_helper.from_array(FUNCTIONS[match[1]](*numbers), f"constant{len(stored)}"))
        return stored[-1].name

    body = re.sub(r"\b([IiFWZ])\[([-\d.,]+)\]", store, nodes)
    model = parse(f"g ({inputs}) => (float[] y) {{ {body} }}", opset)
    model.graph.initializer.extend(stored)
    return model


def on_dim(nodes, opset=17):
    return with_constants("float[n,4] x", nodes, opset)


def on_count(nodes, opset=17):
    select = "on = Greater(scores, F[0]) [select] x = Compress<axis = 0>(rows, on) "
    return with_constants(f"float[{CANDIDATES},4] rows, float[{CANDIDATES}] scores", select + nodes, opset)


def feeds_for(model, size, seed=0):
    rng = np.random.default_rng(seed)
    if model.graph.input[0].name == "x":
        return {"x": rng.random((size, 4), np.float32)}
    scores = np.where(rng.permutation(CANDIDATES) < size, 1, -1).astype(np.float32)
    return {"rows": rng.random((CANDIDATES, 4), np.float32), "scores": scores}


def failing_sizes(model, sizes, level="ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    failing = set()
    for size in sizes:
        try:
            session.run(None, feeds_for(model, size))
        except Exception:
            failing.add(size)
    return failing


LENGTH = "n = Shape<end = 1>(x)"
AS_SIGNAL = "t = Transpose(x) s = Unsqueeze(t, I[0])"
AS_IMAGES = "s = Reshape(x, I[-1,1,2,2])"

NEED_SIZES = {
    "top k": "y, at = TopK<axis = 0>(x, I[5])",
    "top k of all": "f = Reshape(x, I[-1]) y, at = TopK(f, I[9])",
    "index": "y = Gather(x, i[2])",
    "third part": "q = SplitToSequence(x, i[2]) y = SequenceAt(q, i[2])",
    "last but one": "y = Gather(x, I[-2])",
    "tuples": "at = Reshape(I[0,1,3,2], I[2,2]) y = GatherND(x, at)",
    "scattered rows": "at = Reshape(I[3], I[1,1]) y = ScatterND(x, at, W[1,4])",
    "convolutions": f"{AS_SIGNAL} c = Conv<strides = [2]>(s, W[1,4,3]) y = Conv(c, W[1,1,3])",
    "reflection": 'y = Pad<mode = "reflect">(x, I[3,0,1,0])',
    "crop": "y = Pad(x, I[-2,0,-2,0])",
    "elements": "at = Reshape(I[0,1,2], I[3,1]) t = Transpose(x) u = Transpose(at) y = GatherElements(t, u)",
    "stft": "s = Slice(x, I[0], I[1], I[1]) u = Unsqueeze(s, I[0]) y = STFT(u, i[2], W[8])",
    "after the first": "s = Slice(x, I[1], I[99]) a = ArgMax(s) y = Cast<to = 1>(a)",
}
BAKED = {
    "split": "y, z = Split(x, I[2,4])",
    "split whole": "y = Split(x, I[5])",
    "sequence": "q = SplitToSequence(x, I[2,3]) y = SequenceAt(q, i[0])",
    "squeeze": "y = Squeeze(x, I[0])",
    "expand": "y = Expand(x, I[2,5,4])",
    "expand zeros": "s = Shape(x) y = Expand(Z[5,4], s)",
    "reshape": "y = Reshape(x, I[5,2,2])",
    "reshape, partly computed": "w = Shape<start = 1>(x) to = Concat<axis = 0>(I[1,5], w) y = Reshape(x, to)",
    "beside zeros": "y = Concat<axis = 1>(Z[5,1], x)",
    "added zeros": "y = Add(x, Z[5,4])",
    "added table": "y = Add(x, W[5,4])",
    "first state": 's = Unsqueeze(x, I[0]) y = RNN<hidden_size = 2>(s, W[1,2,4], W[1,2,2], "", "", Z[1,3,2])',
    "updates": "at = Reshape(I[0,1,2], I[3,1]) y = ScatterND(W[5,4], at, x)",
    "sampled": f"{AS_IMAGES} y = GridSample(s, Z[3,2,2,2])",
    "regions": "y = RoiAlign(W[1,1,4,4], x, I[0,0,0])",
    "boxes": "b = Unsqueeze(x, I[0]) k = NonMaxSuppression(b, W[1,1,6], I[2]) y = Cast<to = 1>(k)",
    "norm": "y = LayerNormalization<axis = 0>(x, W[3,4])",
    "batched product": "s = Reshape(x, I[-1,2,2]) y = MatMul(s, W[3,2,2])",
    "resize": f'{AS_IMAGES} y = Resize<mode = "linear">(s, "", "", I[2,1,4,4])',
    "class token": "c = Concat<axis = 0>(W[1,4], x) s = Transpose(c) y = MatMul(s, W[7,2])",
}
CAPPED = {
    "table": f"{LENGTH} p = Slice(W[9,4], I[0], n) y = Concat<axis = 1>(x, p)",
    "table from its end": f"{LENGTH} m = Neg(n) p = Slice(W[9,4], m, I[99]) y = Concat<axis = 1>(x, p)",
    "positions": f"{LENGTH} m = Squeeze(n, I[0]) at = Range(i[0], m, i[1]) p = Gather(W[7,4], at) "
    "y = Concat<axis = 1>(x, p)",
}
MULTIPLES = {
    "halves": "y, z = Split(x)",
    "windows": f"{LENGTH} m = Div(n, I[3]) to = Concat<axis = 0>(m, I[3,4]) y = Reshape(x, to)",
}
NEED_SOMETHING = {
    "first": "y = Gather(x, i[0])",
    "best": "a = ArgMax(x) y = Cast<to = 1>(a)",
    "copied beside -1": "y = Reshape(x, I[0,-1,2])",
    "computed beside -1": f"{LENGTH} to = Concat<axis = 0>(n, I[-1]) y = Reshape(x, to)",
    "zero copies": "s = Shape(x) to = Concat<axis = 0>(I[1], s) y = Reshape(x, to)",
    "edge": 'y = Pad<mode = "edge">(x, I[1,0,0,0])',
    "pooled": f"{AS_SIGNAL} y = GlobalMaxPool(s)",
    "stretched": 'y = Resize(x, "", "", I[5,4])',
    "first of the unique": "u = Unique(x) y = Gather(u, i[0])",
}
SQUEEZED = {
    name: f"wide = Unsqueeze(x, I[2]) s = Squeeze(wide) {nodes}"
    for name, nodes in {
        "softmax": "y = Softmax<axis = 1>(s)",
        "transpose": "r = Relu(s) y = Transpose<perm = [1, 0]>(r)",
        "concat": "y = Concat<axis = 0>(s, W[2,4])",
        "reduce": "y = ReduceSum(s, I[1])",
        "slice": "y = Slice(s, I[0], I[2], I[1])",
        "measured": "d = Shape(s) w = Gather(d, i[1]) y = Cast<to = 1>(w)",
    }.items()
}
HEALTHY = {
    "k limited": f"{LENGTH} k = Min(n, I[5]) y, at = TopK<axis = 0>(x, k)",
    "k chosen": f"{LENGTH} few = Less(n, I[5]) k = Where(few, n, I[5]) y, at = TopK<axis = 0>(x, k)",
    "row appended": "c = Concat<axis = 0>(x, Z[1,4]) y = Gather(c, i[0])",
    "padded to windows": f"""{LENGTH} m = Neg(n) r = Mod(m, I[3]) p = Concat<axis = 0>(I[0,0], r, I[0])
        c = Pad(x, p) y = Reshape(c, I[-1,3,4])""",
    "last row first": "c = Concat<axis = 0>(x, Z[2,4]) l = Slice(c, I[-1], I[2147483647]) a = Add(l, c) y = Gather(a, i[1])",
    "greatest": "y = ReduceMax<axes = [0]>(x)",
    "one size computed": f"{LENGTH} t = Transpose(x) to = Concat<axis = 0>(I[2,2], n) y = Reshape(t, to)",
    "guarded": """n = Size(x) some = Greater(n, i[0]) y = If(some) <
        then_branch = a () => (float[] u) { u = Gather(x, i[0]) }, else_branch = b () => (float[] v) { v = Identity(Z[4]) }>""",
    "a vector for Gemm": "wide = Unsqueeze(x, I[2]) s = Squeeze(wide) y = Gemm(s, W[4,2])",
}  # fmt: skip
