"""What can be known of a Python value from the source alone. None stands for a value that is unknown."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

_MAX_ALTERNATIVES = 16


@dataclass(frozen=True, eq=False)
class Literal:
    value: object
    at: ast.expr


@dataclass(eq=False)
class Items:
    """A list or tuple."""

    items: list[Known]
    is_exact: bool = True
    """False where it may have other items too, or lack some of these."""


@dataclass(eq=False)
class Entries:
    """A dict, as far as its keys are literals."""

    entries: list[tuple[Literal, Known]]


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, by its full dotted name."""

    name: str


@dataclass(frozen=True, eq=False)
class Either:
    options: tuple[Known, ...]


@dataclass(frozen=True, eq=False)
class Function:
    definition: ast.FunctionDef | ast.AsyncFunctionDef
    names: list[dict[str, Known]]
    """The scopes around the definition, innermost first."""


@dataclass(eq=False)
class Call:
    """A call of something imported, or of a method of its result. It also stands for that result."""

    name: str
    at: ast.Call
    arguments: list[Known] = field(default_factory=list)
    keywords: dict[str, Known] = field(default_factory=dict)
    receiver: Call | None = None
    has_unseen_arguments: bool = False
    has_escaped: bool = False
    """Whether code that is not seen here got hold of the result."""
    run: int = 0
    """0 while the module itself runs; a number for each function that only other code calls."""

    def argument(self, position: int, keyword: str) -> Known:
        return self.arguments[position] if position < len(self.arguments) else self.keywords.get(keyword)


Known = Literal | Items | Entries | Imported | Either | Function | Call | None


def alternatives(value: Known) -> Iterator[Known]:
    if isinstance(value, Either):
        for option in value.options:
            yield from alternatives(option)
    else:
        yield value


def strings(value: Known) -> Iterator[Literal]:
    """The string literals that `value` may be."""
    return (v for v in alternatives(value) if isinstance(v, Literal) and isinstance(v.value, str))


def either(*options: Known) -> Known:
    distinct = list(dict.fromkeys(alternatives(Either(options))))
    if len(distinct) == 1:
        return distinct[0]
    return Either(tuple(distinct)) if len(distinct) <= _MAX_ALTERNATIVES else None
