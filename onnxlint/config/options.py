"""The options that the command line and the API share."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from os import PathLike, fspath
from typing import Any, Literal, TypedDict

from onnxlint.target import OptLevel
from onnxlint.text import printable

StrPath = str | PathLike[str]


class Options(TypedDict, total=False):
    """Each is the flag of the same name."""

    ep: str | Sequence[str]
    ep_options: Mapping[str, str | int]
    build: str | Sequence[str]
    ort: str
    platform: str | Sequence[str]
    python: StrPath
    browser: StrPath
    opt_level: OptLevel
    disabled_optimizers: Sequence[str]
    custom_op_libraries: Sequence[StrPath]
    dims: Mapping[str, int]
    shapes: Mapping[str, str | Sequence[int]]
    values: Mapping[str, Any]
    inputs: StrPath | Mapping[str, Any] | Sequence[Mapping[str, Any]]
    select: str | Sequence[str]
    ignore: str | Sequence[str]
    fail_on: Literal["error", "warning", "info"]
    config: StrPath | bool
    """A settings file; False for none. By default it is looked for from the current folder upward."""
    baseline: StrPath
    respect_gitignore: bool
    static: bool
    offline: bool
    cache: bool
    timeout: float
    notify: Callable[[str], None]
    """Gets notices, such as that a release is being installed. By default they go to stderr."""
    progress: Callable[[str], None]
    """Gets a few words at each step of long work."""


def as_list(value: str | Sequence[str] | None) -> list[str]:
    """One name or many; a name may itself be a list with commas."""
    items = [value] if isinstance(value, str) else value or []
    return [part.strip() for item in items for part in item.split(",") if part.strip()]


def flags_to_repeat(options: Options) -> tuple[str, ...]:
    """What a suggested command needs besides the target and the sizes."""
    flags = []
    config, inputs = options.get("config", True), options.get("inputs")
    if config is not True:
        flags += ["--config", fspath(config)] if config else ["--isolated"]
    if isinstance(inputs, str | PathLike):
        flags += ["--inputs", fspath(inputs)]
    for flag, rules in (("--select", options.get("select")), ("--ignore", options.get("ignore"))):
        if as_list(rules):
            flags += [flag, ",".join(as_list(rules))]
    if options.get("opt_level") == "all":  # the default, but the settings may have another
        flags += ["--opt-level", "all"]
    if "timeout" in options:
        flags += ["--timeout", f"{options['timeout']:g}"]
    if "browser" in options:
        flags += ["--browser", fspath(options["browser"])]
    if options.get("offline"):
        flags.append("--offline")
    return tuple(flags)


def notifier(options: Options) -> Callable[[str], None]:
    """Gives each notice once."""
    notify = options.get("notify", lambda message: print(f"onnxlint: {printable(message)}", file=sys.stderr))
    return cache(lambda message: notify(message))  # noqa: PLW0108  # the callback need not be hashable
