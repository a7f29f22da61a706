"""Cached environments that hold one ONNX Runtime release each, made with uv."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from onnxlint.errors import SetupError
from onnxlint.releases import Release
from onnxlint.store.folders import cache_folder
from onnxlint.text import quote

# The first minor release with wheels for each Python 3.x.
_FIRST_WHEEL = {11: 15, 12: 17, 13: 20, 14: 24}


def interpreter_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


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
    parts = ("onnxruntime", build, str(release), sys.platform, platform.machine())
    home, what = (
        cache_folder() / "environments" / "-".join(filter(None, parts)),
        packages[0] if packages else f"ONNX Runtime {release}",
    )
    if interpreter_in(home).exists():
        return interpreter_in(home)
    if offline:
        raise SetupError(f"{what} is not in the cache, and --offline forbids installing it")
    notify(f"installing {what} into {home} (once)")
    numpy = "numpy<2" if release.minor < 19 else "numpy"
    try:
        _install(home, _python_for(release), [*(packages or [f"onnxruntime=={release}"]), numpy])
    except OSError as error:
        raise SetupError(
            f"cannot write the cache {quote(str(home.parent))}: {error.strerror}; set ONNXLINT_CACHE_DIR"
        ) from error
    return interpreter_in(home)


def _python_for(release: Release) -> str:
    first = _FIRST_WHEEL.get(sys.version_info.minor)
    return sys.executable if first is not None and release.minor >= first else "3.11"


def _install(home: Path, python: str, requirements: list[str]) -> None:
    """Build under another name and rename, so that no other process sees half an environment."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=home.parent) as scratch:
        staged = Path(scratch, "environment")
        what = requirements[0]
        _uv(what, "venv", "--relocatable", "--no-project", "--python", python, str(staged))
        # The worker imports numpy and ONNX Runtime, and none of the tools' other dependencies.
        flags = ["--no-deps", "--compile-bytecode", "--only-binary", ":all:"]
        _uv(what, "pip", "install", *flags, "--python", str(interpreter_in(staged)), *requirements)
        if interpreter_in(home).exists():
            return  # another process was faster
        shutil.rmtree(home, ignore_errors=True)  # left without its interpreter by a Python upgrade
        try:
            staged.rename(home)
        except OSError:
            if not interpreter_in(home).exists():
                raise


def _uv(what: str, *arguments: str) -> None:
    from uv import find_uv_bin

    # Run outside the user's project, whose own uv settings are about other packages.
    done = subprocess.run(
        [find_uv_bin(), "--quiet", *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
        cwd=cache_folder(),
    )
    if done.returncode:
        raise SetupError(f"cannot install {what}: {' '.join(done.stderr.split())[:600]}")
