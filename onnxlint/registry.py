"""All rules and fixers, and the selectors that name rules."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

from onnxlint.entry_points import invalid, load_plugins
from onnxlint.errors import UsageError
from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import Fixer
from onnxlint.known_providers import all_providers
from onnxlint.text import did_you_mean, quote

if TYPE_CHECKING:
    from onnxlint.rules import Rule


def _built_in_rules() -> Collection[Rule]:
    from onnxlint.rules.builtin import RULES  # 300 modules, which not every command needs

    return RULES


@cache
def all_rules() -> tuple[Rule, ...]:
    from onnxlint.rules import Rule

    all_providers()  # so that a faulty one is reported as such, and not as the fault of a rule for it
    found = set(_built_in_rules())
    for source, rule in load_plugins("onnxlint.rules", Rule):
        if fault := _fault_in_rule(rule, found - {rule}):
            raise invalid(source, fault)
        found.add(rule)
    return tuple(sorted(found, key=lambda rule: rule.code))


def _fault_in_rule(rule: Rule, others: Collection[Rule]) -> str | None:
    is_code = isinstance(rule.code, str) and re.fullmatch(r"[A-Z]+\d+", rule.code)
    is_taken = any(rule.code == other.code or rule.name == other.name for other in others)
    if not is_code or not isinstance(rule.name, str) or is_taken:
        return f"needs a code like ABC001 and a name that no other rule has, not {rule.code}"
    if not isinstance(rule.severity, Severity) or not isinstance(rule.evidence, Evidence):
        return f"needs a Severity and an Evidence for {rule.code}"
    if not isinstance(rule.explanation, str | None):
        return f"needs a text as the explanation of {rule.code}; it comes before `check`"
    checks = [check for check in (rule.check, rule.check_script) if check is not None]
    if not checks or not all(map(callable, checks)):
        return f"needs a function as `check` or `check_script` of {rule.code}"
    if not isinstance(rule.fixers, Collection) or not all(isinstance(each, Fixer) for each in rule.fixers):
        return f"needs a tuple of Fixers as `fixers` of {rule.code}"
    try:
        rule.providers()
    except UsageError as error:
        return f"limits {rule.code} to an {error}"
    return None


@cache
def all_fixers() -> tuple[Fixer, ...]:
    from onnxlint.fixers.builtin import FIXERS

    found: set[Fixer] = set(FIXERS)
    found.update(plugin.item for plugin in load_plugins("onnxlint.fixers", Fixer))
    found.update(fixer for rule in all_rules() for fixer in rule.fixers)
    return tuple(sorted(found, key=lambda fixer: fixer.name))


def may_repair(rule: Rule) -> bool:
    """A plugin's rule need not name its fixers."""
    return bool(rule.fixers) or rule not in _built_in_rules()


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
