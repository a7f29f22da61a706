"""The products of integers that can saturate on x86, and where each has its operands."""

from typing import NamedTuple


class Layout(NamedTuple):
    weights: int
    scale: int | None
    zero: int
    data_zero: int | None
    """None where the op quantizes its data itself."""


LAYOUTS = {
    "MatMulInteger": Layout(1, None, 3, 2),
    "QLinearMatMul": Layout(3, 4, 5, 2),
    "QLinearConv": Layout(3, 4, 5, 2),
    "QGemm": Layout(3, 4, 5, 2),
    "MatMulIntegerToFloat": Layout(1, 3, 5, 4),
    "DynamicQuantizeMatMul": Layout(1, 2, 3, None),
}
