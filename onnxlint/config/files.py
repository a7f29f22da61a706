"""Find and read the settings file."""

import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxlint.config.options import StrPath
from onnxlint.config.patterns import matches_path
from onnxlint.errors import ConfigError

_NAMES = ("onnxlint.toml", ".onnxlint.toml", "pyproject.toml")


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    table: dict[str, Any]

    def names(self, path: Path, patterns: Sequence[str]) -> bool:
        """A pattern names a file, or a folder above it: by name, or by its path from the settings."""
        base, full = self.path.parent.resolve(), path.parent.resolve() / path.name
        relative = full.relative_to(base) if full.is_relative_to(base) else Path(path.name)
        return matches_path(relative.as_posix(), patterns)


def excluder(choice: StrPath | bool) -> Callable[[Path], bool]:
    """Whether the settings exclude a file.

    An `exclude` of the wrong kind is refused when they are validated.
    """
    file = find_config(choice)
    given = file.table.get("exclude") if file else None
    if file is None or not isinstance(given, list):
        return lambda path: False
    patterns = [pattern for pattern in given if isinstance(pattern, str)]
    return lambda path: file.names(path, patterns)


def find_config(choice: StrPath | bool) -> ConfigFile | None:
    """Never beside the model: settings can name a program to run, and a model may come from anyone."""
    if choice is False:
        return None
    if choice is not True:
        path = Path(choice)
        return ConfigFile(path.absolute(), _read(path) or {})
    for folder in (Path.cwd(), *Path.cwd().parents):
        for name in _NAMES:
            path = folder / name
            if path.is_file() and (table := _read(path)) is not None:
                return ConfigFile(path, table)
    return None


def _read(path: Path) -> dict[str, Any] | None:
    """None for a pyproject.toml that says nothing about onnxlint."""
    try:
        content = path.read_bytes()
        text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        if path.name == "pyproject.toml" and "onnxlint" not in text:
            return None
        table = tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the settings: {error.strerror}") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from error
    tool = table.get("tool")
    if isinstance(tool, dict) and "onnxlint" in tool and (path.name == "pyproject.toml" or len(table) == 1):
        if not isinstance(tool["onnxlint"], dict):
            raise ConfigError(f"{path}: tool.onnxlint must be a table")
        return tool["onnxlint"]
    return None if path.name == "pyproject.toml" else table
