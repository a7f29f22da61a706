"""Compare the outputs of two runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.model.tensors import Array
from onnxlint.runtime.session import Outputs
from onnxlint.target import Target
from onnxlint.text import quote

# What reordered arithmetic may change, relative to a value plus the usual size of its tensor.
_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2, "float": 1e-4, "double": 1e-10}
HALF_PRECISION = _TOLERANCES["float16"]
QUANTIZED = _TOLERANCES["bfloat16"]  # it has 8 bits too

Free = Literal["nothing", "NaN", "not finite"]
"""The wanted values that any other may stand for."""


@dataclass(frozen=True)
class Difference:
    largest: float = 0.0
    relative: float = 0.0
    """The largest difference, measured as the tolerances are."""
    output: str | None = None
    """Where the relative difference is largest."""
    mismatch: str | None = None
    """A difference that no tolerance covers: in names, types, shapes, or which values are finite."""
    in_integers: bool = False
    in_shape: bool = False

    def is_within(self, tolerance: float) -> bool:
        return self.mismatch is None and not self.in_integers and self.relative <= tolerance

    @property
    def badness(self) -> tuple[bool, bool, float]:
        return self.mismatch is not None, self.in_integers, self.relative

    def __str__(self) -> str:
        if self.mismatch or not self.largest:
            return self.mismatch or "no difference"
        return f"largest difference {self.largest:.2g}, in {quote(self.output or '')}"


def worst_of(differences: Iterable[Difference]) -> Difference:
    return max(differences, key=lambda difference: difference.badness, default=Difference())


def require_tolerance(tolerance: float | None) -> None:
    """One that the user gave."""
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise UsageError(f"the tolerance is a share of a value, such as 0.01, not {tolerance}")


def tolerance_of(facts: Facts) -> float:
    """The tolerance for the least precise float type that the model computes in."""
    used = {facts.types.dtype(value) for node in facts.nodes for value in node.outputs}
    return next((limit for name, limit in _TOLERANCES.items() if name in used), _TOLERANCES["float"])


def tolerance_on(target: Target, tolerance: float) -> float:
    """Other providers may compute in half precision, whatever the model's types."""
    return tolerance if target.provider.is_cpu else max(tolerance, HALF_PRECISION)


def tolerance_when_optimized(facts: Facts, target: Target) -> float:
    """By design, a MatMul with quantized weights is fused into one that rounds its input to 8 bits."""
    is_fused = target.session.opt_level in ("extended", "all") and any(
        facts.flow.producer(node.input(1), "DequantizeLinear")
        and not facts.flow.producer(node.input(0), "DequantizeLinear")
        for node in facts.nodes_of("MatMul", "Gemm")
    )
    tolerance = tolerance_on(target, tolerance_of(facts))
    return max(tolerance, QUANTIZED) if is_fused else tolerance


def compare(
    got: Sequence[Outputs],
    wanted: Sequence[Outputs],
    *,
    free: Free = "nothing",
    slack: Mapping[str, float | Array] | None = None,
) -> Difference:
    """`slack` has, by name, how far the values may differ before it counts: one number, or one for each."""
    differences = [Difference()]
    for one, other in zip(got, wanted, strict=True):
        if list(one) != list(other):
            return Difference(mismatch=f"the outputs are {list(one)}, not {list(other)}")
        for name in other:
            differences += _compare(name, one[name], other[name], free, (slack or {}).get(name, 0.0))
    return worst_of(differences)


def _compare(name: str, got: Any, wanted: Any, free: Free, slack: float | Array) -> Iterator[Difference]:
    def mismatch(what: str) -> Difference:
        return Difference(output=name, mismatch=f"{quote(name)} {what}")

    if isinstance(wanted, dict) and isinstance(got, dict) and list(got) == list(wanted):
        got, wanted = list(got.values()), list(wanted.values())
    if isinstance(wanted, list) and isinstance(got, list) and len(got) == len(wanted):
        for one, other in zip(got, wanted, strict=True):
            yield from _compare(name, one, other, free, slack)
    elif any(isinstance(value, list | dict | None) for value in (got, wanted)):
        if got is not wanted:
            yield mismatch("has other elements")
    elif (got := np.asarray(got)).dtype != (wanted := np.asarray(wanted)).dtype:
        yield mismatch(f"is {got.dtype}, not {wanted.dtype}")
    elif got.shape != wanted.shape:
        yield replace(mismatch(f"has shape {list(got.shape)}, not {list(wanted.shape)}"), in_shape=True)
    elif wanted.dtype.kind not in "fiub":
        if not np.array_equal(got, wanted):
            yield mismatch("has other values")
    elif not np.array_equal(got, wanted, equal_nan=True):
        slacks = np.broadcast_to(slack, wanted.shape)
        counts = np.isfinite(slacks)
        if free != "nothing":
            counts = counts & (np.isfinite(wanted) if free == "not finite" else ~np.isnan(wanted))
        finite, special = counts & np.isfinite(wanted), counts & ~np.isfinite(wanted)
        if not np.isfinite(got[finite]).all():
            yield mismatch("is NaN or infinite where it should be finite")
        elif not np.array_equal(got[special], wanted[special], equal_nan=True):
            yield mismatch("differs where it should be NaN or infinite")
        elif finite.any():
            yield _measure(name, got[finite], wanted[finite], slacks[finite])


def _measure(name: str, got: Array, wanted: Array, slacks: Array) -> Difference:
    with np.errstate(over="ignore"):
        distance = np.abs(got.astype(float) - wanted.astype(float))
    is_integer = wanted.dtype.kind != "f"
    if is_integer:  # doubles do not tell the largest ones apart
        distance = np.maximum(distance, got != wanted)
    excess = np.maximum(distance - slacks, 0)
    relative = float((excess / (np.abs(wanted.astype(float)) + (usual_size(wanted) or 1.0))).max())
    return Difference(float(distance.max()), relative, name, in_integers=is_integer and bool(excess.any()))


def usual_size(array: Array) -> float:
    """Not the largest value: one masked entry of -1e9 would excuse everything else."""
    sizes = np.abs(array[np.isfinite(array)].astype(float))
    ordinary = sizes[sizes < 1e4] if (sizes < 1e4).any() else sizes
    if not ordinary.size:
        return 0.0
    return min(float(ordinary.max()), max(float(ordinary.mean()), 1.0))


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub"


def is_telling(runs: Sequence[Outputs]) -> bool:
    """Whether every output varies enough that a mistake before it would show."""
    for name in runs[0] if runs else ():
        arrays = [run[name] for run in runs if is_numeric(run[name])]
        values = np.concatenate([array.ravel() for array in arrays] or [np.arange(2)]).astype(float)
        values = values[np.isfinite(values)]
        if not values.size or np.ptp(values) <= 1e-3 * np.abs(values).max():
            return False
    return True


def has_non_finite(runs: Sequence[Outputs], *, only_nan: bool = False) -> str | None:
    """The first output that holds a NaN or an infinity."""
    for run in runs:
        for name, value in run.items():
            if (
                isinstance(value, np.ndarray)
                and value.dtype.kind == "f"
                and (np.isnan(value) if only_nan else ~np.isfinite(value)).any()
            ):
                return name
    return None
