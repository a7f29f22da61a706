"""Reductions and ArgMax."""

from onnx import TensorProto

from onnxlint.providers.coreml.conditions import (
    NEURAL_NETWORK,
    Candidate,
    builder,
    condition,
)

_REDUCTIONS = ("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd")

builder("ReduceMean", "ReduceSum", neural_network=16, ml_program=21)
builder("ReduceMax", "ReduceMin", "ReduceProd", ml_program=21)
builder("ArgMax", neural_network=16, ml_program=21)


@condition(*_REDUCTIONS)
def reduction_axes_constant(op: Candidate) -> str | None:
    return op.unless_stored(1, "axes", constant_since=21) if op.has(1) else None


@condition(*_REDUCTIONS, only=NEURAL_NETWORK)
def reduction_not_noop(op: Candidate) -> str | None:
    if not op.attribute("noop_with_empty_axes", 0) or (op.setup.minor < 20 and not op.has(1)):
        return None
    # The provider counts only the int64_data field, so axes stored as raw data look empty to it.
    axes = op.facts.constants.tensor(op.node.input(1))
    return (
        None
        if axes is not None and axes.int64_data
        else "NeuralNetwork does not support noop_with_empty_axes"
    )


@condition("ArgMax")
def argmax_first_index(op: Candidate) -> str | None:
    return op.unless_attribute("select_last_index", 0, 0)


@condition("ArgMax", only=NEURAL_NETWORK)
def argmax_cast_alone(op: Candidate) -> str | None:
    readers = output.readers if (output := op.node.output()) else []
    is_cast = any(
        reader.op_type == "Cast" and reader.attribute("to") == TensorProto.INT32 for reader in readers
    )
    return "it feeds a Cast to int32 and another node too" if is_cast and len(readers) > 1 else None
