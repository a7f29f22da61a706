"""Which files a command's paths stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
SCRIPT_SUFFIXES = (".py", ".pyw")
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def is_script(path: Path) -> bool:
    return path.suffix.lower() in SCRIPT_SUFFIXES


def expand(paths: Iterable[Path], excludes: Callable[[Path], bool], *, scripts: bool) -> list[Path]:
    """Folders stand for the models in them at any depth, and with `scripts` for the Python files too."""
    suffixes = MODEL_SUFFIXES + SCRIPT_SUFFIXES * scripts
    found = (file for path in paths for file in (_walk(path, suffixes) if path.is_dir() else [path]))
    return [path for path in dict.fromkeys(found) if not excludes(path)]


def _walk(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        names = sorted(name for name in files if not name.startswith("."))
        yield from (Path(folder, name) for name in names if name.lower().endswith(suffixes))


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in _FOREIGN_FOLDERS or (folder / "pyvenv.cfg").exists()
