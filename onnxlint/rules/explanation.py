"""The fixed sections of a rule's explanation. It is no docstring, since `python -OO` drops those."""

from inspect import cleandoc

WHY = "## Why it matters"
FIX_SAFETY = "## Fix safety"


def explain(*, finds: str, why: str, fix_safety: str) -> str:
    """The Markdown for `Rule.explanation`.

    The first paragraph of `finds` is the rule's summary. `fix_safety` says what `fix` does and when that
    needs `--unsafe-fixes`, or what to do by hand where there is no fixer.
    """
    parts = (finds, WHY, why, FIX_SAFETY, fix_safety)
    return "\n\n".join(cleandoc(part).strip() for part in parts) + "\n"
