"""onnxruntime-web in the cache, installed by npm when it is first needed."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from onnxlint.errors import SetupError
from onnxlint.releases import Release
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.store.folders import cache_folder
from onnxlint.text import quote

_NAME = "onnxruntime-web"
_NO_NODE = "onnxruntime-web needs Node.js 18 or newer, with npm; install it and put it on the PATH"


def find_node() -> str:
    if node := shutil.which("node"):
        return node
    raise SetupError(_NO_NODE)


def installed_files(runtimes: Runtimes, release: Release) -> Path:
    """The package's folder `dist`."""
    home = cache_folder() / "environments" / f"{_NAME}-{release}"
    files = home / "node_modules" / _NAME / "dist"
    if files.is_dir():
        return files
    if runtimes.offline:
        raise SetupError(f"{_NAME} {release} is not in the cache, and --offline forbids installing it")
    npm = shutil.which("npm")
    if npm is None:
        raise SetupError(_NO_NODE)
    runtimes.notify(f"installing {_NAME} {release} into {home} (once)")
    try:
        _install(npm, home, f"{_NAME}@{release}")
    except OSError as error:
        if not files.is_dir():  # else another process was faster
            raise SetupError(f"cannot install into {quote(str(home.parent))}: {error.strerror}") from error
    return files


def _install(npm: str, home: Path, package: str) -> None:
    """Under another name first, so that no other process sees half of it."""
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=home.parent) as scratch:
        staged = Path(scratch, "package")
        staged.mkdir()
        (staged / "package.json").write_text("{}", encoding="utf-8")
        command = [
            npm,
            "install",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--no-package-lock",
            package,
        ]
        done = subprocess.run(
            command, cwd=staged, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            raise SetupError(f"npm cannot install {package}: {' '.join(done.stderr.splitlines()[:2])}")
        staged.rename(home)
