"""Forms that only change the type in which a node computes."""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Repair, cast_around
from onnxlint.fixers.equivalents.site import Site, require
from onnxlint.fixers.kernel_forms.offers import form, offer
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding


@offer("LSTM", "GRU", "ScatterElements", "ScatterND", "LayerNormalization")
def in_float(facts: Facts, node: Node) -> Repair | None:
    def is_all_float(bound: Binding) -> bool:
        return "float" in bound.values() and {"double", "float16", "bfloat16"}.isdisjoint(bound.values())

    return cast_around.retype(facts, node, is_all_float)


@form("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "EyeLike")
def made_in_float(site: Site) -> str:
    """the same op in float32, with a Cast

    Precondition: its dtype is float16.
    """
    require(site.get("dtype") == dtypes.number_of("float16"))
    return site.cast(site.same_op(*site.inputs, dtype=dtypes.number_of("float")), "float16")
