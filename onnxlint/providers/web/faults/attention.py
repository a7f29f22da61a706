"""Faults of the fused attention ops."""

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.web.faults.table import JSEP, NATIVE, is_given, is_read

_LACKING_IN_GROUPED = {"local_window_size": -1, "softcap": 0, "rotary_interleaved": 0, "smooth_softmax": 0}


@JSEP.add("run", "Attention")
def attention_with_mask_or_cache(facts: Facts, node: Node) -> str | None:
    if node.domain and (is_given(node, 3) or is_given(node, 4)):
        return "its kernel takes no mask_index and no cache"
    return None


@JSEP.add("run", "MultiHeadAttention")
@NATIVE.add("run", "MultiHeadAttention")
def key_padding_mask(facts: Facts, node: Node) -> str | None:
    return "its kernel takes no key_padding_mask" if is_given(node, 4) else None


@JSEP.add("wrong", "Attention", "MultiHeadAttention")
def causal_attention(facts: Facts, node: Node) -> str | None:
    return "its kernel ignores unidirectional=1" if node.attribute("unidirectional") else None


@JSEP.add("run", "GroupQueryAttention")
def grouped_without_cache(facts: Facts, node: Node) -> str | None:
    if is_read(node.output(1)) and not is_given(node, 3):
        return "without a past key and value, its kernel makes no present ones"
    return None


@JSEP.add("run", "GroupQueryAttention")
def grouped_with_options(facts: Facts, node: Node) -> str | None:
    for name, default in _LACKING_IN_GROUPED.items():
        given = node.attribute(name, default)
        if given != default and (name, given) != ("smooth_softmax", -1):
            return f"its kernel has no {name}"
    return None
