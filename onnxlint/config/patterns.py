"""The wildcards of the settings. Only * and ? are special: brackets are common in names."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import Pattern


def matches(name: str, pattern: str) -> bool:
    """For the name of a node or tensor."""
    return _name_pattern(pattern).fullmatch(name) is not None


def matches_path(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern fits the file or a folder above it, by its name or by its whole path."""
    return any(_path_pattern(pattern).match_file(path) for pattern in patterns)


@cache
def _name_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(_regex(pattern, "."), re.DOTALL)


@cache
def _path_pattern(pattern: str) -> Pattern:
    """Not in git's dialect, where a wildcard stops at a slash and brackets, ! and # are special."""
    from pathspec import RegexPattern

    cleaned = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    choices = []
    for form in (cleaned, cleaned.replace("**/", "")):  # **/ may stand for no folder at all
        choices.append(_regex(form, "."))
        if "/" not in form:
            choices.append("(?:.*/)?" + _regex(form, "[^/]"))
    return RegexPattern(re.compile(rf"\A(?:{'|'.join(choices)})(?:/|\Z)", re.DOTALL), include=True)


def _regex(pattern: str, any_character: str) -> str:
    with_stars = re.sub(r"(\\\*)+", f"{any_character}*", re.escape(pattern))
    return with_stars.replace(r"\?", any_character)
