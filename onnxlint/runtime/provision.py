"""Cached environments that hold one ONNX Runtime release each."""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from onnxlint import releases
from onnxlint.errors import SetupError
from onnxlint.ort import wheels
from onnxlint.platforms import this_platform
from onnxlint.releases import Release
from onnxlint.store.folders import cache_folder
from onnxlint.text import quote

_NEEDS_MACOS_14 = Release(24)
_TAKES_NUMPY_2 = Release(19)
# For each Python 3.x, the releases that have wheels for it.
_RELEASES_OF_PYTHON = {
    9: releases.span(fixed=20),
    10: releases.span(fixed=24),
    11: releases.span(),
    12: releases.span(17),
    13: releases.span(20),
    14: releases.span(24),
    15: releases.span(releases.NEWEST.minor + 1),
}


def interpreter_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def newest_installable() -> Release:
    return max(release for release in releases.KNOWN if _why_no_wheel(release) is None)


def newest_cached() -> Release | None:
    found = []
    for home in (cache_folder() / "environments").glob("onnxruntime-1.*"):
        release = releases.parse_version(home.name.removeprefix("onnxruntime-"))
        if release and interpreter_in(_home(release)).exists():
            found.append(release)
    return max(found, default=None)


def provision(
    release: Release,
    *,
    offline: bool,
    notify: Callable[[str], None],
    build: str = "",
    packages: Sequence[str] = (),
) -> Path:
    """The interpreter of the cached environment for `release`, which is installed on first use.

    A `build` with its `packages` is an environment of its own, for a provider.
    """
    home = _home(release, build)
    if interpreter_in(home).exists():
        return interpreter_in(home)
    if reason := _why_no_wheel(release):
        raise SetupError(f"{reason}; choose another release with --ort, or your own build with --python")
    what = packages[0] if packages else f"ONNX Runtime {release}"
    if offline:
        message = f"{what} is not in the cache, and --offline forbids installing it"
        if releases.installed() is None:
            message += "; no build is installed beside onnxlint either (`pip install onnxruntime`)"
        raise SetupError(message)
    notify(f"installing {what} into {home} (once)")
    requirements = list(packages) or [f"onnxruntime=={release}"]
    # The worker imports numpy and ONNX Runtime, and none of the tools' other dependencies.
    requirements.append("numpy" if release >= _TAKES_NUMPY_2 else "numpy<2")
    try:
        _install(home, release, requirements)
    except SetupError as error:
        raise SetupError(f"cannot install {requirements[0]}: {error}") from error
    except OSError as error:
        raise SetupError(
            f"cannot write the cache {quote(str(home.parent))}: {error.strerror}; set ONNXLINT_CACHE_DIR"
        ) from error
    return interpreter_in(home)


def _home(release: Release, build: str = "") -> Path:
    package = f"onnxruntime-{build}" if build else "onnxruntime"
    return cache_folder() / "environments" / f"{package}-{release}-{sys.platform}-{platform.machine()}"


def _why_no_wheel(release: Release) -> str | None:
    here = this_platform()
    if not wheels.has_wheel(release, here):
        published = releases.describe(wheels.known_releases(here))
        return f"ONNX Runtime {release} has no wheel for {here}, which has {published}"
    macos = platform.mac_ver()[0]
    if macos and int(macos.split(".")[0]) < 14 and release >= _NEEDS_MACOS_14:
        return f"ONNX Runtime {release} needs macOS 14, and this is {macos}"
    return None


def _install(home: Path, release: Release, requirements: list[str]) -> None:
    """Build under another name and rename, so that no other process sees half an environment."""
    from onnxlint.runtime.uv import Uv  # most runs install nothing

    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=home.parent) as scratch:
        uv, staged = Uv(Path(scratch)), Path(scratch, "environment")
        uv.create(staged, _python_for(release, uv.find_python))
        uv.install(interpreter_in(staged), requirements)
        if interpreter_in(home).exists():
            return  # another process was faster
        shutil.rmtree(home, ignore_errors=True)  # left without its interpreter by a Python upgrade
        try:
            staged.rename(home)
        except OSError:
            if not interpreter_in(home).exists():
                raise


def _python_for(release: Release, find: Callable[[str], str | None]) -> str:
    """Our own where the release has wheels for it, and else another that is on this machine."""
    minors = [minor for minor, supported in _RELEASES_OF_PYTHON.items() if release in supported]
    if sys.version_info.minor in minors:
        return sys.executable
    oldest, newest = minors[0], minors[-1]
    if found := find(f">=3.{oldest},<3.{newest + 1}"):
        return found
    raise SetupError(
        f"it needs Python 3.{oldest} to 3.{newest}, and none was found. Put one on the PATH, or download "
        f"one with `{sys.executable} -m uv python install 3.{newest}`"
    )
