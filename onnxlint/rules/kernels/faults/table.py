"""One entry of the table: the ops, the condition, the effect by release, and the form that avoids it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.fixers import NodeRewrite
from onnxlint.model.graph import Node
from onnxlint.releases import Span
from onnxlint.rules import Problem

Effect = Literal["load", "run", "crash", "wrong", "race"]
_WORDING: dict[Effect, str] = {
    "load": "fails in the CPU kernel",
    "run": "fails in the CPU kernel",
    "crash": "crashes the CPU kernel",
    "wrong": "gives wrong values in the CPU kernel",
    "race": "gives wrong values in some runs of the CPU kernel",
}


class Sometimes(NamedTuple):
    """A fault that only some inputs show. It is a warning."""

    because: str
    condition: str
    """Which inputs, as in "where an index occurs twice"."""


Test = Callable[[Facts, Node], str | Sometimes | None]
"""Why the kernel goes wrong on this node, in plain words; None where it does not."""
_T = TypeVar("_T", bound=Test)


@dataclass(frozen=True)
class Fault:
    test: Test
    domains: tuple[str, ...]
    effect: Effect
    releases: Span
    fixed_in: str | None
    repair: NodeRewrite | None
    advice: str | None


FAULTS: dict[str, list[Fault]] = {}
"""By op type."""


def fault(
    *op_types: str,
    domains: tuple[str, ...] = ("",),
    repair: NodeRewrite | None = None,
    advice: str | None = None,
    **effects: Span,
) -> Callable[[_T], _T]:
    """Each keyword of `effects` is an `Effect`, with its releases: `wrong=span(fixed=25), run=span(25)`.

    For a fault that went and came back, stack two of these.
    """
    by_effect = {effect: effects.pop(effect) for effect in _WORDING if effect in effects}
    if effects or not by_effect:
        raise TypeError(f"a fault needs releases for one of {list(_WORDING)}, not {list(effects)}")
    ends = [releases.fixed for releases in by_effect.values() if releases.fixed]
    fixed_in = Span(fixed=max(ends)).fixed_in if len(ends) == len(by_effect) else None

    def register(test: _T) -> _T:
        for effect, releases in by_effect.items():
            entry = Fault(test, domains, effect, releases, fixed_in, repair, advice)
            for op_type in op_types:
                FAULTS.setdefault(op_type, []).append(entry)
        return test

    return register


def problem_of(fault: Fault, facts: Facts, node: Node) -> Problem | None:
    found = fault.test(facts, node) if node.domain in fault.domains else None
    if found is None or (fault.effect != "load" and node.scope in facts.shapes.dead):
        return None
    because, condition = (found, "") if isinstance(found, str) else found
    message = f"{node} {_WORDING[fault.effect]}"
    is_miscomputed = fault.effect in ("wrong", "race")
    repair = fault.repair(facts, node) if fault.repair else None
    problem = Problem(
        f"{message}, {condition}" if condition else message,
        node,
        because=because,
        advice=fault.advice,
        repair=replace(repair, is_miscomputed=is_miscomputed) if repair else None,
        fixed_in=fault.fixed_in,
        severity=Severity.WARNING if condition else None,
        cause=(node.op_type, because, condition),
    )
    # A failure may come at either stage: the optimizer runs a node whose inputs are constants.
    return replace(problem, effect="wrong") if is_miscomputed else problem
