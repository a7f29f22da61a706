"""The graphs that ONNX Runtime's optimizers match, varied in what their conditions may overlook.

The builder adds the variations that suit any pattern: operands in the other order, further readers, graph
outputs in the middle, constants that are fed, shapes that broadcast, dynamic dims and subgraphs.
"""

from ..cases import Generator
from . import fusions, qdq, rewrites
from .table import PATTERNS

__all__ = ["fusions", "generators", "qdq", "rewrites"]


def generators() -> list[Generator]:
    return list(PATTERNS)
