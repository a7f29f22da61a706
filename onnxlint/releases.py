"""ONNX Runtime release numbers, and the `--ort` values that select them."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from onnxlint.errors import UsageError
from onnxlint.text import quote


class Release(NamedTuple):
    """Release 1.minor.patch."""

    minor: int
    patch: int = 0

    def __str__(self) -> str:
        return f"1.{self.minor}.{self.patch}"


_LAST_PATCH = {15: 1, 16: 3, 17: 3, 18: 1, 19: 2, 20: 1, 21: 1, 22: 1, 23: 2, 24: 4, 25: 1, 31: 1}
KNOWN = tuple(Release(minor, _LAST_PATCH.get(minor, 0)) for minor in range(15, 33))
"""The last patch of every minor release that the tables cover."""
OLDEST, NEWEST = KNOWN[0], KNOWN[-1]
_EARLIEST = Release(0)

_DISTRIBUTIONS = ("", "-gpu", "-directml", "-openvino", "-silicon")
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_CLAUSE = re.compile(r"\s*(>=|<=|==|!=|>|<)?\s*v?1\.(\d{1,4})(?:\.(\d{1,4})|\.[*x])?\s*")


def parse_version(version: str) -> Release | None:
    """Read a version as a build reports it, such as '1.18.1' or '1.25.0.dev20260101'."""
    match = re.match(r"1\.(\d+)\.(\d+)", version)
    return Release(int(match[1]), int(match[2])) if match else None


@cache
def installed() -> Release | None:
    """The release in this environment, found without importing it."""
    from importlib import metadata  # slow to import, and a cached check does not need it

    for suffix in _DISTRIBUTIONS:
        try:
            return parse_version(metadata.version(f"onnxruntime{suffix}"))
        except metadata.PackageNotFoundError:
            continue
    return None


def select(spec: str | None, present: Release | None) -> list[Release]:
    """The releases that an `--ort` value means. `present` stands for its minor release."""
    if spec is None:
        return [present or NEWEST]
    clauses = [_CLAUSE.fullmatch(part) for part in spec.split(",")]
    matches = [clause for clause in clauses if clause]
    if len(matches) < len(clauses):
        raise UsageError(f"{quote(spec)} is no ONNX Runtime release; write 1.18, 1.18.1 or '>=1.18,<1.24'")
    by_minor = {release.minor: release for release in (*KNOWN, *filter(None, [present]))}
    if all(match[1] in (None, "==") for match in matches):
        return sorted({_exact(match, by_minor) for match in matches})
    chosen = [r for r in sorted(by_minor.values()) if all(_satisfies(r, match) for match in matches)]
    if not chosen:
        raise UsageError(f"no release from 1.{OLDEST.minor} to 1.{NEWEST.minor} matches {quote(spec)}")
    return chosen


def _exact(match: re.Match[str], by_minor: dict[int, Release]) -> Release:
    minor = int(match[2])
    return Release(minor, int(match[3])) if match[3] else by_minor.get(minor, Release(minor))


def _satisfies(release: Release, match: re.Match[str]) -> bool:
    bound = (int(match[2]), int(match[3])) if match[3] else (int(match[2]),)
    return bool(_COMPARISONS[match[1] or "=="](tuple(release)[: len(bound)], bound))


def describe(releases: Iterable[Release]) -> str:
    """'1.18.1' for one release; runs of minor releases as '1.18 to 1.20, 1.23'."""
    unique = sorted(set(releases))
    if len(unique) == 1:
        return str(unique[0])
    runs: list[list[int]] = []
    for minor in sorted({release.minor for release in unique}):
        if runs and runs[-1][-1] == minor - 1:
            runs[-1].append(minor)
        else:
            runs.append([minor])
    return ", ".join(f"1.{run[0]}" if len(run) == 1 else f"1.{run[0]} to 1.{run[-1]}" for run in runs)


def nearest_known(release: Release) -> int:
    """The minor release whose tables stand for this one."""
    return min(max(release.minor, OLDEST.minor), NEWEST.minor)


def first_after(release: Release, works: Callable[[Release], bool]) -> str | None:
    """The first later minor release that works, as '1.24'."""
    return next((f"1.{r.minor}" for r in KNOWN if r.minor > release.minor and works(r)), None)


@dataclass(frozen=True)
class Span:
    """The releases from `first` up to, and not including, `fixed`."""

    first: Release = _EARLIEST
    fixed: Release | None = None

    def __contains__(self, release: Release) -> bool:
        return self.first <= release and (self.fixed is None or release < self.fixed)

    @property
    def fixed_in(self) -> str | None:
        return self.fixed and str(self.fixed).removesuffix(".0")

    def __str__(self) -> str:
        since = f"from 1.{self.first.minor}" if self.first.minor > OLDEST.minor else ""
        until = f"before {self.fixed_in}" if self.fixed else ""
        return f"releases {' and '.join(filter(None, [since, until]))}" if since or until else "every release"


def span(first: int = 0, fixed: int | None = None) -> Span:
    return Span(Release(first), None if fixed is None else Release(fixed))


EVERY_RELEASE = span()
