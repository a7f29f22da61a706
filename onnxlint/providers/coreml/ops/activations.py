"""Activations, Clip and Softmax."""

import math

import numpy as np

from onnxlint.providers.coreml.conditions import (
    Candidate,
    builder,
    condition,
)
from onnxlint.providers.refusals import RefusalKind

builder("Sigmoid", "Tanh", "Relu", "LeakyRelu", neural_network=16, ml_program=19, min_opset=6)
builder("PRelu", neural_network=16, ml_program=21, min_opset=6)
builder("Gelu", ml_program=21, min_opset=6)
builder("Elu", ml_program=24, min_opset=6)
builder("Softplus", ml_program=24)
builder("HardSigmoid", neural_network=26, ml_program=26, min_opset=6)
builder("QuickGelu", ml_program=26)
builder("Clip", neural_network=16, ml_program=18)
builder("Softmax", neural_network=17, ml_program=21)

_LARGEST = float(np.finfo(np.float32).max)


@condition("PRelu")
def prelu_rank(op: Candidate) -> str | None:
    return op.unless_rank(3, 4)


@condition("PRelu", kind=RefusalKind.DYNAMIC_SHAPE)
def prelu_channels_static(op: Candidate) -> str | None:
    return "the third dim from the end of its input must be static" if op.shape()[-3] is None else None


@condition("PRelu")
def prelu_slope(op: Candidate) -> str | None:
    if reason := op.unless_constant(1, "slope"):
        return reason
    slope = [size or 0 for size in op.shape(1)]
    if math.prod(slope) == 1:
        return "a single slope needs more than one channel" if op.shape()[-3] == 1 else None
    return None if slope[1:] == [1, 1] else "its slope must be one number or have the shape [C, 1, 1]"


@condition("Clip")
def clip_bounds_constant(op: Candidate) -> str | None:
    reason = op.unless_stored(1, "lower bound", constant_since=18) or op.unless_stored(
        2, "upper bound", constant_since=18
    )
    if reason is None and (op.has(1) or op.has(2)) and op.dtype() not in ("float", "float16"):
        return f"its bounds are {op.dtype()}; the provider reads only float and float16 ones"
    return reason


@condition("Clip", since=21)
def clip_bounds_differ(op: Candidate) -> str | None:
    lower = op.values(1)[0] if op.has(1) else op.attribute("min", -_LARGEST)
    upper = op.values(2)[0] if op.has(2) else op.attribute("max", _LARGEST)
    return "its bounds are equal" if lower == upper else None


@condition("Softmax", kind=RefusalKind.DYNAMIC_SHAPE | RefusalKind.OPSET_TOO_OLD)
def softmax_static(op: Candidate) -> str | None:
    return op.unless_static() if op.setup.minor < 23 or op.since < 13 else None
