"""Apply the rules' repairs to a copy of the model, and lint again, until nothing is left to repair."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from onnxlint.engine.lint import Linter, TargetProblem
from onnxlint.findings import Safety
from onnxlint.fixers import Repair, equivalents, pin_dims
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.functions import import_standard_ops, merge_calls, separate_calls, shared_calls
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.registry import may_repair
from onnxlint.rules import Rule
from onnxlint.text import listing

MAX_ROUNDS = 500  # a repair may uncover the next
MAX_PLANNED_ROUNDS = 10  # those for a provider have ONNX Runtime optimize the model each time

_Taken = dict[Node, set[Hashable]]
"""The parts of each node that this round's repairs change; None stands for all of it."""


class NoConvergence(Exception):
    """Repairs undo each other, or keep making work for each other."""


@dataclass
class Repaired:
    model: Model
    linter: Linter
    """Of a model equal to `model`."""
    applied: list[tuple[TargetProblem, Repair]] = field(default_factory=list)


def repair(
    model: Model,
    lint: Callable[[Model], Linter],
    *,
    unsafe: bool,
    linter: Linter | None = None,
    most_planned_rounds: int = MAX_PLANNED_ROUNDS,
) -> Repaired:
    """`model` itself is never changed. A `linter` of a copy of it saves linting again, and is used up."""
    result = Repaired(model, linter or lint(model.copy()))
    states: set[bytes] = set()
    were_separated, planned_rounds = False, 0
    for _ in range(MAX_ROUNDS):
        work = result.linter.facts.model
        chosen = _choose(result.linter, unsafe)
        if not chosen:
            if were_separated:
                merge_calls(result.model)
                result.linter = lint(result.model.copy())
            return result
        shared = shared_calls(result.linter.facts.nodes)
        if any(not shared.isdisjoint(node.scope.owners) for _, fix in chosen for node in fix.nodes):
            separate_calls(work)
            were_separated = True
        else:
            apply_repairs(work, [fix for _, fix in chosen])
            import_standard_ops(work)
            result.applied += chosen
        state = hashlib.sha256(work.proto.SerializeToString(deterministic=True)).digest()
        if not chosen[0][0].rule.is_general:
            planned_rounds += 1
        if state in states or planned_rounds > most_planned_rounds:
            break
        states.add(state)
        result.model, result.linter = work, lint(work.copy())
    codes = listing(sorted({found.rule.code for found, _ in chosen}))
    raise NoConvergence(f"the repairs for {codes} do not settle; leave one out with --ignore")


def _choose(linter: Linter, unsafe: bool) -> list[tuple[TargetProblem, Repair]]:
    """Repairs that do not get in each other's way. The others are found again in the next round."""
    rules = [rule for rule in linter.settings.rules if _repairs_itself(rule)]
    # A provider's plan means little until the model loads.
    general = [rule for rule in rules if rule.is_general]
    for group in (general, [rule for rule in rules if not rule.is_general]):
        taken: _Taken = {}
        if chosen := _compatible(linter.find_to_repair(group, unsafe=unsafe), taken, unsafe):
            return chosen + _uncovered(linter, chosen, taken, unsafe)
    return []


def _repairs_itself(rule: Rule) -> bool:
    """Sizes are the user's to pin, and the search for a better plan chooses the equivalent forms."""
    return may_repair(rule) and set(rule.fixers) != {pin_dims.FIXER} and equivalents.FIXER not in rule.fixers


def _compatible(
    candidates: Iterable[TargetProblem], taken: _Taken, unsafe: bool
) -> list[tuple[TargetProblem, Repair]]:
    """Adds their nodes to `taken`. A repair of the whole model goes alone."""
    chosen = []
    for found in candidates:
        fix = found.problem.repair
        if fix is None or fix.apply is None or (fix.safety is Safety.UNSAFE and not unsafe):
            continue
        if not fix.nodes:
            return [(found, fix)]
        claims = [taken[node] for node in fix.nodes if node in taken]
        if not any(fix.part is None or None in parts or fix.part in parts for parts in claims):
            for node in fix.nodes:
                taken.setdefault(node, set()).add(fix.part)
            chosen.append((found, fix))
    return chosen


def _uncovered(
    linter: Linter, chosen: list[tuple[TargetProblem, Repair]], taken: _Taken, unsafe: bool
) -> list[tuple[TargetProblem, Repair]]:
    """The repairs that the next rounds would find, where a rule can tell without them."""
    uncovered = []
    for rule in dict.fromkeys(found.rule for found, fix in chosen if fix.nodes):
        if rule.look_ahead:
            latest = [(found, fix) for found, fix in chosen if found.rule is rule]
            target = latest[0][0].target
            uncover = rule.look_ahead(linter.subject(target))
            while latest:
                repaired = [found.problem for found, _ in latest]
                shown = (TargetProblem(rule, problem, target) for problem in uncover(repaired))
                local = (
                    f
                    for f in shown
                    if f.problem.repair and f.problem.repair.nodes and not linter.is_ignored(f)
                )
                latest = _compatible(local, taken, unsafe)
                uncovered += latest
    return uncovered
