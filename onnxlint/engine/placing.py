"""The part of `fix` that improves a provider's plan, which `check` also runs to say what that will give."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from onnxlint.config.settings import Settings
from onnxlint.engine.lint import Linter
from onnxlint.engine.repair import NoConvergence, Repaired, repair
from onnxlint.facts import Facts
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import Pins, pinned_dims
from onnxlint.model.fixed_inputs import fixed_inputs
from onnxlint.model.graph import Node, free_unused_indexes
from onnxlint.model.model import Model
from onnxlint.placement.search import Applied, Search, State
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.reports import Placement
from onnxlint.rules import Rule
from onnxlint.rules.providers import cpu_fallback, needless_fallback
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

Move = Callable[[Search, Model, Plan], State]
MOVES: tuple[Move, ...] = (Search.improve, Search.drop_small_partitions)
"""Rewrites first; then what is still not worth a partition. The repairs that each calls for follow it."""
_FORESEEN_ROUNDS = 2


class Placed(NamedTuple):
    result: Repaired
    """Before those repairs."""
    applied: tuple[Applied, ...] = ()
    notes: tuple[str, ...] = ()


def lint(runtimes: Runtimes, settings: Settings, model: Model) -> Linter:
    """For a model that is pinned already."""
    free_unused_indexes(model)
    return Linter(model, replace(settings, pins=Pins()), runtimes)


def placement_of(model: Model, target: Target, runtimes: Runtimes) -> Placement:
    return support_of(target).plan(runtimes, Facts(model), target).placement


def placement_rule(target: Target) -> Rule:
    return cpu_fallback.RULE if target.provider.has_kernel_table else needless_fallback.RULE


def can_be_searched(runtimes: Runtimes, target: Target) -> bool:
    """Against the prediction, or against a provider that runs here and says why it refuses a node."""
    provider = target.provider
    return provider.is_predicted or (provider.explains_refusals and not why_unavailable(runtimes, target))


def place(
    start: Repaired, target: Target, move: Move, *, unsafe: bool, left_out: frozenset[str] = frozenset()
) -> Placed:
    subject, settings, rule = start.linter.subject(target), start.linter.settings, placement_rule(target)
    if rule not in settings.rules:
        return Placed(start)

    def is_ignored(node: Node) -> bool:
        return settings.ignores(rule, [node.name])

    others = [other for other in settings.targets if other.provider.is_predicted and other != target]
    search = Search(subject.runtimes, target, others, unsafe=unsafe, is_ignored=is_ignored, left_out=left_out)
    state, notes = move(search, start.model, subject.plan), tuple(search.notes)
    if not state.applied:
        return Placed(start, notes=notes)
    linter = Linter(search.facts_of_copy(state.model), settings, subject.runtimes)
    linter.subject(target).adopt(state.plan)
    return Placed(Repaired(state.model, linter), state.applied, notes)


def foresee(linter: Linter, target: Target, *, unsafe: bool) -> State | None:
    """What `fix` will make of the linted model for this target, if verification refutes nothing.

    None where other repairs for the provider take many rounds: a check must not take as long as a fix.
    """
    subject, model = linter.subject(target), linter.facts.model
    relint = partial(lint, subject.runtimes, replace(linter.settings, targets=(target,)))
    # `check` only sets the pinned sizes on the inputs, and `fix` also folds what follows from them.
    is_pinned = bool(pinned_dims(model.proto.graph) or fixed_inputs(model))
    if is_pinned:
        model = pin_dims.following_sizes(model)
    first = relint(model.copy())
    if not is_pinned:
        first.subject(target).adopt(subject.plan)

    def repaired(start: Repaired, *, unsafe: bool) -> Repaired:
        return repair(
            start.model, relint, unsafe=unsafe, linter=start.linter, most_planned_rounds=_FORESEEN_ROUNDS
        )

    applied: tuple[Applied, ...] = ()
    try:
        result = repaired(Repaired(model, first), unsafe=False)
        if unsafe:
            result = repaired(result, unsafe=True)
        for move in MOVES:
            placed = place(result, target, move, unsafe=unsafe)
            applied += placed.applied
            result = repaired(placed.result, unsafe=unsafe)
    except NoConvergence:
        return None
    return State(result.model, result.linter.subject(target).plan, applied)
