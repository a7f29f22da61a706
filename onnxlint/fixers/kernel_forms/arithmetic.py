"""Forms of the elementwise ops and the reductions."""

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents import workarounds
from onnxlint.fixers.equivalents.arithmetic import reduced_axes
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.fixers.spelling import REDUCTIONS

_OF_ONE_ELEMENT = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log"}
_OF_NO_ELEMENT = {
    **dict.fromkeys(("ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare"), 0),
    **dict.fromkeys(("ReduceMax", "ReduceLogSum", "ReduceLogSumExp"), -np.inf),
    "ReduceMin": np.inf,
    "ReduceProd": 1,
}

product_of_nothing = kernel_form("Gemm", "MatMul")(workarounds.without_empty_inputs)


def _chosen(site: Site, comparison: str, one: str, other: str) -> str:
    return site.op("Where", site.op(comparison, one, other), one, other)


@kernel_form("Min", "Max", "Clip", "Sign")
@form("comparisons and Where")
def by_comparisons(site: Site) -> str:
    """Precondition: int64, which has no NaN."""
    require(site.dtype == "int64" and site.opset >= 9, "int64, and opset 9")
    op_type, result = site.node.op_type, site.x
    if op_type == "Sign":
        above, below = (site.op(name, site.x, site.number(0)) for name in ("Greater", "Less"))
        return site.op("Sub", site.cast(above, "int64"), site.cast(below, "int64"))
    for position in filter(site.has, range(1, len(site.inputs))):
        keeps_smaller = op_type == "Min" or (op_type == "Clip" and position == 2)
        result = _chosen(site, "Less" if keeps_smaller else "Greater", result, site.inputs[position])
    return result


@kernel_form("ReduceMax", "ReduceMin")
@form("TopK")
def by_top_k(site: Site) -> str:
    """Precondition: int64 of a known rank, and constant axes that hold an element."""
    require(site.dtype == "int64" and site.opset >= 11, "int64, and opset 11")
    axes, result, largest = reduced_axes(site), site.x, int(site.node.op_type == "ReduceMax")
    for axis in axes:
        if site.dims()[axis] is None:  # it may be empty, and TopK needs an element
            pads = [0] * 2 * site.rank
            pads[axis] = 1
            result = site.pad(result, pads, np.array(dtypes.INTEGERS["int64"][1 - largest], np.int64))
        require(site.dims()[axis] != 0, "axes that are not empty")
        result = site.ops("TopK", 2, result, site.ints([1]), axis=axis, largest=largest)[0]
    return result if site.get("keepdims", 1) else site.squeeze(result, axes)


@kernel_form("Mod")
@form("Div, Mul and Sub")
def remainder_by_division(site: Site) -> str:
    """Precondition: fmod=1 on int32 or int64, whose Div rounds towards zero."""
    require(site.get("fmod") and site.dtype in ("int32", "int64"), "fmod=1 on int32 or int64")
    return site.op("Sub", site.x, site.op("Mul", site.op("Div", *site.inputs), site.inputs[1]))


@kernel_form("Pow")
@form("multiplications")
def power_by_squaring(site: Site) -> str:
    """Precondition: integers, and one constant exponent above 0."""
    exponent = site.array(1)
    require(
        site.dtype in ("int32", "int64") and exponent.size == 1 and exponent.ndim <= site.rank,
        "integers, and one exponent that adds no dims",
    )
    require(exponent.dtype.kind in "iu" and exponent.item() > 0, "a whole exponent above 0")
    result = site.x
    for bit in f"{exponent.item():b}"[1:]:
        result = site.op("Mul", result, result)
        if bit == "1":
            result = site.op("Mul", result, site.x)
    return result


@kernel_form("BitShift")
@form("two shifts, each by less than the width")
def in_two_shifts(site: Site) -> str:
    """Precondition: constant amounts, and an unsigned type."""
    amounts = site.array(1)
    require(amounts.dtype.kind == "u", "unsigned amounts")
    most = 8 * amounts.itemsize - 1
    once = site.same_op(site.x, site.constant(np.minimum(amounts, most), site.dtype))
    return site.same_op(once, site.constant(amounts > most, site.dtype))


@kernel_form(*REDUCTIONS)
@form("what it does to each element")
def elementwise(site: Site) -> str:
    """Precondition: noop_with_empty_axes=1, and no axes."""
    require(
        site.get("noop_with_empty_axes") and (not site.has(1) or site.dims(1) == [0]),
        "noop_with_empty_axes=1, and no axes",
    )
    if site.node.op_type == "ReduceSumSquare":
        return site.op("Mul", site.x, site.x)
    return site.op(_OF_ONE_ELEMENT.get(site.node.op_type, "Identity"), site.x)


@kernel_form(*REDUCTIONS, "ArgMax", "ArgMin")
@form("the same op with its axes counted from the front")
def with_axes_from_the_front(site: Site) -> str:
    """Precondition: a known rank, and constant axes."""
    if site.node.op_type.startswith("Arg"):
        return site.same_op(site.x, axis=site.axis())
    return site.reduce(site.node.op_type, site.x, reduced_axes(site), site.get("keepdims", 1))


@kernel_form(*_OF_NO_ELEMENT)
@form("the constant that it gives for an empty set")
def reduction_of_nothing(site: Site) -> str:
    """Precondition: floats or bools, a reduced axis of size 0, and a result of a static shape."""
    require(
        (site.is_float or site.dtype == "bool") and any(site.dims()[a] == 0 for a in reduced_axes(site)),
        "floats or bools, and a reduced axis of size 0",
    )
    shape, value = site.dims_of(site.node.output()), _OF_NO_ELEMENT[site.node.op_type]
    require(None not in shape, "a result of a static shape")
    fill = site.constant(value > 0 if site.dtype == "bool" else value, site.dtype)
    return site.op("Expand", fill, site.ints([size or 0 for size in shape]))


@kernel_form("ReduceSum", "ReduceMean")
@form("the same op in double")
def summed_in_double(site: Site) -> str:
    """Precondition: float32."""
    require(site.dtype == "float", "float32")
    return site.cast(site.same_op(site.cast(site.x, "double"), *site.inputs[1:]), "float")


@kernel_form("ReduceSum")
@form("the last element of a CumSum")
def by_running_sums(site: Site) -> str:
    """Precondition: int64 of a known rank, and constant axes."""
    require(site.dtype == "int64" and site.opset >= 11, "int64, and opset 11")
    axes, result = reduced_axes(site), site.x
    for axis in axes:
        pads = [0] * 2 * site.rank
        pads[axis] = 1  # so that an empty axis has a last element too
        sums = site.op("CumSum", site.pad(result, pads, np.array(0, np.int64)), site.ints(axis))
        result = site.op("Gather", sums, site.ints([-1]), axis=axis)
    return result if site.get("keepdims", 1) else site.squeeze(result, axes)
