"""Which files in a folder the .gitignore files rule out."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Git judges one folder or file at a time, while pathspec lets a pattern for a folder match all that is in
# it. This mark at the end of both pattern and path leaves only the matches of the last name.
_END = "\uffff"


class _IgnoreFile(NamedTuple):
    folder: Path
    """Where its patterns start from."""
    spec: GitIgnoreSpec


class Gitignore:
    def __init__(self, folder: Path) -> None:
        """`folder` is the one that the user named. If git ignores it, all that is in it is wanted."""
        self._named, self._real = folder, folder.resolve()
        folders_up = (self._real, *self._real.parents)
        self._top = next((each for each in folders_up if _is_repository(each)), self._real)
        self._known: dict[Path, list[_IgnoreFile] | None] = {}

    def ignores(self, file: Path) -> bool:
        """`file` starts with the named folder."""
        if self._in_force(self._real) is None:
            return False
        real = self._real / file.relative_to(self._named)
        in_force = self._in_force(real.parent)
        return in_force is None or _is_ignored(real, in_force, is_folder=False)

    def _in_force(self, folder: Path) -> list[_IgnoreFile] | None:
        """The files whose patterns hold in a folder, the strongest first. None in an ignored folder."""
        if folder not in self._known:
            self._known[folder] = self._find_in_force(folder)
        return self._known[folder]

    def _find_in_force(self, folder: Path) -> list[_IgnoreFile] | None:
        inherited = [] if folder == self._top else self._in_force(folder.parent)
        if inherited is None or _is_ignored(folder, inherited, is_folder=True):
            return None
        if _is_repository(folder):
            inherited = _read(_git_folder(folder) / "info" / "exclude", folder)
        return _read(folder / ".gitignore", folder) + inherited


def _is_ignored(path: Path, in_force: list[_IgnoreFile], *, is_folder: bool) -> bool:
    ending = f"{_END}/" if is_folder else _END
    for folder, spec in in_force:
        verdict = spec.check_file(path.relative_to(folder).as_posix() + ending).include
        if verdict is not None:
            return verdict
    return False


def _is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _git_folder(repository: Path) -> Path:
    """In a submodule or a worktree, .git is a file that says where it is."""
    folder = repository / ".git"
    if pointer := _text_of(folder):
        folder = repository / pointer.removeprefix("gitdir:").strip()
    return folder / _text_of(folder / "commondir").strip()


def _read(file: Path, folder: Path) -> list[_IgnoreFile]:
    lines = [line for line in _text_of(file).split("\n") if line.strip() and not line.startswith("#")]
    if not lines:
        return []
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec([])
    for line in lines:
        with suppress(ValueError, re.error):  # git, too, passes over a pattern that is not valid
            spec += GitIgnoreSpec.from_lines([_with_end(line)])
    return [_IgnoreFile(folder, spec)]


def _with_end(line: str) -> str:
    pattern = re.sub(r"(?<!\\) +$", "", line)
    stem = pattern.removesuffix("/")
    if stem.endswith("\\"):
        raise ValueError("the backslash escapes nothing")
    if stem.endswith("/**"):
        stem += "/*"
    return f"{stem}{_END}/" if pattern.endswith("/") else stem + _END


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return ""
