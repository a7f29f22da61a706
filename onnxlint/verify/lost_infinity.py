"""Before 1.29, a MaxPool with indices gives a finite value and no index for a window of minus infinities.

A repair need not copy that fault, so such inputs cannot refute it.
"""

from collections.abc import Iterable

import numpy as np

from onnxlint.model.graph import Node
from onnxlint.target import Target
from onnxlint.verify.compare import is_numeric
from onnxlint.verify.hard_values import Attempt

_FIXED_IN = 29


def without_lost_infinity(attempts: list[Attempt], nodes: Iterable[Node], on: Target | None) -> list[Attempt]:
    """`nodes` are the original's, and `on` is where it runs."""
    if on is None or on.release.minor >= _FIXED_IN or not any(map(_tracks_indices, nodes)):
        return attempts
    return [attempt for attempt in attempts if not _has_minus_infinity(attempt)]


def _tracks_indices(node: Node) -> bool:
    return node.is_op("MaxPool") and bool(node.output(1) or node.attribute("storage_order"))


def _has_minus_infinity(attempt: Attempt) -> bool:
    return any(is_numeric(value) and np.isneginf(value).any() for value in attempt.feeds.values())
