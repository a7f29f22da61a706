"""Which files a command's paths stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from onnxlint.errors import ModelError

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
SCRIPT_SUFFIXES = (".py", ".pyw")
_MOST_FOLDERS_UP = 3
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


def with_owners(paths: Iterable[Path], *, drop_others: bool) -> list[Path]:
    """A data file stands for the models that keep their weights in it, beside it or in a folder above."""
    found: list[Path] = []
    data_of = cache(_data_files)
    for path in paths:
        if path.is_dir() or path.suffix.lower() in MODEL_SUFFIXES + SCRIPT_SUFFIXES:
            found.append(path)
            continue
        folders = [path.parent, *path.parents[1:_MOST_FOLDERS_UP]]
        models = (
            file for folder in folders for file in _files_in(folder) if file.suffix.lower() in MODEL_SUFFIXES
        )
        found += [model for model in models if path in data_of(model)] or [path] * (not drop_others)
    return found


def _files_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _data_files(path: Path) -> set[Path]:
    from onnxlint.model.read import read_model
    from onnxlint.model.tensors import data_locations

    with suppress(ModelError):
        return {path.parent / location for location in data_locations(read_model(path))}
    return set()
