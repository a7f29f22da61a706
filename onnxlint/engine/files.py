"""Which files a command's paths stand for."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from onnxlint.config.files import excluder, find_config
from onnxlint.config.options import Options, notifier
from onnxlint.engine.gitignore import Gitignore
from onnxlint.errors import ModelError, UsageError
from onnxlint.text import listing, plural, quote

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
SCRIPT_SUFFIXES = (".py", ".pyw", ".ipynb")
_MOST_FOLDERS_UP = 3
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def is_model(path: Path) -> bool:
    return path.suffix.lower() in MODEL_SUFFIXES


def is_script(path: Path) -> bool:
    return path.suffix.lower() in SCRIPT_SUFFIXES


def expand(
    paths: Iterable[Path],
    options: Options,
    *,
    scripts: bool,
    exclude: bool = True,
    may_be_empty: bool = False,
) -> list[Path]:
    """Folders stand for the models in them at any depth, and with `scripts` for scripts and notebooks too.

    `exclude` says whether the setting of that name applies.
    """
    respects_gitignore = _respects_gitignore(options)
    found, ignored = [], []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        gitignore = Gitignore(path)
        for file in _walk(path, scripts=scripts):
            if respects_gitignore and gitignore.ignores(file):
                ignored.append(file)
            else:
                found.append(file)
    excludes = excluder(options.get("config", True) if exclude else False)
    files = [file for file in dict.fromkeys(found) if not excludes(file)]
    unwanted = set(ignored).difference(files)
    passed_over = sorted(file for file in unwanted if not excludes(file))
    if passed_over and not files and not may_be_empty:
        raise UsageError(f"nothing is left to check: {_passed_over(passed_over, 'file')}")
    if models := list(filter(is_model, passed_over)):
        notifier(options)(_passed_over(models, "model"))
    return files


def _respects_gitignore(options: Options) -> bool:
    config = find_config(options.get("config", True))
    configured = config.table.get("respect-gitignore", True) if config else True
    return options.get("respect_gitignore", bool(configured))


def _passed_over(files: list[Path], noun: str) -> str:
    names = listing((quote(str(file)) for file in files), limit=3)
    return (
        f"passed over {plural(len(files), noun)} for .gitignore ({names}); to check such files, name them, "
        "give --no-respect-gitignore, or set `respect-gitignore = false`"
    )


def _walk(root: Path, *, scripts: bool) -> Iterator[Path]:
    suffixes = MODEL_SUFFIXES + SCRIPT_SUFFIXES if scripts else MODEL_SUFFIXES
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        for name in sorted(files):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(folder, name)


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in _FOREIGN_FOLDERS or (folder / "pyvenv.cfg").exists()


def changes_every_verdict(changed: Iterable[Path], options: Options, baseline: Path | None) -> bool:
    """Whether the settings or the baseline are among the changed files."""
    config = find_config(options.get("config", True))
    shared = [config.path if config else None, baseline]
    real = {path.resolve() for path in shared if path}
    return any(path.resolve() in real for path in changed)


def with_owners(paths: Iterable[Path], *, drop_others: bool) -> list[Path]:
    """A data file stands for the models that keep their weights in it, beside it or in a folder above."""
    found: list[Path] = []
    data_of = cache(_data_files)
    for path in paths:
        if path.is_dir() or is_model(path) or is_script(path):
            found.append(path)
        elif owners := [model for model in _models_around(path) if path in data_of(model)]:
            found += owners
        elif not drop_others:
            found.append(path)
    return found


def _models_around(path: Path) -> list[Path]:
    models: list[Path] = []
    for folder in path.parents[:_MOST_FOLDERS_UP]:
        with suppress(OSError):
            models += sorted(filter(is_model, folder.iterdir()))
    return models


def _data_files(path: Path) -> set[Path]:
    from onnxlint.model.read import read_model
    from onnxlint.model.tensors import data_locations

    with suppress(ModelError):
        return {path.parent / location for location in data_locations(read_model(path))}
    return set()
