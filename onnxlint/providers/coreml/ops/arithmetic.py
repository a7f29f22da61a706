"""Elementwise arithmetic, logic and Cast."""

from onnx import TensorProto

from onnxlint.providers.coreml.conditions import (
    ML_PROGRAM,
    NEURAL_NETWORK,
    Candidate,
    builder,
    condition,
)
from onnxlint.providers.refusals import RefusalKind

builder("Add", "Sub", "Mul", "Div", "Pow", neural_network=16, ml_program=18, min_opset=7)
builder("Max", ml_program=21, min_opset=7)
builder("Sqrt", "Reciprocal", neural_network=16, ml_program=20)
builder("Erf", "Round", ml_program=21)
builder("Exp", ml_program=24)
builder("Sin", "Cos", ml_program=27)
builder("Ceil", ml_program=27, is_trivial=True)
builder("And", "Where", ml_program=28, has_own_types=True)
builder("Cast", neural_network=16, ml_program=21, has_own_types=True, is_trivial=True)


@condition("Pow", kind=RefusalKind.DTYPE)
def pow_types_match(op: Candidate) -> str | None:
    return (
        None
        if op.dtype(1) == op.dtype()
        else f"its exponent is {op.dtype(1)}, not {op.dtype()} like its base"
    )


@condition("Where", kind=RefusalKind.DTYPE)
def where_type(op: Candidate) -> str | None:
    return op.unless_type("float", "float16", position=1)


@condition("Cast", only=ML_PROGRAM, kind=RefusalKind.DTYPE)
def cast_types(op: Candidate) -> str | None:
    allowed = ["float", "float16", "int32", "int64"]
    if op.setup.minor >= 27:
        allowed.append("bool")
    result = op.facts.types.dtype(op.node.output())
    return op.unless_type(*allowed) or (None if result in allowed else f"MLProgram cannot cast to {result}")


@condition("Cast", only=ML_PROGRAM, before=27)
def cast_follows_node(op: Candidate) -> str | None:
    source = op.node.input(0)
    follows_node = source and source.producer and source.scope is op.node.scope
    return None if follows_node else "it casts an input of the graph"


@condition("Cast", only=NEURAL_NETWORK)
def cast_follows_argmax(op: Candidate) -> str | None:
    source = op.node.input(0)
    argmax = source.producer if source and source.scope is op.node.scope else None
    if argmax and argmax.op_type == "ArgMax" and op.attribute("to") == TensorProto.INT32 and op.takes(argmax):
        return None
    return "NeuralNetwork takes a Cast only to int32, right after an ArgMax that it takes"
