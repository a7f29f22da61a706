"""Flags that are spelled alike on every command."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from onnxlint.cli import progress
from onnxlint.config.options import Options
from onnxlint.errors import UsageError
from onnxlint.findings import Severity
from onnxlint.known_providers import all_providers
from onnxlint.platforms import PLATFORMS
from onnxlint.text import quote


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


class PageFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"


class Level(StrEnum):
    DISABLE = "disable"
    BASIC = "basic"
    EXTENDED = "extended"
    ALL = "all"


FormatFlag = Annotated[Format, typer.Option("--format", case_sensitive=False, help="The output format.")]
SaveOptimizedFlag = Annotated[
    Path | None,
    typer.Option("--save-optimized", metavar="FILE", help="Write the graph that ONNX Runtime runs."),
]


def _flag(kind: Any, name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return Annotated[
        kind, typer.Option(name, metavar=metavar, help=text, case_sensitive=False, show_default=False, **more)
    ]


_MANY = list[str] | None
_SHARED = {
    "ep": _flag(
        _MANY,
        "--ep",
        "NAME",
        "Execution provider; repeatable. Default: cpu.",
        autocompletion=lambda: [provider.key for provider in all_providers()],
    ),
    "ep_options": _flag(_MANY, "--ep-option", "KEY=VALUE", "Provider option, such as ModelFormat=MLProgram."),
    "build": _flag(
        _MANY, "--build", "NAME", "For the browser, the page's import: web or web/webgpu; repeatable."
    ),
    "ort": _flag(str | None, "--ort", "RELEASE", "1.18, 1.18.1 or '>=1.18'. Default: the installed release."),
    "platform": _flag(
        _MANY,
        "--platform",
        "NAME",
        f"{', '.join(PLATFORMS)}; repeatable. Default: where the provider lives, else this machine.",
        autocompletion=lambda: list(PLATFORMS),
    ),
    "python": _flag(str | None, "--python", "PATH", "Use the ONNX Runtime of this interpreter."),
    "browser": _flag(str | None, "--browser", "PATH", "Chromium or Chrome. Default: the one on the PATH."),
    "opt_level": _flag(Level | None, "--opt-level", None, "The session's optimization level. Default: all."),
    "disabled_optimizers": _flag(
        _MANY, "--disable-optimizer", "NAME", "An optimizer that the session disables."
    ),
    "custom_op_libraries": _flag(
        _MANY, "--custom-op-library", "PATH", "A library that the session registers."
    ),
    "dims": _flag(_MANY, "--dim", "NAME=N", "Set a dynamic input dim; repeatable."),
    "shapes": _flag(_MANY, "--shape", "INPUT=1x3x224x224", "Set whole shapes; INPUT may have * and ?."),
    "values": _flag(_MANY, "--value", "INPUT=VALUE", "Fix an input, such as use_cache_branch=true."),
    "inputs": _flag(
        Path | None,
        "--inputs",
        "PATH",
        "Real inputs: an .npz file, or a folder of samples. Default: seeded ones.",
    ),
    "select": _flag(_MANY, "--select", "RULES", "Run only these rules: codes, prefixes or names."),
    "ignore": _flag(_MANY, "--ignore", "RULES", "Do not run these rules."),
    "fail_on": _flag(Severity | None, "--fail-on", None, "The least severity that gives exit code 1."),
    "config": _flag(Path | None, "--config", "FILE", "Settings file. Default: the nearest from here upward."),
    "isolated": _flag(bool, "--isolated", None, "Read no settings file."),
    "no_gitignore": _flag(bool, "--no-respect-gitignore", None, "In folders, also take what git ignores."),
    "offline": _flag(bool, "--offline", None, "Install no ONNX Runtime release."),
    "no_cache": _flag(bool, "--no-cache", None, "Neither read nor write cached results."),
    "timeout": _flag(float | None, "--timeout", "SECONDS", "Time limit for one session. Default: 300."),
}


def with_shared_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags. It gets their values as its `options` argument."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        shared = {name: arguments.pop(name) for name in _SHARED}
        try:
            command(
                options={**_to_options(shared), "notify": progress.notify, "progress": progress.show},
                **arguments,
            )
        finally:
            progress.clear()

    own = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            annotation=kind,
            default=False if kind.__origin__ is bool else None,
        )
        for name, kind in _SHARED.items()
    ]
    run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return run


def _to_options(flags: dict[str, Any]) -> Options:
    given = {
        name: value
        for name, value in flags.items()
        if value is not None and value is not False and value != []
    }
    for name, flag, example in (
        ("ep_options", "--ep-option", "ModelFormat=MLProgram"),
        ("dims", "--dim", "batch=1"),
        ("shapes", "--shape", "images=1x3x224x224"),
        ("values", "--value", "use_cache_branch=true"),
    ):
        if name in given:
            given[name] = _pairs(given[name], flag, example)
    if given.pop("isolated", False):
        given["config"] = False
    if given.pop("no_gitignore", False):
        given["respect_gitignore"] = False
    if given.pop("no_cache", False):
        given["cache"] = False
    return cast(Options, {name: str(v) if isinstance(v, StrEnum) else v for name, v in given.items()})


def _pairs(items: list[str], flag: str, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        # An option's value may hold an equals sign, and so may an input's name.
        key, equals, value = item.partition("=") if flag == "--ep-option" else item.rpartition("=")
        if not equals or not key:
            raise UsageError(f"{flag} takes a name and a value, as in {example}, not {quote(item)}")
        if pairs.setdefault(key, value) != value:
            raise UsageError(f"{flag} sets {quote(key)} to both {pairs[key]} and {value}")
    return pairs
