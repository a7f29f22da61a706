"""Forms for sizes at the edge of what an op allows."""

from onnxlint.fixers.equivalents.site import Site, require
from onnxlint.fixers.kernel_forms.offers import form


@form("LayerNormalization")
def norm_of_one_element(site: Site) -> str:
    """its bias, since one element is its own mean

    Precondition: each normalized axis has size 1, epsilon is positive, and only the first output is read.
    """
    require(site.node.is_op("LayerNormalization"))
    require(set(site.dims()[site.axis(-1) :]) == {1} and site.get("epsilon", 1e-5) > 0)
    # The difference keeps the shape, and is NaN where the original is.
    scaled = site.op("Mul", site.op("Sub", site.x, site.x), site.inputs[1])
    return site.op("Add", scaled, site.inputs[2]) if site.has(2) else scaled
