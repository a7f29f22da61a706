"""Make an environment with uv, apart from the user's project, whose settings are about other packages."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from onnxlint.errors import SetupError
from onnxlint.runtime import pip_settings

# These say where packages and Pythons are, and how to connect. Others, like UV_OVERRIDE, change the result.
_KEPT_VARIABLES = (
    "UV_CACHE_DIR",
    "UV_CONCURRENT_",
    "UV_CREDENTIALS_DIR",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_HTTP_",
    "UV_INDEX",
    "UV_INSECURE_HOST",
    "UV_KEYRING_PROVIDER",
    "UV_NATIVE_TLS",
    "UV_NO_CACHE",
    "UV_NO_CONFIG",
    "UV_OFFLINE",
    "UV_PYTHON_INSTALL_DIR",
    "UV_SYSTEM_CERTS",
)
_LONGEST_ERROR = 600


class Uv:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        # uv looks upwards for a project. It stops at this one, and still reads the user's own uv.toml.
        (scratch / "pyproject.toml").write_text("[tool.uv.workspace]\n", encoding="utf-8")

    def find_python(self, versions: str) -> str | None:
        """One that is on this machine, for a range such as '>=3.9,<3.13'."""
        done = self._run(["python", "find", "--system", "--no-project", versions], {})
        return None if done.returncode else done.stdout.strip()

    def create(self, environment: Path, python: str) -> None:
        command = ["venv", "--quiet", "--relocatable", "--no-project", "--python", python, str(environment)]
        _require_success(self._run(command, {}))

    def install(self, interpreter: Path, requirements: Sequence[str]) -> None:
        """Only these, without their dependencies."""
        # As overrides too, or one in the user's uv.toml would silently give another release.
        (self._scratch / "overrides.txt").write_text("\n".join(requirements), encoding="utf-8")
        sources = pip_settings.sources()
        command = ["pip", "install", "--quiet", "--no-deps", "--compile-bytecode", "--only-binary", ":all:"]
        command += ["--override", "overrides.txt", "--python", str(interpreter), *sources.flags]
        _require_success(self._run([*command, *requirements], sources.variables))

    def _run(self, arguments: list[str], variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
        inherited = {name: value for name, value in os.environ.items() if _is_kept(name)}
        return subprocess.run(
            [find_uv_bin(), "--no-python-downloads", "--color", "never", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
            cwd=self._scratch,
            env=inherited | variables,
        )


def _is_kept(variable: str) -> bool:
    return not variable.startswith("UV_") or variable.startswith(_KEPT_VARIABLES)


def _require_success(done: subprocess.CompletedProcess[str]) -> None:
    if done.returncode:
        raise SetupError(" ".join(done.stderr.split())[:_LONGEST_ERROR])
