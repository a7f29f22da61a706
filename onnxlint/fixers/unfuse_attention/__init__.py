"""The fixer unfuse-attention."""

from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.forms import Form
from onnxlint.fixers.site import CONTRIB
from onnxlint.fixers.unfuse_attention import grouped, multi_head, rotary, standard
from onnxlint.model.graph import Node
from onnxlint.releases import Release

_EXPLANATION = """\
Write fused attention and rotary embeddings as MatMul, Softmax and arithmetic, for a provider without them.

It handles Attention and RotaryEmbedding of opset 23 and 24, and ONNX Runtime's own Attention,
MultiHeadAttention, GroupQueryAttention and RotaryEmbedding. Query heads that share a key head are multiplied
with it together, so keys and values are not repeated. Where releases differ, as on a query whose keys are all
masked, it keeps what the newest target does.

The cache that comes out of a GroupQueryAttention is then a tensor of its own. Do not bind it to the memory of
the cache that goes in.

Precondition: proven, static shapes, and float32 or float16. It needs `--unsafe-fixes` where a score that
overflows would now show: in float16, and for a GroupQueryAttention with several new tokens or a window.
"""
FIXER = BuiltInFixer("unfuse-attention", _EXPLANATION)

FUSED_OPS = ("Attention", "MultiHeadAttention", "GroupQueryAttention", "RotaryEmbedding")


def unfuse(facts: Facts, release: Release) -> list[Repair]:
    """One repair for each node of the main graph that can be taken apart."""
    fused = (node for node in facts.graph.nodes if node.op_type in FUSED_OPS)
    return [repair for node in fused if (repair := unfuse_node(facts, node, release))]


def unfuse_node(facts: Facts, node: Node, release: Release) -> Repair | None:
    forms: dict[tuple[str, str], Form] = {
        ("", "Attention"): standard.attention(release),
        ("", "RotaryEmbedding"): rotary.standard,
        (CONTRIB, "RotaryEmbedding"): rotary.contrib,
        (CONTRIB, "Attention"): multi_head.with_projection,
        (CONTRIB, "MultiHeadAttention"): multi_head.attention,
        (CONTRIB, "GroupQueryAttention"): grouped.attention(release),
    }
    form = forms.get((node.domain, node.op_type))
    checked = form.checked(facts, node) if form and not node.body else None
    if checked and (repair := checked.repair(facts, node, FIXER)):
        return replace(repair, summary=f"write {node.op_type} as {checked.description}")
    return None
