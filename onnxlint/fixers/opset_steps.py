"""What changed in the meaning of an op from one of its versions to the next, and how a node makes up for it.

A step that is neither here nor among the plain ones is refused, so a newer onnx package adds none unseen.
Where ONNX Runtime has one kernel for both versions, its behaviour counts, and else the text of ONNX.
"""

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.ranges import Range
from onnxlint.fixers import early_steps  # noqa: F401 - it registers its steps
from onnxlint.fixers.building import Builder
from onnxlint.fixers.explicit_attributes import window_counts
from onnxlint.fixers.plain_steps import is_plain
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.spelling import REDUCTIONS
from onnxlint.fixers.step import CHANGES, Step, at
from onnxlint.text import quote

_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def take(step: Step, op_type: str, version: int) -> None:
    """Across the step that leads to this version of the op, in either direction."""
    if change := CHANGES.get((op_type, version)):
        change(step)
    else:
        require(is_plain(op_type, version), f"a known step to version {version} of {op_type}")


@at(10, "ThresholdedRelu")
@at(11, "If", "Loop", "Scan")
@at(17, "LayerNormalization")
def _only_upward(step: Step) -> None:
    """The earlier version takes less, or is ONNX Runtime's own and no part of ONNX."""
    require(step.is_upward, "a newer opset")


@at(11, "Clip")
def _ordered_bounds(step: Step) -> None:
    low, high = (step.facts.flow.scalar(step.node.input(position)) for position in (1, 2))
    require(low is None or high is None or low <= high, "bounds in order")


@at(11, "Gemm")
def _required_bias(step: Step) -> None:
    dtype = step.facts.types.dtype(step.node.input(0))
    if step.spelling.input(2) is None and dtype in dtypes.BY_WIDTH:
        step.spelling.set_input(2, dtypes.convert(np.zeros(1), dtype))


@at(11, "Resize")
def _resize_coordinates(step: Step) -> None:
    require(step.is_upward, "a newer opset")
    spelling = step.spelling
    if step.node.is_op("Resize") and spelling.get("mode", "nearest") == "nearest":
        scales = step.facts.flow.constant(step.node.input(1))
        require(
            scales is not None and (scales >= 1).all(), "constant scales that do not shrink"
        )  # opset 10 rounds up where it shrinks
    spelling.set_input(2, spelling.input(1))
    spelling.set_input(1, np.zeros(0, np.float32))
    spelling.set("coordinate_transformation_mode", "asymmetric")
    spelling.set("nearest_mode", "floor")


@at(12, "Constant")
def _constant_as_tensor(step: Step) -> None:
    spelled = [name for name in step.spelling.attributes if name.startswith("value_")]
    if spelled and (tensor := step.facts.constants.tensor(step.node.output())) is not None:
        step.spelling.set(spelled[0], None)
        step.spelling.set("value", tensor)


@at(13, "Resize")
def _resize_operands(step: Step) -> None:
    spelling = step.spelling
    if not step.is_upward:
        for position in (1, 2):
            if spelling.input(position) is None:
                spelling.set_input(position, np.zeros(0, np.float32))
        return
    require(
        spelling.get("coordinate_transformation_mode") != "tf_half_pixel_for_nn",
        "another mode than tf_half_pixel_for_nn",
    )
    if spelling.input(3) is not None:
        require(step.facts.shapes.static(step.node.input(2)) == (0,), "empty scales beside its sizes")
        spelling.set_input(2, None)


@at(13, "QuantizeLinear", "DequantizeLinear")
def _one_scale(step: Step) -> None:
    if not step.is_upward:
        require(step.facts.shapes.static(step.node.input(1)) in ((), (1,)), "one scale")
        step.spelling.set("axis", None)


@at(13, "Softmax", "LogSoftmax", "Hardmax")
def _softmax_axis(step: Step) -> None:
    """Before opset 13 it works on all the dims from `axis` on, and after on that one alone."""
    node, shape = step.node, step.facts.shapes.of(step.node.input(0))
    axis = step.spelling.get("axis", 1 if step.is_upward else -1)
    if axis == -1 or (shape and all(size == 1 for size in shape[axis:][1:])):
        step.spelling.set("axis", axis)
        return
    data = node.proto.input[0]

    def flattened(build: Builder) -> str:
        result = build.op(node.op_type, build.op("Flatten", data, axis=axis), axis=1)
        return build.op("Reshape", result, build.op("Shape", data), allowzero=1 if step.opset > 13 else None)

    def moved_last(build: Builder) -> str:
        order = list(range(len(shape or ())))
        order[axis], order[-1] = order[-1], order[axis]
        result = build.op(node.op_type, build.op("Transpose", data, perm=order), axis=len(order) - 1)
        return build.op("Transpose", result, perm=order)

    if not step.is_upward:
        require(shape and -len(shape) <= axis < len(shape), "an axis within a proven rank")
    elif step.opset == 13:
        # Its Reshape takes a size of 0 for a copy, which is right only for a batch that Flatten keeps apart.
        sizes = shape and (shape[1:] if axis % len(shape) else shape)
        require(sizes and all(isinstance(size, int) and size > 0 for size in sizes), "static sizes above 0")
    step.spelling.replace_by(flattened if step.is_upward else moved_last)


@at(13, "ReduceSum")
@at(18, *(op_type for op_type in REDUCTIONS if op_type != "ReduceSum"))
def _reduction_with_axes(step: Step) -> None:
    axes = step.facts.flow.constant(step.node.input(1))
    if axes is not None and axes.size:
        step.spelling.set("noop_with_empty_axes", None)


@at(14, "BatchNormalization")
def _inference_only(step: Step) -> None:
    require(len(step.node.outputs) == 1, "one output")


@at(14, "Reshape")
def _shape_without_zero(step: Step) -> None:
    sizes = step.facts.flow.constant(step.node.input(1)) if step.spelling.get("allowzero") else None
    if sizes is not None and sizes.all():
        step.spelling.set("allowzero", None)


@at(16, "RoiAlign")
def _roi_coordinates(step: Step) -> None:
    if step.is_upward:
        step.spelling.set("coordinate_transformation_mode", "output_half_pixel")
    else:
        require(
            step.spelling.get("coordinate_transformation_mode") == "output_half_pixel", "output_half_pixel"
        )


@at(18, "ScatterElements", "ScatterND")
def _without_extremes(step: Step) -> None:
    require(
        step.is_upward or step.spelling.get("reduction") not in ("max", "min"),
        "another reduction than max or min",
    )


@at(19, "Pad")
def _without_wrapping(step: Step) -> None:
    require(step.is_upward or step.spelling.get("mode") != "wrap", "another mode than wrap")


@at(19, "Resize")
def _without_symmetry(step: Step) -> None:
    require(
        step.is_upward or step.spelling.get("coordinate_transformation_mode") != "half_pixel_symmetric",
        "another mode than half_pixel_symmetric",
    )


@at(19, "AveragePool")
def _overhanging_average(step: Step) -> None:
    """ONNX Runtime's two kernels differ, by release, in whether they count what lies past the padding."""
    if step.spelling.get("ceil_mode") and step.spelling.get("count_include_pad"):
        counts = window_counts(step.facts, step.node)
        has_no_overhang = counts and all(count.rounded_up == count.rounded_down for count in counts)
        require(
            has_no_overhang or set(step.spelling.get("strides", [1])) == {1},
            "no window that overhangs the padding",
        )


@at(20, "DFT")
def _dft_axis(step: Step) -> None:
    if step.spelling.input(2) is None:
        step.spelling.set("axis", step.spelling.get("axis", 1 if step.is_upward else -2))


@at(20, "GridSample")
def _grid_modes(step: Step) -> None:
    require(step.is_upward or 4 in (step.rank(0), step.rank(1)), "rank 4")
    names = _GRID_MODES if step.is_upward else {new: old for old, new in _GRID_MODES.items()}
    if (mode := step.spelling.get("mode")) in names:
        step.spelling.set("mode", names[mode])


@at(21, "QuantizeLinear")
def _type_by_zero_point(step: Step) -> None:
    if step.node.input(2) or step.facts.types.dtype(step.node.output()) == "uint8":
        step.spelling.set("output_dtype", None)


@at(22, "MaxPool", "AveragePool", "LpPool")
def _last_window(step: Step) -> None:
    """From opset 22, a window that would start in the padding at the end is left out."""
    spelling, kernel = step.spelling, step.spelling.get("kernel_shape", [])
    if not spelling.get("ceil_mode") or spelling.get("auto_pad", "NOTSET").startswith("SAME"):
        return
    if counts := window_counts(step.facts, step.node):
        if any(count.kept != count.rounded_up for count in counts):
            require(
                not step.is_upward and all(count.kept == count.rounded_down for count in counts),
                "the same windows at both opsets",
            )
            spelling.set("ceil_mode", None)
        return
    ones = [1] * len(kernel)
    ends = spelling.get("pads", [0] * 2 * len(kernel))[len(kernel) :]
    axes = zip(kernel, spelling.get("strides", ones), spelling.get("dilations", ones), ends, strict=False)
    if any(end + stride > (length - 1) * dilation + 1 for length, stride, dilation, end in axes):
        spelling.conditions.append(f"no window of {step.node} starts in its padding")


@at(23, "DequantizeLinear")
def _type_by_scale(step: Step) -> None:
    if step.facts.types.dtype(step.node.output()) == step.facts.types.dtype(step.node.input(1)):
        step.spelling.set("output_dtype", None)


@at(24, "Cast", "CastLike", "QuantizeLinear")
def _saturated_infinity(step: Step) -> None:
    """From opset 24, infinity saturates in the float8 types that have none. Before, it became NaN."""
    data, result = step.node.input(0), step.facts.types.dtype(step.node.output()) or ""
    is_affected = result.endswith("fnuz") and step.spelling.get("saturate", 1) and not step.is_upward
    if is_affected and data and not step.facts.ranges.of(data).is_finite:
        step.spelling.conditions.append(f"{quote(data.name)} is finite")


@at(24, "Attention")
def _short_mask(step: Step) -> None:
    """From opset 24, a mask that is shorter than the keys is padded. Before, one of length 1 is repeated."""
    if step.node.input(3):
        mask, keys = (step.facts.shapes.of(step.node.input(position)) for position in (3, 1))
        past = step.facts.shapes.of(step.node.input(4)) if step.node.input(4) else (0, 0)
        lengths = [*(mask or ())[-1:], *(keys or ())[-2:-1], *(past or ())[-2:-1]]
        known = [length for length in lengths if isinstance(length, int)]
        require(len(known) == 3 and known[0] == known[1] + known[2], "a mask as long as the keys")


@at(28, "Mod")
def _floored_remainder(step: Step) -> None:
    dtype = step.facts.types.dtype(step.node.input(0))
    if step.spelling.get("fmod") or dtype in dtypes.INTEGERS:
        return
    require(
        dtype in dtypes.FLOATS and not step.is_upward and step.opset >= 10,
        "floats, and an older opset from 10 on",
    )
    dividend, divisor = step.node.proto.input

    def make(build: Builder) -> str:
        rest = build.op("Mod", dividend, divisor, fmod=1)
        signs = build.op("Mul", build.op("Sign", rest), build.op("Sign", divisor))
        has_other_sign = build.op("Less", signs, build.constant(0, dtype))
        return build.op("Where", has_other_sign, build.op("Add", rest, divisor), rest)

    step.spelling.replace_by(make)


@at(28, "BitShift")
def _long_shift(step: Step) -> None:
    """Before opset 28, a shift by the whole width or more was undefined."""
    amount = step.node.input(1)
    bits = dtypes.bytes_of(step.facts.types.dtype(amount), 8) or 8
    if amount and not step.is_upward and not Range(0, bits - 1).covers(step.facts.ranges.of(amount)):
        step.spelling.conditions.append(f"{quote(amount.name)} is less than {bits}")


@at(29, "ScatterElements")
def _without_mean(step: Step) -> None:
    require(step.is_upward or step.spelling.get("reduction") != "mean", "another reduction than mean")


@at(29, "GatherND")
def _wide_indices(step: Step) -> None:
    if step.facts.types.dtype(step.node.input(1)) == "int32":
        name = step.node.proto.input[1]
        step.spelling.set_input(1, lambda build: build.cast(name, "int64"))


@at(29, "ScatterND")
def _scatter_of_slices(step: Step) -> None:
    _without_mean(step)
    _wide_indices(step)


@at(29, "Gemm")
def _matrix_only(step: Step) -> None:
    require(step.is_upward or step.rank(0) == 2, "a matrix")


@at(4, "LabelEncoder")
def _plain_keys(step: Step) -> None:
    """Version 4 settled what repeated keys and NaN mean."""
    for name in ("keys_floats", "keys_int64s", "keys_strings"):
        keys = step.spelling.get(name, [])
        require(
            len(set(keys)) == len(keys) and all(key == key for key in keys), "no repeated key, and no NaN"
        )
