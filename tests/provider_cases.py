"""Small valid models on both sides of each boundary where OpenVINO, QNN or WebGPU goes wrong."""

import itertools

import numpy as np
from onnx import numpy_helper
from support import parse


def case(name, inputs, body, constants="", opset=17, outputs="float[] y", **weights):
    model = parse(
        f"g ({inputs}) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {body} }}", opset=opset, ir=9
    )
    for weight, shape in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(np.random.default_rng(0).standard_normal(shape, np.float32), weight)
        )
    return name, model


def convolutions():
    for op, rank, group in itertools.product(("Conv", "ConvTranspose"), (1, 2, 3, 4), (1, 2)):
        shape = (4, 2 // group) if op == "Conv" else (2, 2)
        yield case(
            f"{op} {rank}-D group {group}",
            f"float{[1, 2, *[4, 3, 5, 3][:rank]]} x",
            f"y = {op}<group = {group}>(x, w, b)",
            w=(*shape, *[2] * rank),
            b=(4 if op == "Conv" else 2 * group,),
        )
    yield case(
        "Conv 4-D strided",
        "float[2,2,5,3,4,3] x",
        "y = Conv<strides = [2,1,2,1], pads = [1,0,1,0,1,0,0,1], dilations = [2,1,1,1]>(x, w)",
        w=(3, 2, 2, 2, 2, 2),
    )
    yield case(
        "ConvTranspose 3-D strided",
        "float[1,2,3,3,3] x",
        "y = ConvTranspose<strides = [2,2,2], pads = [1,0,1,1,0,0], output_padding = [1,0,0]>(x, w)",
        w=(2, 3, 3, 2, 3),
    )
    for size, mode in itertools.product((15, 16, 17, 18), ("NOTSET", "SAME_UPPER", "SAME_LOWER")):
        yield case(
            f"output_shape {size} {mode}",
            "float[1,3,8,8] x",
            f'y = ConvTranspose<output_shape = [{size}, {size}], strides = [2, 2], auto_pad = "{mode}">(x, w)',
            w=(3, 2, 3, 3),
        )
    yield case(
        "output_shape 1-D",
        "float[1,3,8] x",
        "y = ConvTranspose<output_shape = [16], strides = [2]>(x, w)",
        w=(3, 2, 3),
    )
    for mode in ("SAME_UPPER", "SAME_LOWER"):
        yield case(
            f"transposed {mode}",
            "float[1,3,8,8] x",
            f'y = ConvTranspose<strides = [2, 2], auto_pad = "{mode}">(x, w)',
            w=(3, 2, 3, 3),
        )


def pools():
    for rank, order in itertools.product((1, 2, 3), (0, 1)):
        yield case(
            f"indices {rank}-D order {order}",
            f"float{[1, 2, *[4, 5, 3][:rank]]} x",
            f"y, i = MaxPool<kernel_shape = {[2] * rank}, storage_order = {order}>(x)",
            outputs="float[] y, int64[] i",
        )
    yield case("indices unused", "float[1,2,4,4] x", "y, i = MaxPool<kernel_shape = [2, 2]>(x)")
    yield case(
        "indices padded",
        "float[2,2,5,5] x",
        "y, i = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        outputs="float[] y, int64[] i",
    )
    yield case(
        "storage_order alone", "float[1,2,4,4] x", "y = MaxPool<kernel_shape = [2, 2], storage_order = 1>(x)"
    )


def borders():
    for op, (size, kernel, pad) in itertools.product(
        ("MaxPool", "AveragePool"), [(2, 3, 1), (5, 3, 0), (6, 2, 0), (4, 3, 0)]
    ):
        yield case(
            f"{op} ceil {size} {kernel} {pad}",
            f"float[1,2,{size},{size}] x",
            f"y = {op}<kernel_shape = {[kernel] * 2}, strides = [3, 3], pads = {[pad] * 4}, ceil_mode = 1>(x)",
        )
    for (kernel, pad, size), counted in itertools.product(
        [(3, 1, 6), (3, 1, 2), (3, 2, 6), (5, 2, 5), (2, 1, 6)], (0, 1)
    ):
        yield case(
            f"average {kernel} pad {pad} on {size} counted {counted}",
            f"float[1,2,{size},{size}] x",
            f"y = AveragePool<kernel_shape = {[kernel] * 2}, pads = {[pad] * 4}, count_include_pad = {counted}>(x)",
        )
    for op, mode, kernel in itertools.product(
        ("AveragePool", "MaxPool"), ("SAME_UPPER", "SAME_LOWER"), (2, 3)
    ):
        yield case(
            f"{op} {mode} {kernel}",
            "float[1,3,32,32] x",
            f'y = {op}<kernel_shape = {[kernel] * 2}, auto_pad = "{mode}">(x)',
        )
    for extra in (0, 1):
        yield case(
            f"output_padding {extra}",
            "float[1,2,3,3] x",
            f"y = ConvTranspose<strides = [3, 2], output_padding = [{extra}, {extra}]>(x, w)",
            w=(2, 2, 3, 3),
        )
    yield case(
        "output_padding within the pads",
        "float[1,2,3,3] x",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, w)",
        w=(2, 2, 3, 3),
    )
    for scales in ("1, 2, 1, 1", "2, 1, 2, 2"):
        yield case(
            f"Resize {scales}", "float[1,2,4,4] x", 'y = Resize(x, "", s)', f"float[4] s = {{{scales}}}"
        )
    for fill in (0, 0.5):
        yield case(
            f"Pad {fill} before Conv",
            "float[1,2,4,4] x",
            "p = Pad(x, k, v) y = Conv<pads = [1, 1, 1, 1]>(p, w)",
            f"int64[8] k = {{0, 0, 1, 0, 0, 0, 1, 0}}, float v = {{{fill}}}",
            w=(2, 2, 3, 3),
        )


def fusions():
    for op, (shape, joined, axis, keeps) in itertools.product(
        ("ReduceMax", "ReduceMin", "ReduceSum"),
        [
            ([2, 6], "x, z", 1, 1),
            ([2, 6], "x, z", 1, 0),
            ([2, 6], "x, z", 0, 1),
            ([2, 1], "x, z", 1, 1),
            ([2, 6], "x, z, x", 1, 1),
        ],
    ):
        yield case(
            f"Concat {op} {shape} {joined} {axis} {keeps}",
            f"float{shape} x, float{shape} z",
            f"c = Concat<axis = 1>({joined}) y = {op}<keepdims = {keeps}>(c, k)",
            f"int64[1] k = {{{axis}}}",
            opset=18,
        )
    for op in ("Max", "Sum"):
        yield case(f"{op} of one input", "float[2,4] x", f"y = {op}(x)")


def scatters():
    for reduction in ("none", "add", "mul", "max", "min"):
        yield case(
            f"ScatterND {reduction}",
            "float[4,2] x, float[2,2] u",
            f'y = ScatterND<reduction = "{reduction}">(x, i, u)',
            f"int64[2,1] i = {{1, {1 + (reduction == 'none')}}}",
            opset=18,
        )
        yield case(
            f"ScatterElements {reduction}",
            "float[4] x, float[2] u",
            f'y = ScatterElements<reduction = "{reduction}">(x, i, u)',
            f"int64[2] i = {{1, {1 + (reduction == 'none')}}}",
            opset=18,
        )


def softmaxes():
    for op, opset, (shape, axis) in itertools.product(
        ("Softmax", "LogSoftmax", "Hardmax"),
        (9, 11, 13),
        [([2, 3, 4], 1), ([2, 3, 4], 0), ([2, 3, 4], 2), ([2, 3, 1, 1], 1), ([2, 3], 1)],
    ):
        yield case(
            f"{op} {opset} {shape} {axis}", f"float{shape} x", f"y = {op}<axis = {axis}>(x)", opset=opset
        )


def empties():
    bodies = [
        "Relu(x)",
        "Add(x, x)",
        "Transpose(x)",
        "Softmax(x)",
        "ReduceSum(x)",
        "ReduceSum(x, one)",
        "ReduceSum(x, zero)",
        "ReduceMax<axes = [1]>(x)",
        "ReduceMax<axes = [0]>(x)",
        "ReduceProd<axes = [0]>(x)",
        "MatMul(x, w)",
        "Gemm(x, w)",
        "Concat<axis = 0>(x, z)",
        "Concat<axis = 0>(z, x, z)",
        "Concat<axis = 0>(x, x)",
        "Gemm<transA = 1>(x, x)",
        "Unsqueeze(x, one)",
        "Gather<axis = 1>(x, one)",
    ]
    for body in bodies:
        yield case(
            f"empty {body}",
            "float[0,3] x, float[2,3] z",
            f"y = {body}",
            "int64[1] zero = {0}, int64[1] one = {1}",
            w=(3, 2),
        )
    for left in ([2, 0], [4, 2, 0]):
        yield case(f"empty inner {left}", f"float{left} x, float[0,3] z", "y = MatMul(x, z)")
    yield case("empty constant", "float[2,3] x", "y = Concat<axis = 0>(x, w)", w=(0, 3))


def samplers():
    for rank, mode in itertools.product((2, 3), ("linear", "nearest")):
        yield case(
            f"GridSample {rank}-D {mode}",
            f"float{[1, 2, *[3, 4, 5][:rank]]} x, float{[1, *[2] * rank, rank]} g",
            f'y = GridSample<mode = "{mode}">(x, g)',
            opset=20,
        )
    for mode, scale, smooth in itertools.product(("linear", "cubic"), (0.5, 2), (0, 1)):
        yield case(
            f"Resize {mode} {scale} antialias {smooth}",
            "float[1,3,8,8] x",
            f'y = Resize<mode = "{mode}", antialias = {smooth}>(x, "", s)',
            f"float[4] s = {{1, 1, {scale}, {scale}}}",
            opset=18,
        )


def wide_nodes():
    for count in (6, 7, 8, 9, 10, 11, 16, 40):
        names = [f"y{n}" for n in range(count)]
        yield case(
            f"Split {count}",
            f"float[{count},2] x",
            f"{', '.join(names)} = Split<num_outputs = {count}>(x)",
            opset=18,
            outputs=", ".join(f"float[] {name}" for name in names),
        )
        for op in ("Sum", "Max") if count > 11 else ():
            yield case(
                f"{op} {count}",
                ", ".join(f"float[2] {name}" for name in names),
                f"y = {op}({', '.join(names)})",
            )


def integers():
    for body in (
        "Add(x, k)",
        "Mul(x, k)",
        "Concat<axis = 0>(x, k)",
        "Gather(k, x)",
        "Min(x, k)",
        "Mod(x, k)",
    ):
        for number in (7, 2**40 + 5):
            yield case(
                f"int64 {body} {number}",
                "int64[2] x",
                f"y = {body}",
                f"int64[2] k = {{{number}, {number}}}",
                outputs="int64[] y",
            )
    yield case(
        "int64 Slice end",
        "float[6,3] x",
        "y = Slice(x, s, e)",
        f"int64[1] s = {{1}}, int64[1] e = {{{2**63 - 1}}}",
    )


def dynamic():
    yield case("dynamic batch", "float[batch,3,8,8] x", "c = Conv(x, w) y = Relu(c)", w=(4, 3, 3, 3))


FAMILIES = (
    convolutions,
    pools,
    borders,
    fusions,
    scatters,
    softmaxes,
    empties,
    samplers,
    wide_nodes,
    integers,
    dynamic,
)
