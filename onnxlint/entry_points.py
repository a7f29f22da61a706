"""Load what other packages offer through entry points."""

import sys
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from onnxlint.errors import PluginError

_sources: dict[str, str] = {}
"""For each package that plugins were loaded from, its first entry point."""


class Plugin(NamedTuple):
    source: str
    """The entry point, as in 'module:RULE'."""
    item: Any


def load_plugins(group: str, kind: type) -> list[Plugin]:
    """An entry point names one object of this kind, or a list of them."""
    from importlib import metadata  # slow to import, and a cached check does not need it

    plugins = []
    for entry in metadata.entry_points(group=group):
        try:
            loaded = entry.load()
        except Exception as error:
            raise PluginError(f"{_named(entry.value)} does not load: {_describe(error)}") from error
        _sources.setdefault(_package_of(entry.module), entry.value)
        for item in loaded if isinstance(loaded, list | tuple) else [loaded]:
            if not isinstance(item, kind):
                raise invalid(entry.value, f"is no {kind.__name__}")
            plugins.append(Plugin(entry.value, item))
    return plugins


def invalid(source: str, fault: str) -> PluginError:
    return PluginError(f"{_named(source)} {fault}")


def blame_plugin(error: Exception) -> PluginError | None:
    """For an exception that came out of a plugin's code, the error that says so."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if source := _sources.get(_package_of(frame.f_globals.get("__name__", ""))):
            where = f"{Path(frame.f_code.co_filename).name}, line {line}"
            return invalid(source, f"failed ({_describe(error)}) in {where}")
    return None


def plugin_files() -> list[Path]:
    """The source of the loaded plugins, which an editable install changes in place."""
    modules = [module for name, module in list(sys.modules.items()) if _package_of(name) in _sources]
    files = [getattr(module, "__file__", None) for module in modules]
    return [Path(file) for file in files if file]


def _package_of(module: str) -> str:
    return module.partition(".")[0]


def _named(source: str) -> str:
    return f"the plugin '{source}'"


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
