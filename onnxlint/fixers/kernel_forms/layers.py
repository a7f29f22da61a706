"""Forms of the normalizations, the recurrent ops and attention."""

from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.fixers import Repair, convert_opset, rewrite_for_kernel
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import CONTRIB, Site
from onnxlint.model.graph import Node

ACTIVATION_DEFAULTS = {"LeakyRelu": (0.01, 0.0), "HardSigmoid": (0.2, 0.5), "Elu": (1.0, 0.0)}
"""Alpha and beta."""

KERNEL_REWRITES.add("LRN", "InstanceNormalization")(rewrite_for_kernel.at_rank_4)


@KERNEL_REWRITES.add("LSTM", "GRU", "RNN")
def time_major(facts: Facts, node: Node) -> Repair | None:
    return rewrite_for_kernel.time_major(facts, node) if node.attribute("layout") else None


@KERNEL_REWRITES.add("Attention")
def by_definition(facts: Facts, node: Node) -> Repair | None:
    repair = convert_opset.by_definition(facts, node)
    return repair and replace(repair, fixer=rewrite_for_kernel.FIXER)


@kernel_form("LRN")
@form("a Conv over the squares of the channels")
def by_convolution(site: Site) -> str:
    """Precondition: float32 that is not empty."""
    size = site.get("size", 0)
    require(site.dtype == "float" and size > 0, "float32, and a size above 0")
    squares = site.unsqueeze(site.reshape(site.op("Mul", site.x, site.x), [0, 0, -1]), [1])
    weights = site.constant([[[[1 / size]] * size]], site.dtype)
    means = site.op("Conv", squares, weights, pads=[(size - 1) // 2, 0, size // 2, 0])
    base = site.shifted(site.scaled(means, site.get("alpha", 1e-4)), site.get("bias", 1.0))
    divisor = site.op("Pow", base, site.number(site.get("beta", 0.75)))
    return site.op("Div", site.x, site.op("Reshape", divisor, site.op("Shape", site.x)))


@kernel_form("BatchNormalization")
@form("the same op with an axis for its one channel")
def with_one_channel(site: Site) -> str:
    """Precondition: rank 1, and one output."""
    require(site.rank == 1, "rank 1")
    return site.squeeze(site.same_op(site.unsqueeze(site.x, [1]), *site.inputs[1:]), [1])


@kernel_form("RNN")
@form("the same op with the defaults of its activations written out")
def with_activation_defaults(site: Site) -> list[str]:
    """Precondition: it gives no alpha and no beta, and each direction has the same activation."""
    names = {name.decode(errors="replace") for name in site.get("activations", [])}
    require(len(names) == 1 and names <= set(ACTIVATION_DEFAULTS), "one activation, which has defaults")
    require(not site.get("activation_alpha") and not site.get("activation_beta"), "no alpha and no beta")
    (alpha, beta), directions = (
        ACTIVATION_DEFAULTS[names.pop()],
        2 if site.get("direction") == "bidirectional" else 1,
    )
    attributes = {name: site.get(name) for name in site.node.attributes}
    attributes |= {"activation_alpha": [alpha] * directions, "activation_beta": [beta] * directions}
    return site.ops("RNN", len(site.node.outputs), *site.inputs, **attributes)


@kernel_form("RotaryEmbedding")
@form("the same op with its num_heads")
def with_number_of_heads(site: Site) -> str:
    """Precondition: rank 4, with a static number of heads."""
    require(site.rank == 4 and site.dims()[1], "rank 4, with a static number of heads")
    return site.same_op(*site.inputs, num_heads=site.dims()[1])


@kernel_form("MultiHeadAttention", "Attention", domains=(CONTRIB,))
@form("the same op with an attention bias for each batch entry and head")
def with_whole_bias(site: Site) -> list[str]:
    """Precondition: it has such a bias."""
    require(site.has(5) and site.get("num_heads"), "an attention bias, and num_heads")
    batch = site.slice(site.op("Shape", site.x), 0, 0, 1)
    shape = site.op("Concat", batch, site.ints([site.get("num_heads"), 1, 1]), axis=0)
    return _attention(site, [*site.inputs[:5], site.op("Expand", site.inputs[5], shape), *site.inputs[6:]])


@kernel_form("MultiHeadAttention", domains=(CONTRIB,))
@form("the same op with its query, key and value apart")
def unpacked(site: Site) -> list[str]:
    """Precondition: they are packed in the query, or the last two in the key, and there is no bias."""
    is_in_query = site.rank == 5
    require((is_in_query or len(site.dims(1)) == 5) and not site.has(3), "packed operands, and no bias")
    packed = site.x if is_in_query else site.inputs[1]
    parts = [site.op("Gather", packed, site.ints(at), axis=3) for at in range(3 if is_in_query else 2)]
    flat = [site.reshape(part, [0, 0, -1]) for part in parts]
    return _attention(site, [*(flat if is_in_query else [site.x, *flat]), *site.inputs[3:]])


def _attention(site: Site, inputs: list[str]) -> list[str]:
    attributes = {name: site.get(name) for name in site.node.attributes}
    return site.ops(site.node.op_type, len(site.node.outputs), *inputs, domain=CONTRIB, **attributes)
