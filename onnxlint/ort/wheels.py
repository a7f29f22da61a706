"""The releases that have an `onnxruntime` wheel for each platform."""

from onnxlint.platforms import Platform
from onnxlint.releases import KNOWN, Release

_FIRST: dict[Platform, Release] = {"windows-arm64": Release(24, 2)}
_LAST: dict[Platform, Release] = {"macos-x86_64": Release(23, 2)}


def has_wheel(release: Release, platform: Platform) -> bool:
    """A release beyond the known ones is taken to have the platforms of the nearest."""
    return _FIRST.get(platform, release) <= release <= _LAST.get(platform, release)


def known_releases(platform: Platform) -> list[Release]:
    return [release for release in KNOWN if has_wheel(release, platform)]


def oldest(platform: Platform) -> Release:
    return known_releases(platform)[0]


def newest(platform: Platform) -> Release:
    return known_releases(platform)[-1]
