"""Which files a release of ONNX Runtime agrees to open for a model."""

import os
from pathlib import Path, PureWindowsPath

from onnxlint.model.model import Model
from onnxlint.releases import Release, span

LARGEST_FILE = 2**31 - 2
"""In bytes. It is protobuf's limit, so every release has it."""

CONFINES_DATA = Release(24)
"""From here on, external data must lie inside the model's folder once links are followed."""
FOLLOWS_MODEL_LINK = Release(24, 2)
"""From here on, where the model is itself a link, the folder of the file behind it counts too."""
_TAKES_ABSOLUTE_PATHS = span(19, CONFINES_DATA.minor)


def real(path: Path) -> Path:
    """With all links followed. Unlike `Path.resolve`, it does not raise for links that form a loop."""
    return Path(os.path.realpath(path))


def is_inside(path: Path, folder: Path) -> bool:
    return real(path).is_relative_to(real(folder))


def is_absolute(location: str) -> bool:
    return bool(PureWindowsPath(location).anchor)  # knows both kinds of separator and root


def may_open(model: Model, location: str, release: Release) -> bool:
    """Whether the release lets the model name this data file. The file may still be missing."""
    if is_absolute(location):
        return release in _TAKES_ABSOLUTE_PATHS
    path = model.folder / location
    if release < CONFINES_DATA or is_inside(path, model.folder):
        return True
    if release >= FOLLOWS_MODEL_LINK and model.path and model.path.is_symlink():
        return is_inside(path, real(model.path).parent)
    return False
