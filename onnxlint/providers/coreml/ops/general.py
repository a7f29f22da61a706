"""Conditions on every node."""

from collections.abc import Iterator

from onnxlint.facts.types import Shape
from onnxlint.model import tensors
from onnxlint.providers.coreml.conditions import (
    BUILDERS,
    ML_PROGRAM,
    Candidate,
    condition,
)
from onnxlint.providers.coreml.setup import GUARD_FIXED_IN
from onnxlint.providers.refusals import RefusalKind

MAX_RANK = 5
MAX_DIM = 16384
# The newest opset that each release knows, from the first release that does.
_MAX_OPSET = {16: 19, 17: 20, 18: 21, 23: 23, 24: 25, 28: 27}
# 1.20 took float16 for these ops alone.
_FIRST_HALF_OPS = (
    *(
        "Add",
        "Mul",
        "Sub",
        "Div",
        "Pow",
        "Sqrt",
        "Reciprocal",
        "Sigmoid",
        "Tanh",
        "Relu",
        "LeakyRelu",
        "Clip",
    ),
    *(
        "Conv",
        "ConvTranspose",
        "Gemm",
        "MatMul",
        "AveragePool",
        "MaxPool",
        "GlobalAveragePool",
        "GlobalMaxPool",
    ),
    *("Concat", "DepthToSpace", "GridSample", "Reshape", "Resize", "Slice", "Split", "Transpose"),
)


def _input_shapes(op: Candidate) -> Iterator[tuple[int, Shape]]:
    return ((position, op.shape(position)) for position in range(len(op.node.inputs)) if op.has(position))


@condition(kind=RefusalKind.OPSET_TOO_OLD)
def opset_not_too_old(op: Candidate) -> str | None:
    oldest = BUILDERS[op.node.op_type].min_opset
    return f"{op.node.op_type} is taken only from opset {oldest}" if op.since < oldest else None


@condition(kind=RefusalKind.OPSET_TOO_NEW)
def opset_not_too_new(op: Candidate) -> str | None:
    newest = max(opset for minor, opset in _MAX_OPSET.items() if minor <= op.setup.minor)
    return f"{op.node.op_type} of opset {op.since} is newer than the provider" if op.since > newest else None


@condition(kind=RefusalKind.UNKNOWN_RANK)
def input_rank_known(op: Candidate) -> str | None:
    for position, value in enumerate(op.node.inputs):
        if value and op.facts.types.shape(value) is None:
            return f"ONNX Runtime cannot infer the rank of its input {op.name(position)}"
    return None


@condition(kind=RefusalKind.DYNAMIC_SHAPE)
def static_inputs_required(op: Candidate) -> str | None:
    for position, shape in _input_shapes(op):
        if op.setup.static_only and None in shape:
            return f"its input {op.name(position)} is dynamic, and RequireStaticInputShapes is on"
    return None


@condition(before=23)
def input_dims_small(op: Candidate) -> str | None:
    for position, shape in _input_shapes(op):
        if any(size and size > MAX_DIM for size in shape):
            return f"its input {op.name(position)} has a dim above {MAX_DIM}"
    return None


@condition(since=18)
def inputs_not_empty(op: Candidate) -> str | None:
    for position, shape in _input_shapes(op):
        is_placeholder = op.node.op_type == "Resize" and (
            position == 1 or (position > 1 and op.setup.minor >= 19)
        )
        if 0 in shape and not is_placeholder:
            return f"its input {op.name(position)} is empty"
    return None


@condition(kind=RefusalKind.HIGH_RANK)
def input_rank_small(op: Candidate) -> str | None:
    for position, shape in _input_shapes(op):
        if len(shape) > MAX_RANK:
            return f"its input {op.name(position)} has rank {len(shape)}, above {MAX_RANK}"
    return None


@condition(kind=RefusalKind.DTYPE)
def first_input_type(op: Candidate) -> str | None:
    if BUILDERS[op.node.op_type].has_own_types:
        return None
    minor, allowed = op.setup.minor, ["float"]
    if op.setup.ml_program and (minor > 20 or (minor == 20 and op.node.op_type in _FIRST_HALF_OPS)):
        allowed.append("float16")
    if op.setup.ml_program and minor >= 23:
        allowed.append("int64")
    if op.dtype() not in allowed and op.setup.has_faulty_guard:
        return op.unless_type("float")  # the message must not offer what the guard refuses
    return op.unless_type(*allowed)


@condition(only=ML_PROGRAM, kind=RefusalKind.FAULTY_RELEASE)
def float16_behind_guard(op: Candidate) -> str | None:
    if not _is_behind_guard(op, "float16"):
        return None
    return f"ONNX Runtime 1.{op.setup.minor} refuses float16 in an MLProgram"


@condition(only=ML_PROGRAM, kind=RefusalKind.DTYPE)
def int64_behind_guard(op: Candidate) -> str | None:
    if not _is_behind_guard(op, "int64"):
        return None
    return f"its input {op.name()} is int64, which MLProgram takes only from ONNX Runtime {GUARD_FIXED_IN}"


def _is_behind_guard(op: Candidate, dtype: str) -> bool:
    return op.setup.has_faulty_guard and not BUILDERS[op.node.op_type].has_own_types and op.dtype() == dtype


@condition(before=23, kind=RefusalKind.EXTERNAL_DATA)
def no_external_data(op: Candidate) -> str | None:
    for position, value in enumerate(op.node.inputs):
        is_own = value and value.scope is op.node.scope
        if is_own and value and value.initializer is not None and tensors.is_external(value.initializer):
            return f"its input {op.name(position)} is stored as external data"
    return None
