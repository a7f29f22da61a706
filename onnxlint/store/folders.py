"""Where things are kept, and how paths are written for others."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("ONNXLINT_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("onnxlint", appauthor=False)


def repository_root() -> Path:
    """Of the git repository around the current folder; else that folder."""
    return next(
        (folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd()
    )


def relative_to(path: str | Path, folder: Path) -> str:
    """With forward slashes. The file itself may be a link, and keeps its own name."""
    full = Path(path).parent.resolve() / Path(path).name
    try:
        return Path(os.path.relpath(full, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return full.as_posix()
