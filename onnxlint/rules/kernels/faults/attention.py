"""Attention and RotaryEmbedding."""

from onnxlint.facts import Facts
from onnxlint.fixers.kernel_forms import layers
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_CONTRIB = ("com.microsoft",)
_MASK, _PAST_KEY, _KEY_COUNTS = 3, 4, 6


@fault("Attention", run=EVERY_RELEASE, repair=layers.by_definition)
def _past_without_present(facts: Facts, node: Node) -> str | None:
    if node.input(_PAST_KEY) and not node.output(1):
        return "with a past_key, the kernel needs the outputs present_key and present_value"
    return None


@fault("Attention", run=span(fixed=24), repair=layers.by_definition)
def _present_without_past(facts: Facts, node: Node) -> str | None:
    if node.output(1) and not node.input(_PAST_KEY):
        return "for the output present_key, the kernel needs a past_key"
    return None


@fault("Attention", wrong=span(fixed=27), repair=layers.by_definition)
def _capped_mask(facts: Facts, node: Node) -> str | None:
    if node.attribute("softcap", 0) > 0 and (node.input(_MASK) or node.attribute("is_causal")):
        return "it applies the softcap after the mask, so masked keys get a weight"
    return None


@fault("Attention", wrong=span(fixed=28), repair=layers.by_definition)
def _causal_alignment(facts: Facts, node: Node) -> str | None:
    queries, keys = (facts.shapes.of(node.input(at)) or () for at in (0, 1))
    if not node.attribute("is_causal") or node.input(_PAST_KEY) or min(len(queries), len(keys)) < 3:
        return None
    if node.input(_KEY_COUNTS):
        is_longer = isinstance(queries[-2], int) and queries[-2] > 1 and queries[-2] != keys[-2]
        return (
            "with nonpad_kv_seqlen it aligns the causal mask with the first key, not the last"
            if is_longer
            else None
        )
    if queries[-2] == 1 and isinstance(keys[-2], int) and keys[-2] > 1:
        return "for a single query it leaves out the causal mask"
    return None


@fault("Attention", wrong=span(fixed=28), repair=layers.by_definition)
def _fully_masked_row(facts: Facts, node: Node) -> str | None:
    mask = facts.flow.constant(node.input(_MASK))
    if mask is not None and mask.dtype.kind == "b" and mask.ndim and not mask.any(axis=-1).all():
        return "for a query whose keys are all masked it gives the mean of the values, and not 0"
    return None


@fault("RotaryEmbedding", load=span(fixed=24), repair=layers.with_number_of_heads)
def _partial_rotation(facts: Facts, node: Node) -> str | None:
    if node.attribute("rotary_embedding_dim") and not node.attribute("num_heads"):
        return "with rotary_embedding_dim, the kernel needs num_heads"
    return None


@fault("MultiHeadAttention", domains=_CONTRIB, run=EVERY_RELEASE, repair=layers.unpacked)
def _packed(facts: Facts, node: Node) -> str | None:
    if any(len(facts.shapes.of(node.input(at)) or ()) == 5 for at in (0, 1)):
        return "the kernel takes no packed query, key and value"
    return None


def _shared_bias(facts: Facts, node: Node, axis: int) -> str | Sometimes | None:
    """For a bias with size 1 on this axis, which is that of the batch or of the heads."""
    bias, batch = facts.shapes.of(node.input(5)) or (), (facts.shapes.of(node.input(0)) or [1])[0]
    if len(bias) != 4 or bias[axis] != 1 or batch == 1:
        return None
    if axis == 1 and (bias[0] == 1 or node.attribute("num_heads") == 1):
        return None
    because = f"it reads the wrong part of a bias that is shared by the {'heads' if axis else 'batch'}"
    return because if isinstance(batch, int) else Sometimes(because, "where the batch is larger than 1")


@fault(
    "MultiHeadAttention", "Attention", domains=_CONTRIB, wrong=span(fixed=20), repair=layers.with_whole_bias
)
def _bias_shared_by_the_batch(facts: Facts, node: Node) -> str | Sometimes | None:
    return _shared_bias(facts, node, axis=0)


@fault("MultiHeadAttention", "Attention", domains=_CONTRIB, wrong=span(20, 21), repair=layers.with_whole_bias)
def _bias_shared_by_the_heads(facts: Facts, node: Node) -> str | Sometimes | None:
    return _shared_bias(facts, node, axis=1)


@fault("GroupQueryAttention", domains=_CONTRIB, wrong=span(fixed=24))
def _local_window(facts: Facts, node: Node) -> Sometimes | None:
    size = node.attribute("local_window_size", -1)
    if size > 0:
        because = "its local window does not count the current token, so it holds one key too many"
        return Sometimes(because, f"where the sequence is longer than {size}")
    return None
