"""Forms of the quantized ops, for scales and zero points that their kernels do not take."""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Bound, Repair, cast_around
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.model.graph import Node

_ONE_STEP = "a result may round the other way"


def _by_row(site: Site, position: int) -> str:
    name = site.inputs[position]
    return site.unsqueeze(name, [1]) if len(site.dims(position)) == 1 and site.dims(position) != [1] else name


def _product(site: Site, a: int, a_zero: int, b: int, b_zero: int) -> str:
    """Of two matrices, less their zero points. These come off afterwards, so the product stays in 8 bits."""
    require(len(site.dims(a)) >= 2 and len(site.dims(b)) >= 2, "matrices")
    left, right = site.inputs[a], site.inputs[b]
    result, centred = site.op("MatMulInteger", left, right), site.cast(right, "int32")
    if site.has(b_zero):
        zero = site.cast(site.inputs[b_zero], "int32")
        row_sums = site.reduce("ReduceSum", site.cast(left, "int32"), [len(site.dims(a)) - 1])
        result, centred = (
            site.op("Sub", result, site.op("Mul", row_sums, zero)),
            site.op("Sub", centred, zero),
        )
    if site.has(a_zero):
        column_sums = site.reduce("ReduceSum", centred, [len(site.dims(b)) - 2])
        result = site.op(
            "Sub", result, site.op("Mul", site.cast(_by_row(site, a_zero), "int32"), column_sums)
        )
    return result


@kernel_form("MatMulInteger")
@form("a product without zero points, from which their share is subtracted")
def zero_points_afterwards(site: Site) -> str:
    """Precondition: matrices of known ranks."""
    require(site.has(2) or site.has(3), "a zero point")
    return _product(site, 0, 2, 1, 3)


def _requantized(site: Site, sums: str, scale: str, zero: str) -> str:
    dtype = site.facts.types.dtype(site.node.output())
    require(dtype in ("int8", "uint8") and site.opset >= 11, "a result of 8 bits, and opset 11")
    assert dtype
    rounded = site.op("Round", site.op("Mul", site.cast(sums, "float"), scale))
    shifted = site.op("Add", rounded, site.cast(zero, "float"))
    return site.cast(site.clip(shifted, "float", *dtypes.INTEGERS[dtype]), dtype)


@kernel_form("QLinearMatMul")
@form("MatMulInteger and arithmetic", caveat=_ONE_STEP, bound=Bound(absolute=1))
def product_requantized(site: Site) -> str:
    """Precondition: matrices of known ranks, and float32 scales."""
    require(
        len(site.inputs) == 8 and site.facts.types.dtype(site.node.input(1)) == "float",
        "all operands, and float32 scales",
    )
    scale = site.op("Div", site.op("Mul", _by_row(site, 1), site.inputs[4]), _by_row(site, 6))
    return _requantized(site, _product(site, 0, 2, 3, 5), scale, _by_row(site, 7))


def _by_filter(site: Site, name: str) -> str:
    return site.reshape(name, [-1, *[1] * (site.rank - 2)])


def _convolution(site: Site, x_zero: int, weights: int, w_zero: int) -> str:
    """The weights' zero points come off afterwards, times the sum of each window."""
    filters, dtype = site.inputs[weights], site.facts.types.dtype(site.node.input(weights))
    require(site.rank > 2 and dtype, "spatial dims, and weights of a known type")
    zero = site.inputs[x_zero] if site.has(x_zero) else site.number(0)
    ones = site.op("Expand", site.constant(1, dtype), site.op("Shape", filters))
    products, sums = (site.same_op(site.x, each, zero, op_type="ConvInteger") for each in (filters, ones))
    zeros = _by_filter(site, site.cast(site.inputs[w_zero], "int32"))
    return site.op("Sub", products, site.op("Mul", sums, zeros))


@kernel_form("ConvInteger")
@form("two convolutions without the weights' zero points")
def filter_zero_points_afterwards(site: Site) -> str:
    """Precondition: a known rank."""
    require(site.has(3), "zero points for the weights")
    return _convolution(site, 2, 1, 3)


@kernel_form("ConvInteger")
@form("the same op with a zero point of 0 for its input")
def with_input_zero_point(site: Site) -> str:
    """Precondition: it has none."""
    require(not site.has(2), "an input without a zero point")
    return site.same_op(*site.inputs[:2], site.number(0), *site.inputs[3:])


@kernel_form("QLinearConv")
@form("ConvInteger and arithmetic", caveat=_ONE_STEP, bound=Bound(absolute=1))
def convolution_requantized(site: Site) -> str:
    """Precondition: a known rank."""
    require(len(site.inputs) >= 8, "all scales and zero points")
    sums = _convolution(site, 2, 3, 5)
    if site.has(8):
        sums = site.op("Add", sums, _by_filter(site, site.inputs[8]))
    scale = site.op("Div", site.op("Mul", site.inputs[1], site.inputs[4]), site.inputs[6])
    return _requantized(site, sums, _by_filter(site, scale), site.inputs[7])


@kernel_form("DequantizeLinear")
@form("a Sub of its zero point, and the same op without one")
def zero_point_first(site: Site) -> str:
    """Precondition: int32 with one zero point for the tensor."""
    require(site.dtype == "int32" and site.has(2) and site.dims(2) in ([], [1]), "int32 with one zero point")
    return site.same_op(site.op("Sub", site.x, site.reshape(site.inputs[2], [])), site.inputs[1])


@kernel_form("QuantizeLinear", "DequantizeLinear")
@form("the same op in the type of its scale, with a Cast")
def in_one_float_type(site: Site) -> str:
    """Precondition: the standard computes in the type of a float32 scale; or a float16 scale is widened for a
    float32 result.
    """
    scale = site.facts.types.dtype(site.node.input(1))
    if site.node.op_type == "QuantizeLinear":
        require(
            site.is_float and scale in dtypes.FLOATS and scale != site.dtype and not site.get("precision"),
            "a scale of another float type, and no precision",
        )
        assert scale
        return site.same_op(site.cast(site.x, scale), *site.inputs[1:])
    result = dtypes.name_of(site.get("output_dtype", 0))
    require(result in dtypes.FLOATS and result != scale, "a result of another float type than the scale")
    assert result
    wide = site.inputs[1] if scale == "float" else site.cast(site.inputs[1], "float")
    made = site.same_op(site.x, wide, *site.inputs[2:], output_dtype=None)
    return made if result == "float" else site.cast(made, result)


@KERNEL_REWRITES.add("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv")
def with_unsigned_weights(facts: Facts, node: Node) -> Repair | None:
    return cast_around.retype(facts, node, lambda bound: "int8" not in bound.values())
