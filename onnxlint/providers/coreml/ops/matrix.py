"""MatMul and Gemm."""

from onnxlint.providers.coreml.conditions import ML_PROGRAM, NEURAL_NETWORK, Candidate, builder, condition

builder("MatMul", "Gemm", neural_network=16, ml_program=18)


@condition("Gemm")
@condition("MatMul", only=NEURAL_NETWORK)
def second_operand_constant(op: Candidate) -> str | None:
    return op.unless_stored(1, "second operand", constant_since=18)


@condition("MatMul", only=NEURAL_NETWORK)
def matmul_rank_2(op: Candidate) -> str | None:
    ranks = (op.rank, len(op.shape(1)))
    return (
        None if ranks == (2, 2) else f"NeuralNetwork multiplies only at rank 2, not {ranks[0]} by {ranks[1]}"
    )


@condition("MatMul", "Gemm", before=18)
def operands_not_empty(op: Candidate) -> str | None:
    return "one of its operands is empty" if 0 in (*op.shape(0), *op.shape(1)) else None


@condition("MatMul", only=ML_PROGRAM, since=19)
def matmul_not_one_vector(op: Candidate) -> str | None:
    return "exactly one of its operands has rank 1" if (op.rank == 1) != (len(op.shape(1)) == 1) else None


@condition("Gemm")
def gemm_plain(op: Candidate) -> str | None:
    return (
        op.unless_attribute("transA", 0, 0)
        or op.unless_attribute("alpha", 1, 1)
        or op.unless_attribute("beta", 1, 1)
    )


@condition("Gemm")
def gemm_bias(op: Candidate) -> str | None:
    if len(op.node.inputs) < 3:
        return None
    if not op.has(2):
        return "its bias is an empty name rather than left out"
    if reason := op.unless_stored(2, "bias", constant_since=18):
        return reason
    width = op.shape(1)[0 if op.attribute("transB", 0) else 1]
    if op.setup.minor < 18:
        return None if op.shape(2) in ((width,), (1, width)) else "its bias must be one row"
    return (
        None if op.shape(2) in ((), (1,), (width,), (1, width)) else "its bias must be one number or one row"
    )
