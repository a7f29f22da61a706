"""Elementwise ops, and integers that their kernels take for smaller ones or for doubles."""

import math

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.kernel_forms import any_op, arithmetic
from onnxlint.model.graph import Node, Value
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_ARITHMETIC = ("Add", "Sub", "Mul", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Where")
_GENERATORS = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "EyeLike")
_SENTINEL = 2**62  # from here on, a constant stands for "no limit"
_EXACT_IN_DOUBLE = 2**53
_MOST_STEPS = 3
_LOW_HALVES = "on x86 it compares the low 32 bits of int64 values as if they had a sign"


@fault("Mod", run=EVERY_RELEASE, repair=rewrite_for_kernel.set_fmod)
def _float_modulo(facts: Facts, node: Node) -> str | None:
    is_float = facts.types.dtype(node.input(0)) in dtypes.FLOATS
    return "floats need fmod=1" if is_float and not node.attribute("fmod", 0) and node.opset < 28 else None


def _numbers(facts: Facts, value: Value | None) -> list[int]:
    array = facts.constants.array(facts.flow.source(value))
    return [] if array is None or array.dtype.kind not in "iu" else list(array.ravel().tolist())


def _shows_large(facts: Facts, value: Value | None, least: int, steps: int = _MOST_STEPS) -> bool:
    """Whether a constant this large goes into the value. Sizes and indices have none."""
    if any(least <= abs(number) < _SENTINEL for number in _numbers(facts, value)):
        return True
    maker = facts.flow.producer(value, *_ARITHMETIC) if steps else None
    return maker is not None and any(_shows_large(facts, each, least, steps - 1) for each in maker.inputs)


@fault("Min", "Max", "Clip", "Sign", wrong=span(21, 32), repair=arithmetic.by_comparisons)
@fault("ReduceMax", "ReduceMin", wrong=span(21, 32), repair=arithmetic.by_top_k)
def _low_halves(facts: Facts, node: Node) -> str | Sometimes | None:
    if facts.types.dtype(node.input(0)) != "int64":
        return None
    is_reduction = node.op_type.startswith("Reduce")
    operands = node.inputs[:1] if is_reduction else node.inputs
    numbers = [number for value in operands for number in _numbers(facts, value)]
    # These have the high half of a small number, and the other top bit in their low half.
    misread = [number for number in numbers if 2**31 <= number < 2**32 or -(2**32) <= number < -(2**31)]
    if not misread and not any(_is_wide(facts, value) for value in operands):
        return None
    shape = facts.shapes.static(node.input(0) if is_reduction else node.output())
    if shape is not None and math.prod(shape) < (4 if is_reduction else 2):
        return None  # too few for the vector instructions
    if misread:
        return f"{_LOW_HALVES}, so {misread[0]} ends up on the wrong side of small numbers"
    return Sometimes(_LOW_HALVES, "where values differ by 2^31 or more")


def _is_wide(facts: Facts, value: Value | None) -> bool:
    """Whether the graph shows that it computes values of more than 31 bits here."""
    if cast := facts.flow.producer(value, "Cast"):
        return facts.types.dtype(cast.input(0)) in ("uint32", "uint64")
    if facts.flow.producer(value, *_ARITHMETIC) is None or not _shows_large(facts, value, 2**31):
        return False
    known = facts.ranges.of(value)
    return known.low < -(2**31) or known.high >= 2**31


@fault("Mod", wrong=span(fixed=32), repair=arithmetic.remainder_by_division)
def _remainder_in_double(facts: Facts, node: Node) -> Sometimes | None:
    if not node.attribute("fmod") or facts.types.dtype(node.input(0)) not in ("int64", "uint64"):
        return None
    known = facts.ranges.of(node.input(0))
    is_fed = facts.flow.source(node.input(0)) in facts.graph.inputs
    if max(-known.low, known.high) > _EXACT_IN_DOUBLE and (
        is_fed or _shows_large(facts, node.input(0), 2**24)
    ):
        return Sometimes(
            "with fmod=1 it computes 64-bit integers in double", "where the dividend is above 2^53"
        )
    return None


@fault("Pow", wrong=EVERY_RELEASE, repair=arithmetic.power_by_squaring)
def _power_in_double(facts: Facts, node: Node) -> Sometimes | None:
    exponents = _numbers(facts, node.input(1)) if facts.types.dtype(node.input(0)) == "int64" else []
    if len(exponents) != 1 or not 3 < exponents[0] < 64:  # it multiplies for 2 and 3
        return None
    known = facts.ranges.of(node.input(0))
    if max(-known.low, known.high) <= _EXACT_IN_DOUBLE ** (1 / exponents[0]):
        return None
    return Sometimes("it computes the powers of int64 in double", "where a result is above 2^53")


@fault("BitShift", wrong=span(fixed=27), repair=arithmetic.in_two_shifts)
def _shift_by_the_width(facts: Facts, node: Node) -> str | None:
    dtype, most = facts.types.dtype(node.input(0)), max(_numbers(facts, node.input(1)), default=0)
    if dtype in ("uint32", "uint64") and most >= int(dtype.removeprefix("uint")):
        return f"a shift of {dtype} by {most} wraps around, where it should give 0"
    return None


@fault("ReduceSum", wrong=span(27), repair=arithmetic.by_running_sums)
@fault("ReduceProd", "ReduceMean", wrong=span(27))
def _total_in_double(facts: Facts, node: Node) -> Sometimes | None:
    if facts.types.dtype(node.input(0)) == "int64" and _shows_large(facts, node.input(0), 2**40):
        return Sometimes("it keeps the total of int64 values in a double", "where that total is above 2^53")
    return None


@fault(*_GENERATORS, load=EVERY_RELEASE, repair=any_op.made_in_float)
def _makes_float16(facts: Facts, node: Node) -> str | None:
    if (
        node.attribute("dtype") != dtypes.number_of("float16")
        or facts.types.dtype(node.input(0)) == "float16"
    ):
        return None
    return (
        "no kernel makes float16, and ONNX Runtime falls back on float32 only for a node that reads float16"
    )
