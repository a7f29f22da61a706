"""The providers that run on an ordinary machine, and the packages that bring them."""

from importlib import metadata
from typing import NamedTuple

from onnxlint.errors import SetupError
from onnxlint.releases import Release


class Live(NamedTuple):
    package: str
    version: str | None
    """For a plugin, the one that the rules were checked against; None for a whole build of ONNX Runtime."""
    oldest: Release
    newest: Release | None = None


LIVE = {
    "openvino": Live("onnxruntime-openvino", None, Release(17), Release(24, 1)),
    "qnn": Live("onnxruntime-qnn", "2.7.0", Release(24, 2)),
    "webgpu": Live("onnxruntime-ep-webgpu", "0.4.0", Release(24, 4)),
}


def is_installed(ep: str) -> bool:
    try:
        return bool(metadata.version(LIVE[ep].package))
    except metadata.PackageNotFoundError:
        return False


def default_release(ep: str, installed: Release | None) -> Release | None:
    """The installed release, unless the provider has no build of it."""
    newest = LIVE[ep].newest if ep in LIVE and not is_installed(ep) else None
    return newest if newest and (installed is None or installed.minor >= newest.minor) else installed


def requirements(ep: str, release: Release) -> list[str]:
    live = LIVE[ep]
    if release < live.oldest or (live.newest and release.minor > live.newest.minor):
        known = f"{live.oldest} to {live.newest}" if live.newest else f"{live.oldest} and later"
        raise SetupError(
            f"{live.package} is for ONNX Runtime {known}; choose one with --ort, or use --python"
        )
    if live.version is None:
        return [f"{live.package}==1.{release.minor}.*"]
    return [f"{live.package}=={live.version}", f"onnxruntime=={release}"]
