"""The models that the result of `fix` is held against."""

from collections.abc import Collection

from onnxlint.facts import Facts
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.kernel_forms.quantized import with_unsigned_weights
from onnxlint.model.model import Model

_SATURATING_OPS = ("MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv")


def without_saturation(model: Model, results: Collection[str]) -> Model:
    """With uint8 weights in the nodes that make these tensors; the model itself if none has int8 ones.

    An x86 CPU with AVX2 and without VNNI saturates sums of products with int8. The original is then wrong
    on this machine, and would refute a float form that is right.
    """
    if not results:
        return model
    facts, repairs = Facts(model.copy()), []
    for node in facts.nodes_of(*_SATURATING_OPS):
        types = [facts.types.dtype(value) for value in node.inputs]
        is_mixed = types[0] == "uint8" and "int8" in types
        if is_mixed and node.proto.output[0] in results and (repair := with_unsigned_weights(facts, node)):
            repairs.append(repair)
    if not repairs:
        return model
    apply_repairs(facts.model, repairs)
    return facts.model
