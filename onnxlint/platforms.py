"""The operating systems and processors that ONNX Runtime has wheels for, as `--platform` names them."""

import platform
import sys
from functools import cache
from typing import Literal, cast, get_args

Platform = Literal[
    "linux-x86_64", "linux-arm64", "macos-arm64", "macos-x86_64", "windows-x86_64", "windows-arm64"
]
PLATFORMS: tuple[Platform, ...] = get_args(Platform)


@cache
def this_platform() -> Platform:
    """That of this Python, which under emulation is not the machine's."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")
    # On Windows, machine() names the processor even to an emulated process.
    machine = platform.python_compiler() if system == "windows" else platform.machine()
    is_arm64 = "arm64" in machine.lower() or "aarch64" in machine.lower()
    return cast("Platform", f"{system}-{'arm64' if is_arm64 else 'x86_64'}")


def is_arm(name: Platform) -> bool:
    return name.endswith("-arm64")
