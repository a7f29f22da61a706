"""All rules and fixers, and the selectors that name rules."""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from functools import cache
from types import ModuleType

from onnxlint import fixers, rules
from onnxlint.errors import UsageError
from onnxlint.fixers import Fixer
from onnxlint.rules import Rule
from onnxlint.text import did_you_mean, quote


def _modules(package: ModuleType) -> Iterable[ModuleType]:
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(module.name) for module in found]


@cache
def all_rules() -> tuple[Rule, ...]:
    found = {module.RULE for module in _modules(rules) if hasattr(module, "RULE")}
    return tuple(sorted(found, key=lambda rule: rule.code))


@cache
def all_fixers() -> tuple[Fixer, ...]:
    found = {module.FIXER for module in _modules(fixers) if hasattr(module, "FIXER")}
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
