"""Forms that compute a node by the standard and keep it away from its own CPU kernel, or from one path of it.

Each file that is imported here adds some. A form asks only whether it is right for the node, and not whether
the node needs it.
"""

from onnxlint.fixers.kernel_forms import (
    any_op,
    arithmetic,
    classical,
    convolution,
    corners,
    einsum,
    layers,
    layout,
    pooling,
    quantized,
    resizing,
    signals,
)
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES

__all__ = [
    "KERNEL_REWRITES",
    "any_op",
    "arithmetic",
    "classical",
    "convolution",
    "corners",
    "einsum",
    "layers",
    "layout",
    "pooling",
    "quantized",
    "resizing",
    "signals",
]
