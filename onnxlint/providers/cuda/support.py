"""The nodes that the CUDA provider refuses although it has a kernel for them."""

from onnxlint.facts import dtypes
from onnxlint.model.graph import Node
from onnxlint.providers.kernel_based import KernelSupport

_USUAL_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
_PEEPHOLES = 7


class CudaSupport(KernelSupport):
    def limit(self, node: Node) -> str | None:
        if node.is_op(*_USUAL_ACTIVATIONS) and not _is_usual_recurrence(node):
            return "cuDNN takes no other activations, no clipping and no peepholes"
        if node.is_op("GRU") and not node.attribute("linear_before_reset"):
            return "cuDNN needs linear_before_reset=1"
        if node.is_op("ConvTranspose") and not _has_even_pads(node):
            return "cuDNN needs the same explicit padding on both sides"
        if node.is_op("ArgMax", "ArgMin") and node.attribute("select_last_index"):
            return "CUDA does not take select_last_index=1"
        if node.is_op("Cast") and node.attribute("to") == dtypes.number_of("string"):
            return "CUDA has no strings"
        return None


def _is_usual_recurrence(node: Node) -> bool:
    activations = [name.decode().lower() for name in node.attribute("activations", [])]
    in_both_directions = _USUAL_ACTIVATIONS[node.op_type] * 2
    if activations != in_both_directions[: len(activations)]:
        return False
    if node.input(_PEEPHOLES) or node.attribute("input_forget"):
        return False
    return {"activation_alpha", "activation_beta", "clip"}.isdisjoint(node.attributes)


def _has_even_pads(node: Node) -> bool:
    pads = node.attribute("pads", [])
    half = len(pads) // 2
    return pads[:half] == pads[half:] and not node.attribute("auto_pad", "").startswith("SAME")
