"""Forms for sizes at the edge of what an op allows."""

from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site


@kernel_form("LayerNormalization")
@form("its bias, since one element is its own mean")
def norm_of_one_element(site: Site) -> str:
    """Precondition: normalized axes of size 1, a positive epsilon, and only the first output is read."""
    require(site.node.is_op("LayerNormalization"), "a LayerNormalization")
    require(
        set(site.dims()[site.axis(-1) :]) == {1} and site.get("epsilon", 1e-5) > 0,
        "normalized axes of size 1, and a positive epsilon",
    )
    # The difference keeps the shape, and is NaN where the original is.
    scaled = site.op("Mul", site.op("Sub", site.x, site.x), site.inputs[1])
    return site.op("Add", scaled, site.inputs[2]) if site.has(2) else scaled
