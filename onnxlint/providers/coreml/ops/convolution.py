"""Convolution and pooling."""

from onnxlint.providers.coreml.conditions import NEURAL_NETWORK, Candidate, Fails, builder, condition
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.providers.coreml.ops.general import MAX_DIM
from onnxlint.providers.plan import Failure

builder("Conv", neural_network=16, ml_program=18)
builder("FusedConv", ml_program=27)
builder("ConvTranspose", ml_program=19)
builder("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool", neural_network=16, ml_program=18)

_FUSED_PARAMETERS = {"Relu": 0, "Sigmoid": 0, "Tanh": 0, "LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}


@condition("FusedConv")
def fused_activation(op: Candidate) -> str | None:
    if len(op.node.inputs) > 3:
        return "it adds a residual input"
    activation = op.attribute("activation", "")
    is_known = _FUSED_PARAMETERS.get(activation) == len(op.attribute("activation_params", []))
    return None if is_known else f"its activation {activation} is not supported"


@condition("Conv", only=NEURAL_NETWORK)
@condition("ConvTranspose")
def weight_constant(op: Candidate) -> str | None:
    return op.unless_stored(1, "weight", constant_since=18)


@condition("Conv", "FusedConv", "ConvTranspose")
def bias_constant(op: Candidate) -> str | None:
    if len(op.node.inputs) > 2 and not op.has(2):
        return "its bias is an empty name rather than left out"
    return op.unless_stored(2, "bias", constant_since=18)


@condition("Conv", "FusedConv", "ConvTranspose", since=23)
def convolution_dims_small(op: Candidate) -> str | None:
    output = () if op.node.op_type == "ConvTranspose" else op.facts.types.shape(op.node.output())
    if output is None:
        return "ONNX Runtime cannot infer the rank of its output"
    is_large = any(size and size > MAX_DIM for size in (*op.shape(0), *op.shape(1), *output))
    return f"its input, weight or output has a dim above {MAX_DIM}" if is_large else None


@condition("Conv", "FusedConv")
def convolution_1d_or_2d(op: Candidate) -> str | None:
    return None if len(op.shape(1)) in (3, 4) else "only 1-D and 2-D convolutions are supported"


@condition("ConvTranspose")
def transposed_padding(op: Candidate) -> str | None:
    if op.attribute("auto_pad", "NOTSET") not in ("NOTSET", ""):
        return op.unless_attribute("auto_pad", "NOTSET", "VALID")
    pads = op.attribute("pads")
    if pads is None:
        message = "the support check reads the pads attribute, which the node does not have"
        raise Fails(Failure("crash", CoreMLFailure.CONVTRANSPOSE_WITHOUT_PADS, message, op.node))
    return None if len(set(pads)) == 1 else "its pads must all be equal"


@condition("Conv", "FusedConv", "ConvTranspose", since=18)
def kernel_shape_matches_weight(op: Candidate) -> str | None:
    kernel = op.attribute("kernel_shape")
    return (
        None
        if kernel is None or tuple(kernel) == op.shape(1)[2:]
        else "its kernel_shape differs from its weight"
    )


@condition("ConvTranspose")
def transposed_output_plain(op: Candidate) -> str | None:
    if op.attribute("output_shape") is not None:
        return "output_shape is not supported"
    return "output_padding is not supported" if any(op.attribute("output_padding", [])) else None


@condition("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool")
def pool_rank(op: Candidate) -> str | None:
    return op.unless_rank(4)


@condition("AveragePool", "MaxPool")
def pool_attributes(op: Candidate) -> str | None:
    if len(op.node.outputs) != 1:
        return "it also returns indices"
    return op.unless_attribute("storage_order", 0, 0) or op.unless_attribute("dilations", [1, 1], [1, 1])


@condition("AveragePool", "MaxPool", only=NEURAL_NETWORK)
def pool_rounds_down(op: Candidate) -> str | None:
    return op.unless_attribute("ceil_mode", 0, 0)
