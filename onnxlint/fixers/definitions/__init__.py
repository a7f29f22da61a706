"""Ops spelled out in plainer ones, as the standard defines them. No known fault calls for these forms.

They are the last resort against a kernel that a session has shown to be at fault, and belong to the fixer
rewrite-for-kernel.
"""

from onnxlint.fixers.definitions import arithmetic, indexing, quantized, windows
from onnxlint.fixers.definitions.table import DEFINITIONS

__all__ = ["DEFINITIONS", "arithmetic", "indexing", "quantized", "windows"]
