"""The rules, one to a file. Its `RULE` ties its explanation to its check."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxlint.errors import PluginError
from onnxlint.findings import Evidence, Extent, Severity
from onnxlint.fixers import Fixer, Repair
from onnxlint.known_providers import find_provider, with_builds
from onnxlint.model.graph import Node
from onnxlint.providers.interface import Provider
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
    """The providers that `check` is for, named as for `--ep`; none means all."""
    is_universal: bool = False
    """Whether `check` gives the same answer for every target, so that it need run only once."""
    vagueness: int = 0
    """A problem is left out where a less vague rule has found an error with the same cause."""
    look_ahead: Callable[[Subject], Uncover] | None = None
    """For a rule whose problems hide behind each other. Without it, `fix` lints again for each of them."""
    effect: Effect | None = None
    """What its errors do to a session, so that they explain only such a failure. None may be anything."""
    for_providers: Callable[[Provider], bool] | None = None
    """In place of `eps`, for a rule about all providers of some sort, including those of plugins."""

    def __post_init__(self) -> None:
        # Both are easy slips in a plugin, and what is meant is clear.
        if self.severity in list(Severity):
            object.__setattr__(self, "severity", Severity(self.severity))
        if isinstance(self.eps, str):
            object.__setattr__(self, "eps", (self.eps,))

    @property
    def is_general(self) -> bool:
        """Whether it is for every provider."""
        return not self.eps and self.for_providers is None

    def is_for(self, provider: Provider) -> bool:
        if self.for_providers:
            return self.for_providers(provider)
        return not self.eps or provider in map(find_provider, self.eps)

    def providers(self) -> list[Provider]:
        """Those that it is for; none if it is general."""
        if self.for_providers:
            return [provider for provider in with_builds() if self.for_providers(provider)]
        return [find_provider(name) for name in self.eps]


def require_problems(rule: Rule, found: Iterable[object]) -> None:
    """What a plugin's rule yields would otherwise fail far away, as a fault of ours."""
    for item in found:
        if not isinstance(item, Problem):
            raise PluginError(f"the rule {rule.code} must yield Problems, not a {type(item).__name__}")
        if not isinstance(item.node, Node | None) or not isinstance(item.repair, Repair | None):
            raise PluginError(
                f"a Problem of the rule {rule.code} needs a Node as `node`, and a Repair as `repair`"
            )
