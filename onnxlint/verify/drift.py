"""How far the outputs of a less precise model are off, as one number that a search can follow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxlint.runtime.session import Outputs
from onnxlint.text import percent, quote
from onnxlint.verify.compare import compare, is_numeric

_JUMP = 3


@dataclass(frozen=True)
class Drift:
    error: float = 0.0
    """For floats, measured as the judge's tolerances are. For whole numbers, the share that differ."""
    text: str = "no output differs"
    output: str | None = None
    sample: int = 0
    is_discrete: bool = False
    """Whether whole numbers or a shape differ, which the least rounding can cause at a near tie."""

    def __str__(self) -> str:
        return self.text


def drift_of(got: Sequence[Outputs], wanted: Sequence[Outputs]) -> Drift:
    """In the worst output of the worst sample."""
    found = [Drift()]
    for sample, (one, other) in enumerate(zip(got, wanted, strict=True)):
        found += [drift_in(name, one[name], other[name], sample) for name in other]
    return max(found, key=lambda drift: drift.error)


def drift_in(name: str, got: Any, wanted: Any, sample: int = 0) -> Drift:
    got, wanted = _widened(got), _widened(wanted)
    difference = compare([{name: got}], [{name: wanted}], free="NaN")
    if difference.mismatch:
        return Drift(math.inf, difference.mismatch, name, sample, difference.in_shape)
    if difference.in_integers:
        share = float(np.mean(got != wanted)) if is_numeric(wanted) else 1.0
        return Drift(share, f"{percent(share)} of {quote(name)} differs", name, sample, is_discrete=True)
    return Drift(difference.relative, f"{quote(name)} is off by {percent(difference.relative)}", name, sample)


def _widened(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_widened, value))
    return value.astype(np.float32) if is_numeric(value) and value.dtype == np.float16 else value


def first_jump(error: Callable[[int], float], count: int, limit: float) -> tuple[int, bool]:
    """Bisect for the step with which an error passes `limit`, and say whether that step alone does it.

    `error(n)` is the error after the first n of `count` steps. Where it creeps over the limit, a far larger
    error may still start at one later step.
    """
    found = []
    for threshold in dict.fromkeys([limit, max(min(error(count), 1) / _JUMP, limit)]):
        sound, spoilt = 0, count
        while spoilt - sound > 1:
            middle = (sound + spoilt) // 2
            if error(middle) > threshold:
                spoilt = middle
            else:
                sound = middle
        if error(spoilt) > _JUMP * error(sound):
            return sound, True
        found.append(sound)
    return found[0], False
