"""Pad."""

from onnxlint.providers.coreml.conditions import ML_PROGRAM, Candidate, Fails, builder, condition
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.providers.plan import Failure

builder("Pad", neural_network=16, ml_program=26, min_opset=11, has_own_types=True)


def _amounts(op: Candidate) -> dict[int, int]:
    """The larger of the two pads on each axis."""
    pads = op.values(1)
    axes = [axis % op.rank for axis in op.values(3)] if op.has(3) else list(range(op.rank))
    return {axis: max(pads[index], pads[index + len(axes)]) for index, axis in enumerate(axes)}


@condition("Pad")
def pad_input(op: Candidate) -> str | None:
    if op.setup.ml_program:
        return op.unless_type("float", "float16") or op.unless_rank(1, 2, 3, 4, 5)
    return op.unless_type("float") or op.unless_rank(2, 3, 4, 5)


@condition("Pad")
def pad_mode(op: Candidate) -> str | None:
    modes = ["constant", "reflect"] if op.setup.ml_program else ["constant"]
    return op.unless_attribute("mode", "constant", *modes)


@condition("Pad")
def pad_value_stored(op: Candidate) -> str | None:
    if op.attribute("mode", "constant") != "constant" or op.is_own_initializer(2):
        return None
    if op.has(2):
        return f"its constant_value {op.name(2)} must be constant"
    return None if op.setup.ml_program else "NeuralNetwork needs an explicit constant_value"


@condition("Pad")
def pad_amounts_stored(op: Candidate) -> str | None:
    if not op.is_own_initializer(1):
        return f"its pads {op.name(1)} must be constant"
    if op.has(3) and not op.is_own_initializer(3):
        return f"its axes {op.name(3)} must be constant"
    return "negative pads are not supported" if min(op.values(1), default=0) < 0 else None


@condition("Pad")
def pad_axes_named(op: Candidate) -> str | None:
    if len(op.node.inputs) < 4 or op.has(3):
        return None
    if op.setup.minor < 26:
        return "its axes are an empty name rather than left out"
    message = "the support check looks up its axes, which are an empty name rather than left out"
    raise Fails(Failure("error", CoreMLFailure.EMPTY_LAST_INPUT, message, op.node))


@condition("Pad")
def pad_last_two_axes(op: Candidate) -> str | None:
    if op.setup.ml_program and op.attribute("mode", "constant") == "constant":
        return None
    pads_others = any(amount and axis < op.rank - 2 for axis, amount in _amounts(op).items())
    return "it may pad only the last two axes" if pads_others else None


@condition("Pad", only=ML_PROGRAM)
def reflection_fits(op: Candidate) -> str | None:
    if op.attribute("mode") != "reflect":
        return None
    # A dynamic dim counts as -1, so it fails even where nothing is padded.
    fits = all(amount < (op.shape()[axis] or -1) for axis, amount in _amounts(op).items())
    return None if fits else f"to reflect, every dim of {op.name()} must be static and larger than its pads"
