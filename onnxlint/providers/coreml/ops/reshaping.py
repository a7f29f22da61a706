"""Ops that rearrange a tensor or read its shape."""

from onnxlint.providers.coreml.conditions import (
    ML_PROGRAM,
    NEURAL_NETWORK,
    Candidate,
    Fails,
    builder,
    condition,
)
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.providers.coreml.ops.general import MAX_RANK
from onnxlint.providers.plan import Failure
from onnxlint.providers.refusals import RefusalKind

builder("Reshape", neural_network=16, ml_program=18, min_opset=5, is_trivial=True)
builder("Transpose", neural_network=16, ml_program=19, is_trivial=True)
builder("Squeeze", neural_network=16, ml_program=21, is_trivial=True)
builder("Unsqueeze", ml_program=21, is_trivial=True)
builder("Flatten", neural_network=16, is_trivial=True)
builder("Identity", neural_network=27, ml_program=27, is_trivial=True)
builder("DepthToSpace", neural_network=16, ml_program=19)
builder("Shape", neural_network=16, ml_program=21, has_own_types=True)


@condition("Reshape")
def reshape_target_constant(op: Candidate) -> str | None:
    return op.unless_stored(1, "target shape", constant_since=18)


@condition("Reshape", kind=RefusalKind.DYNAMIC_SHAPE)
def reshape_static(op: Candidate) -> str | None:
    return op.unless_static()


@condition("Reshape", "Flatten")
def input_not_scalar(op: Candidate) -> str | None:
    return None if op.rank else "its input is a scalar"


@condition("Reshape", kind=RefusalKind.HIGH_RANK)
def reshape_target(op: Candidate) -> str | None:
    target = op.values(1)
    if not 1 <= len(target) <= MAX_RANK:
        return f"its output has rank {len(target)}; the provider takes 1 to {MAX_RANK}"
    keeps_zeros = op.setup.minor >= 18 and op.attribute("allowzero", 0) == 1
    return "its output is empty" if keeps_zeros and 0 in target else None


@condition("Squeeze", "Unsqueeze")
def squeeze_axes_constant(op: Candidate) -> str | None:
    if len(op.node.inputs) > 1 and not op.has(1):
        return "its axes are an empty name rather than left out"
    return op.unless_stored(1, "axes", constant_since=21)


@condition("Unsqueeze", kind=RefusalKind.HIGH_RANK)
def unsqueeze_output_rank(op: Candidate) -> str | None:
    if op.has(1) and not op.shape(1):
        message = "the support check reads the length of its axes, which are a scalar"
        raise Fails(Failure("crash", CoreMLFailure.SCALAR_AXES, message, op.node))
    added = len(op.values(1) if op.has(1) else op.attribute("axes", []))
    return f"its output has a rank above {MAX_RANK}" if op.rank + added > MAX_RANK else None


@condition("DepthToSpace")
def depth_to_space_mode(op: Candidate) -> str | None:
    if op.setup.ml_program:
        return op.unless_static() if op.attribute("mode") == "CRD" else None
    return op.unless_attribute("mode", "DCR", "DCR")


@condition("Shape", kind=RefusalKind.DTYPE)
def shape_input_type(op: Candidate) -> str | None:
    if op.setup.ml_program and op.setup.minor >= 23:
        return op.unless_type("float", "float16", "int32", "int64")
    if op.setup.ml_program:
        return op.unless_type("float", "float16", "int32")
    return op.unless_type("float")


@condition("Shape", only=NEURAL_NETWORK)
def shape_whole(op: Candidate) -> str | None:
    return op.unless_attribute("start", 0, 0) or op.unless_attribute("end", None, None)


@condition("Shape", only=ML_PROGRAM)
def shape_range(op: Candidate) -> str | None:
    start, end = op.attribute("start", 0), op.attribute("end")
    for axis in [start] if end is None else [end, start]:
        # ONNX clamps these to the rank, but the provider reads them as axes.
        if not -op.rank <= axis < op.rank:
            message = f"the support check throws on axis {axis} of an input of rank {op.rank}"
            raise Fails(Failure("error", CoreMLFailure.SHAPE_AXIS_OUT_OF_RANGE, message, op.node))
    return "its result is empty" if end is not None and end % op.rank == start % op.rank else None
