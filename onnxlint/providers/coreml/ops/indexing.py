"""Gather, Slice, Split, Concat and Tile."""

from onnxlint.providers.coreml.conditions import NEURAL_NETWORK, Candidate, builder, condition
from onnxlint.providers.coreml.ops.general import MAX_RANK
from onnxlint.providers.refusals import RefusalKind

builder("Gather", neural_network=16, ml_program=22, has_own_types=True)
builder("GatherND", ml_program=27, has_own_types=True)
builder("Slice", neural_network=16, ml_program=19, min_opset=10, has_own_types=True)
builder("Split", neural_network=17, ml_program=19)
builder("Concat", neural_network=16, ml_program=19)
builder("Tile", neural_network=27, ml_program=27, has_own_types=True, is_trivial=True)


def _half(op: Candidate, since: int) -> list[str]:
    return ["float16"] if op.setup.ml_program and op.setup.minor >= since else []


@condition("Gather", kind=RefusalKind.DTYPE)
def gather_type(op: Candidate) -> str | None:
    return op.unless_type("float", *_half(op, 24), "int64")


@condition("Gather", before=27)
def gather_index_not_scalar(op: Candidate) -> str | None:
    return None if op.shape(1) else "a scalar index is taken only from ONNX Runtime 1.27"


@condition("Gather", since=27, kind=RefusalKind.DYNAMIC_SHAPE)
def gather_scalar_from_static(op: Candidate) -> str | None:
    if op.shape(1) or (op.is_static() and op.rank < MAX_RANK):
        return None
    return f"with a scalar index, its input {op.name()} must have a static shape of rank 4 or less"


@condition("Gather")
def gather_output_rank(op: Candidate) -> str | None:
    return f"its output has a rank above {MAX_RANK}" if op.rank + len(op.shape(1)) - 1 > MAX_RANK else None


@condition("GatherND")
def gather_nd_plain(op: Candidate) -> str | None:
    return (
        op.unless_type("float", "float16", "int32", "int64", "bool")
        or op.unless_attribute("batch_dims", 0, 0)
        or op.unless_constant(1, "indices")
    )


@condition("GatherND", kind=RefusalKind.DYNAMIC_SHAPE)
def gather_nd_axes_static(op: Candidate) -> str | None:
    return "the dims that it indexes must be static" if None in op.shape()[: op.shape(1)[-1]] else None


@condition("Slice", kind=RefusalKind.DTYPE)
def slice_type(op: Candidate) -> str | None:
    return op.unless_type("float", *_half(op, 20), "int64")


@condition("Slice", kind=RefusalKind.DYNAMIC_SHAPE)
def slice_static(op: Candidate) -> str | None:
    return op.unless_static()


@condition("Slice")
def slice_bounds_constant(op: Candidate) -> str | None:
    reasons = (op.unless_constant(at, role) for at, role in enumerate(("starts", "ends", "axes", "steps"), 1))
    return next(filter(None, reasons), None)


@condition("Slice")
def slice_not_empty(op: Candidate) -> str | None:
    starts, ends = op.values(1), op.values(2)
    axes = op.values(3) if op.has(3) else range(len(starts))
    steps = op.values(4) if op.has(4) else [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        size = op.shape()[axis] or 0
        # Going backwards, ONNX Runtime starts inside the data and reads the largest integers as "to the end".
        first = max(start, -size) if step < 0 else start
        last = None if step < 0 and end in (2**31 - 1, 2**63 - 1) else end
        if step == 0 or not range(size)[first:last:step]:
            return "its result is empty"
    return None


@condition("Split", before=27, kind=RefusalKind.OPSET_TOO_OLD)
def split_opset(op: Candidate) -> str | None:
    return "Split before opset 13 is taken only from ONNX Runtime 1.27" if op.since < 13 else None


@condition("Split", before=21)
def split_sizes_absent(op: Candidate) -> str | None:
    return "Split with given sizes is taken only from ONNX Runtime 1.21" if op.has(1) else None


@condition("Split")
def split_sizes(op: Candidate) -> str | None:
    if reason := op.unless_constant(1, "sizes"):
        return reason
    sizes = op.values(1) if op.has(1) else op.attribute("split")
    if sizes is None and op.since < 18 and op.setup.minor < 27:
        return None
    length, parts = op.shape()[op.attribute("axis", 0)], len(op.node.outputs)
    if parts < 2:
        return "it has a single output"
    if length is None:
        return "the dim that it splits must be static"
    if sizes is not None:
        fits = sum(sizes) == length and min(sizes) > 0
    else:
        fits = op.attribute("num_outputs") == parts <= length if op.since >= 18 else length % parts == 0
    return None if fits else "its parts must fill the dim, and none may be empty"


@condition("Concat")
def concat_several(op: Candidate) -> str | None:
    return "it has a single input" if len(op.node.inputs) < 2 else None


@condition("Concat", only=NEURAL_NETWORK)
def concat_channels_of_rank_4(op: Candidate) -> str | None:
    if op.rank == 4 and op.attribute("axis", 1) in (1, -3):
        return None
    return f"NeuralNetwork joins only axis 1 at rank 4, not axis {op.attribute('axis', 1)} at rank {op.rank}"


@condition("Tile", kind=RefusalKind.DTYPE)
def tile_type(op: Candidate) -> str | None:
    return op.unless_type("float", *_half(op, 27), "int32", "int64", "bool")


@condition("Tile")
def tile_repeats(op: Candidate) -> str | None:
    if not op.is_constant(1):
        return None if op.setup.ml_program else op.unless_constant(1, "repeats")
    repeats = op.values(1)
    return None if len(repeats) == op.rank and min(repeats, default=1) >= 1 else "it repeats an axis 0 times"
