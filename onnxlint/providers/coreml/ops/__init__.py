"""What the provider takes, one module for each family of ops."""

from onnxlint.providers.coreml.ops import (
    activations,
    arithmetic,
    convolution,
    general,
    indexing,
    matrix,
    normalization,
    padding,
    reductions,
    reshaping,
    resizing,
)

__all__ = [
    "activations",
    "arithmetic",
    "convolution",
    "general",
    "indexing",
    "matrix",
    "normalization",
    "padding",
    "reductions",
    "reshaping",
    "resizing",
]
