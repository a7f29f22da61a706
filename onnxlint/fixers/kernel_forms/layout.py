"""Forms of the ops that move elements."""

import numpy as np

from onnxlint.facts.operands import pads_by_axis
from onnxlint.fixers.equivalents.site import Site, require
from onnxlint.fixers.kernel_forms.offers import form

_MOST_INDICES = 2**16


@form("Pad")
def pad_by_gather(site: Site) -> str:
    """Gather

    Precondition: constant pads that repeat elements, on axes of a static size that keep some.
    """
    mode, result = site.get("mode", "constant"), site.x
    axes = pads_by_axis(site.facts, site.node) or []
    require(axes and mode in ("reflect", "wrap", "edge"))
    for axis in axes:
        kept, added = axis.kept or 0, (max(axis.before, 0), max(axis.after, 0))
        require(kept > 0 and kept + sum(added) <= _MOST_INDICES)
        indices = np.pad(np.arange(kept) + max(-axis.before, 0), added, mode)
        result = site.op("Gather", result, site.ints(indices.tolist()), axis=axis.axis)
    return result
