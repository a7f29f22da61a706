"""All rules and fixers, and the selectors that name rules."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from onnxlint.errors import SetupError, UsageError
from onnxlint.fixers import Fixer
from onnxlint.fixers.builtin import FIXERS
from onnxlint.rules import Rule, builtin
from onnxlint.text import did_you_mean, quote

T = TypeVar("T")


def _plugins(group: str, kind: type[T]) -> Iterator[tuple[str, T]]:
    """An entry point is one rule or fixer, or a list of them."""
    for entry in metadata.entry_points(group=group):
        try:
            loaded = entry.load()
        except Exception as error:
            raise SetupError(
                f"the plugin {quote(entry.value)} does not load: {type(error).__name__}: {error}"
            ) from error
        for item in loaded if isinstance(loaded, list | tuple) else [loaded]:
            if not isinstance(item, kind):
                raise SetupError(f"the plugin {quote(entry.value)} is no {kind.__name__}")
            yield entry.value, item


@cache
def plugin_files() -> list[Path]:
    """The source of the third-party rules, which an editable install changes in place."""
    modules = (getattr(rule.check or rule.check_script, "__module__", "") for rule in all_rules())
    files = (
        getattr(sys.modules.get(name), "__file__", None)
        for name in modules
        if not name.startswith("onnxlint.")
    )
    return [Path(file) for file in files if file]


@cache
def all_rules() -> tuple[Rule, ...]:
    found = set(builtin.RULES)
    for source, rule in _plugins("onnxlint.rules", Rule):
        if not re.fullmatch(r"[A-Z]+\d+", rule.code) or any(
            rule is not r and (rule.code == r.code or rule.name == r.name) for r in found
        ):
            raise SetupError(
                f"the plugin {quote(source)} needs a code like ABC001 and a name that no other rule "
                f"has, not {rule.code}"
            )
        found.add(rule)
    return tuple(sorted(found, key=lambda rule: rule.code))


@cache
def all_fixers() -> tuple[Fixer, ...]:
    found: set[Fixer] = set(FIXERS)
    found.update(fixer for _, fixer in _plugins("onnxlint.fixers", Fixer))
    found.update(fixer for rule in all_rules() for fixer in rule.fixers)
    return tuple(sorted(found, key=lambda fixer: fixer.name))


def matching(selector: str) -> list[Rule]:
    """A selector is a code, the start of one (`CML`, `TYP00`), a rule's name, or ALL."""
    wanted = selector.strip().upper()
    found = [
        rule
        for rule in all_rules()
        if wanted in ("ALL", rule.name.upper())
        or (rule.code.startswith(wanted) and _family(wanted) == _family(rule.code))
    ]
    if not found:
        hint = did_you_mean(selector, [word for rule in all_rules() for word in (rule.code, rule.name)])
        raise UsageError(f"no rule matches {quote(selector)}{hint or '; `onnxlint rules` lists them'}")
    return found


def _family(code: str) -> str:
    return re.sub(r"\d+$", "", code)


def specificity(selector: str) -> int:
    """Where `select` and `ignore` disagree about a rule, the narrower selector wins."""
    return 0 if selector.strip().upper() == "ALL" else min(len(selector.strip()), 6)
