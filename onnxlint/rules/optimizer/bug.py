"""What the rules about optimizer bugs share: when a bug applies, and how it is worded."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, Span
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.placement import if_on_cpu
from onnxlint.target import OptLevel

Effect = Literal["load", "crash", "run", "wrong"]
_EFFECTS = {
    "load": "keeps the optimized model from loading",
    "crash": "crashes session creation",
    "run": "fails every run",
    "wrong": "gives wrong values",
}


@dataclass(frozen=True)
class Bug:
    """One place where a rewrite of the optimizer goes wrong."""

    node: Node
    effect: Effect
    because: str
    repair: Repair | None
    optimizers: tuple[str, ...]
    """What `disabled_optimizers` must hold to avoid it; none where that cannot."""
    level: OptLevel = "basic"
    """The lowest level that has the rewrite. Above basic, it is made only for nodes on the CPU."""
    releases: Span = EVERY_RELEASE
    condition: str = ""
    """For a bug that shows only with some values: which."""
    is_on_any_provider: bool = False
    """Whether it comes before the nodes are placed, although its level is not basic."""


def one_of(subject: Subject, bugs: Iterable[Bug]) -> list[Bug]:
    """Of the bugs at one place, the first that the target's release has; else the first of all."""
    found = list(bugs)
    for bug in found:
        if subject.target.release in bug.releases:
            return [bug]
    return found[:1]


def rule(code: str, name: str, explanation: str | None, find: Callable[[Subject], Iterator[Bug]]) -> Rule:
    def check(subject: Subject) -> Iterator[Problem]:
        for bug in find(subject):
            yield from _problems(subject, bug)

    return Rule(code, name, Severity.ERROR, explanation, check, fixers=(block_fusion.FIXER,), vagueness=2)


def _problems(subject: Subject, bug: Bug) -> Iterator[Problem]:
    session, levels = subject.target.session, get_args(OptLevel)
    if levels.index(session.opt_level) < levels.index(bug.level):
        return
    if bug.optimizers and set(bug.optimizers) <= set(session.disabled_optimizers):
        return
    message = f"{bug.node} {_EFFECTS[bug.effect]}"
    if bug.effect != "load" and bug.level != "disable":
        message += " when optimized"
    if bug.condition:
        message += f", {bug.condition}"
    problem = Problem(
        message, bug.node, because=bug.because, cause=(bug.effect, bug.releases, bug.optimizers)
    )
    if subject.target.release not in bug.releases:
        yield replace(problem, message=f"on {bug.releases}, {message}", severity=Severity.INFO)
        return
    names = ", ".join(f'"{name}"' for name in bug.optimizers)
    problem = replace(
        problem,
        because=f"{bug.because} ({bug.releases})",
        advice=f"create the session with disabled_optimizers=[{names}]" if names else None,
        repair=replace(bug.repair, is_miscomputed=bug.effect == "wrong") if bug.repair else None,
        fixed_in=bug.releases.fixed_in,
        severity=Severity.WARNING if bug.condition else None,
        effect="load" if bug.effect == "crash" else bug.effect,
        needs_optimizer=bug.level != "disable",
    )
    if bug.level == "basic" or bug.is_on_any_provider:
        yield problem
    else:
        yield from if_on_cpu(subject, problem)
