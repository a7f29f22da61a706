"""The kernels that a provider has in each release."""

from collections.abc import Mapping
from functools import cache

from onnxlint.ort.tables import rows_by_op
from onnxlint.releases import Release

_OPEN_END = 999

Binding = Mapping[str, str]
"""The element type of each type parameter and formal parameter of a node."""


def as_float(bound: Binding) -> dict[str, str]:
    """The types with which the CPU runs a float16 node that it has no kernel for."""
    return {parameter: "float" if name == "float16" else name for parameter, name in bound.items()}


@cache
def tabled_releases(ep: str) -> tuple[int, int]:
    rows = [row for rows in rows_by_op(f"{ep}_kernels").values() for row in rows]
    return min(row[0] for row in rows), max(row[1] for row in rows)


def kernels_for(domain: str, op_type: str, since: int, release: Release, ep: str = "cpu") -> list[Binding]:
    """For each kernel of this version of the op, the types that it takes, joined by spaces."""
    oldest, newest = tabled_releases(ep)
    minor = min(max(release.minor, oldest), newest)
    return [
        allowed
        for first, last, start, end, allowed in rows_by_op(f"{ep}_kernels").get((domain, op_type), [])
        if first <= minor <= last and (start == since or start < since <= end < _OPEN_END)
    ]


def matches_kernel(
    domain: str, op_type: str, since: int, bound: Binding, release: Release, ep: str = "cpu"
) -> bool:
    return any(
        all(bound[parameter] in names.split() for parameter, names in allowed.items() if parameter in bound)
        for allowed in kernels_for(domain, op_type, since, release, ep)
    )


def runs_on_cpu(domain: str, op_type: str, since: int, bound: Binding, release: Release) -> bool:
    """With the Casts that ONNX Runtime puts around a float16 node."""
    return any(matches_kernel(domain, op_type, since, types, release) for types in (bound, as_float(bound)))
