"""The options that a provider takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Option:
    values: tuple[str, ...] = ()
    """Those that it takes; none where any value goes."""
    since: int = 0
    """The first minor release that has it."""
    is_cache: bool = False
    """Whether it keeps compiled models. Our sessions do without it: they would fill the user's cache,
    and could be answered from it with another model."""


class Unread(NamedTuple):
    """An option of a target that does not do what it says there."""

    option: str
    message: str
    because: str
    advice: str | None = None


def free_options(names: str, prefix: str = "") -> Mapping[str, Option]:
    """Options that take any value, from their names with spaces between."""
    return {prefix + name: Option() for name in names.split()}
