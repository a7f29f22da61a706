"""The explanations of rules and fixers, as Markdown."""

from typing import Any

from onnxlint.fixers import Fixer
from onnxlint.rules import Rule
from onnxlint.text import listing


def summary(explanation: str | None) -> str:
    return " ".join((explanation or "").strip().partition("\n\n")[0].split())


def entry(rule: Rule) -> dict[str, Any]:
    return {
        "code": rule.code,
        "name": rule.name,
        "severity": rule.severity,
        "evidence": rule.evidence,
        "providers": list(dict.fromkeys(provider.key for provider in rule.providers())),
        "fixers": [fixer.name for fixer in rule.fixers],
        "summary": summary(rule.explanation),
        "explanation": rule.explanation,
    }


def rule_page(rule: Rule) -> str:
    providers = listing((provider.title for provider in rule.providers()), limit=20) or "every provider"
    fixers = listing((f"`{fixer.name}`" for fixer in rule.fixers), limit=20) or "none"
    facts = f"Severity: {rule.severity}. Evidence: {rule.evidence}. For: {providers}. Fixers: {fixers}."
    return f"# {rule.code} {rule.name}\n\n{facts}\n\n## What it finds\n\n{(rule.explanation or '').strip()}\n"


def fixer_page(fixer: Fixer) -> str:
    return f"# {fixer.name}\n\n{(fixer.explanation or '').strip()}\n"
