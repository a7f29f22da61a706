"""The usual figures for how alike two tensors are."""

import math
from typing import Any

import numpy as np

from onnxlint.model.tensors import Array
from onnxlint.reports import OutputComparison
from onnxlint.verify.compare import is_numeric
from onnxlint.verify.drift import Drift, drift_in


def relative_error(got: Array, wanted: Array) -> float:
    """The norm of the difference, to that of `wanted`. Where that is not finite, nothing counts."""
    if np.shape(got) != wanted.shape:
        return math.inf
    got, wanted = _finite_pairs(np.asarray(got), wanted)
    if not np.isfinite(got).all():
        return math.inf
    noise, signal = np.linalg.norm(got - wanted), np.linalg.norm(wanted)
    return float(noise / signal) if signal else float(noise > 0)


def _finite_pairs(got: Array, wanted: Array) -> tuple[Array, Array]:
    counts = np.isfinite(wanted)
    return got[counts].astype(float), wanted[counts].astype(float)


class OutputTally:
    """Adds up one output over the samples."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.worst = Drift()
        self._largest = self._noise = self._signal = self._got = self._product = 0.0
        self._agreeing = self._choices = 0
        self._is_measured = True

    def add(self, got: Any, wanted: Any, sample: int) -> None:
        self.worst = max(self.worst, drift_in(self._name, got, wanted, sample), key=lambda drift: drift.error)
        if not (is_numeric(got) and is_numeric(wanted) and got.shape == wanted.shape):
            self._is_measured = False
            return
        self._add_choices(got, wanted)
        got, wanted = _finite_pairs(got, wanted)
        if not np.isfinite(got).all():
            self._is_measured = False
            return
        self._largest = max(self._largest, float(np.abs(got - wanted).max(initial=0)))
        self._noise += float(np.sum((got - wanted) ** 2))
        self._signal += float(wanted @ wanted)
        self._got += float(got @ got)
        self._product += float(got @ wanted)

    def _add_choices(self, got: Array, wanted: Array) -> None:
        if wanted.dtype.kind == "f":
            axis = 1 if wanted.ndim == 4 else -1  # the channels of an image, or else the last axis
            if not wanted.ndim or wanted.shape[axis] < 2:
                return
            got, wanted = got.argmax(axis), wanted.argmax(axis)
        self._agreeing += int(np.sum(got == wanted))
        self._choices += wanted.size

    def result(self, tolerance: float) -> OutputComparison:
        largest = cosine = sqnr = None
        if self._is_measured:
            largest = self._largest
            if self._signal and self._got:
                cosine = self._product / math.sqrt(self._signal) / math.sqrt(self._got)
            if self._signal:
                sqnr = 10 * math.log10(self._signal / self._noise) if self._noise else math.inf
        return OutputComparison(
            self._name,
            self.worst.error <= tolerance,
            self.worst.error,
            largest,
            cosine,
            sqnr,
            self._agreeing / self._choices if self._choices else None,
            None if math.isfinite(self.worst.error) else self.worst.text,
        )
