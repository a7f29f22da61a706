"""The kernels that a provider has in each release."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from onnxlint.ort.tables import rows_by_op
from onnxlint.platforms import PLATFORMS, Platform
from onnxlint.releases import Release

_OPEN_END = 999
USUAL: Platform = "linux-x86_64"
"""The platform of the main tables. Every other one has its kernels of the standard ops, and maybe more."""

Binding = Mapping[str, str]
"""The element type of each type parameter and formal parameter of a node."""


def as_float(bound: Binding) -> dict[str, str]:
    """The types with which the CPU runs a float16 node that it has no kernel for."""
    return {parameter: "float" if name == "float16" else name for parameter, name in bound.items()}


@cache
def tabled_releases(ep: str) -> tuple[int, int]:
    rows = [row for rows in rows_by_op(f"{ep}_kernels").values() for row in rows]
    return min(row[0] for row in rows), max(row[1] for row in rows)


def kernels_for(
    domain: str, op_type: str, since: int, release: Release, ep: str = "cpu", platform: Platform = USUAL
) -> list[Binding]:
    """For each kernel of this version of the op, the types that it takes, joined by spaces."""
    rows = _rows(f"{ep}_kernels", domain, op_type, _nearest(release, ep))
    if ep == "cpu" and platform != USUAL:
        special = _rows("platform_kernels", domain, op_type, _nearest(release, ep))
        lacking = [kernel for *kernel, platforms in special if platform not in platforms]
        rows = [kernel for kernel in rows if kernel not in lacking]
        rows += [kernel for *kernel, platforms in special if platform in platforms]
    return [allowed for start, end, allowed in rows if start == since or start < since <= end < _OPEN_END]


def _nearest(release: Release, ep: str) -> int:
    oldest, newest = tabled_releases(ep)
    return min(max(release.minor, oldest), newest)


def _rows(table: str, domain: str, op_type: str, minor: int) -> list[list[Any]]:
    rows = rows_by_op(table).get((domain, op_type), [])
    return [rest for first, last, *rest in rows if first <= minor <= last]


def platforms_with(domain: str, op_type: str, dtype: str | None, release: Release) -> list[Platform] | None:
    """For an op that only some platforms have a CPU kernel for: those that can run it. None for other ops."""
    minor = _nearest(release, "cpu")
    special = _rows("platform_kernels", domain, op_type, minor)
    kernels = [kernel for *kernel, _ in special]
    if not special or any(kernel not in kernels for kernel in _rows("cpu_kernels", domain, op_type, minor)):
        return None
    found = set()
    for _, _, allowed, platforms in special:
        # Without a kernel for float16, one for float runs between Casts.
        if dtype is None or allowed["T"] in (dtype, as_float({"T": dtype})["T"]):
            found.update(platforms)
    return [platform for platform in PLATFORMS if platform in found]


def matches_kernel(
    domain: str,
    op_type: str,
    since: int,
    bound: Binding,
    release: Release,
    ep: str = "cpu",
    platform: Platform = USUAL,
) -> bool:
    return any(
        all(bound[parameter] in names.split() for parameter, names in allowed.items() if parameter in bound)
        for allowed in kernels_for(domain, op_type, since, release, ep, platform)
    )


def runs_on_cpu(
    domain: str,
    op_type: str,
    since: int,
    bound: Binding,
    release: Release,
    platform: Platform = USUAL,
    table: str = "cpu",
) -> bool:
    """With the Casts that ONNX Runtime puts around a float16 node."""
    return any(
        matches_kernel(domain, op_type, since, types, release, table, platform)
        for types in (bound, as_float(bound))
    )
