"""Forms that only change the type in which a node computes."""

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import Repair, cast_around
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding


@KERNEL_REWRITES.add("LSTM", "GRU", "ScatterElements", "ScatterND", "LayerNormalization")
def in_float(facts: Facts, node: Node) -> Repair | None:
    def is_all_float(bound: Binding) -> bool:
        return "float" in bound.values() and {"double", "float16", "bfloat16"}.isdisjoint(bound.values())

    return cast_around.retype(facts, node, is_all_float)


@kernel_form("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "EyeLike")
@form("the same op in float32, with a Cast")
def made_in_float(site: Site) -> str:
    """Precondition: its dtype is float16."""
    require(site.get("dtype") == dtypes.number_of("float16"), "a dtype of float16")
    return site.cast(site.same_op(*site.inputs, dtype=dtypes.number_of("float")), "float16")
