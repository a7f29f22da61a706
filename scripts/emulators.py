"""Python for Arm Linux under qemu-user, and for Windows under Wine, on an x86-64 Linux machine.

    apt-get install qemu-user libc6-arm64-cross libstdc++6-arm64-cross wine wine64

The interpreters come from conda-forge, with micromamba, and stay in onnxlint's cache folder.
"""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from onnxlint.store.folders import cache_folder

PYTHON = "3.11"
WHEEL_TAGS = {
    "linux-x86_64": "x86_64-manylinux_2_34",
    "linux-arm64": "aarch64-manylinux_2_34",
    "macos-arm64": "aarch64-apple-darwin",
    "macos-x86_64": "x86_64-apple-darwin",
    "windows-x86_64": "x86_64-pc-windows-msvc",
    "windows-arm64": "aarch64-pc-windows-msvc",
}
# A Neoverse N1, as in Graviton2 and Ampere Altra. ONNX Runtime crashes if it reads the host's own.
_CPU_INFO = """\
processor\t: {number}
Features\t: fp asimd fphp asimdhp asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x3
CPU part\t: 0xd0c
CPU revision\t: 1

"""


class Emulated(NamedTuple):
    python: Path
    """A script that takes Python's arguments."""
    site_packages: Path


def install(platform: str, folder: Path, *arguments: str | Path) -> None:
    """Another platform's wheels. The arguments are those of `uv pip install`."""
    command = [find_uv_bin(), "pip", "install", "--quiet", "--only-binary", ":all:", "--target", folder]
    command += ["--python-platform", WHEEL_TAGS[platform], "--python-version", PYTHON]
    subprocess.run([*command, *arguments], check=True, env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"})


def emulated(platform: str) -> Emulated:
    home = cache_folder() / "emulated" / platform
    return {"linux-arm64": _under_qemu, "windows-x86_64": _under_wine}[platform](home)


def _under_qemu(home: Path) -> Emulated:
    # It is its own sys.executable, so that child processes are emulated too, without binfmt_misc.
    script = home / "bin/python-qemu"
    if not script.exists():
        _create(home, "linux-aarch64")
        root = home / "root"  # qemu looks here first for every absolute path
        (root / "proc").mkdir(parents=True)
        (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
        cores = [_CPU_INFO.format(number=number) for number in range(os.cpu_count() or 1)]
        (root / "proc/cpuinfo").write_text("".join(cores))
        qemu = shlex.join(["qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(root), "-0", str(script)])
        _write_script(script, f"exec {qemu} {shlex.quote(str(home / f'bin/python{PYTHON}'))}")
    return Emulated(script, home / f"lib/python{PYTHON}/site-packages")


def _under_wine(home: Path) -> Emulated:
    script = home / "python-wine"
    if not script.exists():
        _create(home, "win-64")
        # Wine's own C runtime lacks functions that numpy calls; conda-forge ships Microsoft's.
        variables = [f"WINEPREFIX={home / 'wine'}", "WINEDEBUG=-all", "WINEDLLOVERRIDES=ucrtbase=n,b"]
        subprocess.run(["env", *variables, "wine", "winecfg", "-v", "win10"], check=True)
        _write_script(script, f"exec {shlex.join(['env', *variables, 'wine', str(home / 'python.exe')])}")
    return Emulated(script, home / "Lib/site-packages")


def _create(home: Path, subdir: str) -> None:
    command = ["micromamba", "create", "--quiet", "--yes", "--prefix", home, "--channel", "conda-forge"]
    subprocess.run([*command, "--platform", subdir, f"python={PYTHON}"], check=True)


def _write_script(path: Path, command: str) -> None:
    path.write_text(f'#!/bin/sh\n{command} "$@"\n')
    path.chmod(0o755)
