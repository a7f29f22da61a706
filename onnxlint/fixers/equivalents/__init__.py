"""The fixer equivalent-ops."""

from onnxlint.fixers import BuiltInFixer
from onnxlint.fixers.equivalents import (
    activations,
    arithmetic,
    fused,
    layout,
    normalization,
    ranks,
    recurrent,
)
from onnxlint.fixers.equivalents.table import EQUIVALENTS

_EXPLANATION = """\
Replace a node that the provider refuses by equivalent nodes that it takes.

Sum becomes Add, a Concat or a pool runs at the rank that the provider wants, a reflecting Pad becomes
Slice and Concat, a fused op is taken apart. Weights are rearranged by nodes that ONNX Runtime folds
when it loads the model, so the file keeps its size. Erf and Gelu have only approximations, which need
`--unsafe-fixes`.

Precondition: a form uses only the sizes and ranks that follow from the model's inputs, never an annotation.
It keeps infinities. One that would lose a NaN is not used before a test for NaN. PRelu needs a finite slope,
and is unsafe where that is not proven.
"""
FIXER = BuiltInFixer("equivalent-ops", _EXPLANATION)

__all__ = [
    "EQUIVALENTS",
    "FIXER",
    "activations",
    "arithmetic",
    "fused",
    "layout",
    "normalization",
    "ranks",
    "recurrent",
]
