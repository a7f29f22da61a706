"""Normalization."""

from onnxlint.providers.coreml.conditions import Candidate, builder, condition
from onnxlint.providers.refusals import RefusalKind

_PER_SAMPLE = ("InstanceNormalization", "LayerNormalization", "GroupNormalization")

builder("BatchNormalization", neural_network=16, ml_program=21, min_opset=7)
builder("LRN", neural_network=16)
builder(*_PER_SAMPLE, ml_program=21, has_own_types=True)


@condition("BatchNormalization", *_PER_SAMPLE)
def single_output(op: Candidate) -> str | None:
    return None if len(op.node.outputs) == 1 else "it also returns its statistics"


@condition("BatchNormalization")
def batch_norm_rank(op: Candidate) -> str | None:
    return op.unless_rank(4) or op.unless_attribute("spatial", 1, 1)


@condition("BatchNormalization")
def batch_norm_statistics_stored(op: Candidate) -> str | None:
    stored = all(op.is_own_initializer(position) for position in range(1, 5))
    return None if stored else "its scale, bias, mean and variance must be initializers"


@condition("LRN")
def lrn_rank(op: Candidate) -> str | None:
    return op.unless_rank(3, 4)


@condition(*_PER_SAMPLE, kind=RefusalKind.DTYPE)
def norm_types(op: Candidate) -> str | None:
    if any(op.dtype(position) != op.dtype() for position in range(len(op.node.inputs))):
        return "its scale and bias must have the type of its input"
    return op.unless_type("float", "float16") or op.unless_attribute("stash_type", 1, 1)


@condition(*_PER_SAMPLE)
def norm_parameters_constant(op: Candidate) -> str | None:
    return op.unless_constant(1, "scale") or op.unless_constant(2, "bias")
