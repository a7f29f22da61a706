"""The ways in which the provider brings session creation down."""

from enum import StrEnum, auto


class CoreMLFailure(StrEnum):
    ARGMAX_CONSUMER_OUTSIDE = auto()
    CONVTRANSPOSE_WITHOUT_PADS = auto()
    EMPTY_LAST_INPUT = auto()
    INTEGER_DOES_NOT_FIT = auto()
    INTEGER_WEIGHTS = auto()
    OUTPUT_RANK_UNKNOWN = auto()
    SCALAR_AXES = auto()
    SHAPE_AXIS_OUT_OF_RANGE = auto()
    SINGLE_OPERAND = auto()
