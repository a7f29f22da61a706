"""The rules, one to a file. A rule's docstring is its explanation, and `RULE` ties it to its check."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxlint.findings import Evidence, Extent, Severity
from onnxlint.fixers import Fixer, Repair
from onnxlint.model.graph import Node
from onnxlint.rules.subject import Context, Subject
from onnxlint.source.script import Script

__all__ = ["Context", "Problem", "Rule", "Subject"]

Effect = Literal["load", "run", "wrong"]
"""A session is not created, a run fails, or its values are wrong."""


@dataclass(frozen=True)
class Problem:
    """One place where a rule is broken."""

    message: str
    node: Node | None = None
    """Of the graph as it is written."""
    tensor: str | None = None
    because: str | None = None
    advice: str | None = None
    repair: Repair | None = None
    fixed_in: str | None = None
    severity: Severity | None = None
    """Where it differs from the rule's."""
    evidence: Evidence | None = None
    cause: Hashable = None
    """Problems of one rule that share a cause are reported once, with a count."""
    position: tuple[int, int] | None = None
    """The line and column in a Python file, from 1."""
    extent: Extent | None = None
    """A baseline accepts the problem only up to the extent that it had."""
    effect: Effect | None = None
    """Where it differs from the rule's."""
    needs_optimizer: bool = False
    """Whether it shows only once ONNX Runtime has optimized the model."""
    detail: str | None = None
    """ONNX Runtime's own words, for what a session showed."""


Uncover = Callable[[Sequence[Problem]], Iterable[Problem]]
"""The problems that show once these are repaired, along with those of the earlier calls."""


@dataclass(frozen=True, eq=False)
class Rule:
    code: str
    name: str
    severity: Severity
    explanation: str | None
    """Markdown; the first paragraph says what the rule finds."""
    check: Callable[[Subject], Iterable[Problem]] | None = None
    check_script: Callable[[Script, Context], Iterable[Problem]] | None = None
    fixers: tuple[Fixer, ...] = ()
    evidence: Evidence = Evidence.PREDICTED
    eps: tuple[str, ...] = ()
    """The providers that `check` is for; none means all."""
    is_universal: bool = False
    """Whether `check` gives the same answer for every target, so that it need run only once."""
    vagueness: int = 0
    """A problem is left out where a less vague rule has found an error with the same cause."""
    look_ahead: Callable[[Subject], Uncover] | None = None
    """For a rule whose problems hide behind each other. Without it, `fix` lints again for each of them."""
    effect: Effect | None = None
    """What its errors do to a session, so that they explain only such a failure. None may be anything."""
