"""Find the rewrites with which a provider gets more of a model, in fewer partitions.

It starts from the goal: all that stands in the provider's way is rewritten together, since one change seldom
helps alone. Then what was not needed is left out. Only a plan of the result, made after ONNX Runtime has
optimized it, counts as a gain.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Fixer, Repair, compute_once
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.placement import onto_cpu
from onnxlint.placement.choosing import choose_moves
from onnxlint.placement.edges import worthwhile_edges
from onnxlint.placement.passes import Pass, listed, passes_for
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.reports import CLEAR_SHARE, Change
from onnxlint.runtime.meanwhile import look_ahead_during_next_job
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target
from onnxlint.verify.claims import Claim

_MOST_GROWTH = 1.1
_MOST_GROWTH_FOR_MORE_SHARE = 1.5  # a fused kernel needs fewer tensors than its parts
_NEGLIGIBLE = 2**16  # operations or bytes; in a toy graph, one more node would be over any percentage
_MOST_ROUNDS = 4
_MOST_REPEATS = 8


class Applied(NamedTuple):
    """Not the repair itself, which would keep the index of a whole graph alive."""

    fixer: Fixer
    change: Change
    claim: Claim

    @classmethod
    def of(cls, repair: Repair) -> "Applied":
        return cls(repair.fixer, Change(repair.fixer.name, repair.summary, repair.safety), repair.claim())


class _Edited(NamedTuple):
    model: Model
    applied: tuple[Applied, ...]


@dataclass(frozen=True)
class State:
    model: Model
    plan: Plan
    """Of a copy of the model, which a later step may use up."""
    applied: tuple[Applied, ...] = ()


class Search:
    def __init__(
        self,
        runtimes: Runtimes,
        target: Target,
        others: Sequence[Target] = (),
        *,
        unsafe: bool,
        is_ignored: Callable[[Node], bool] = lambda node: False,
        left_out: Container[str] = (),
    ) -> None:
        """The plans for `others` may not get worse. `left_out` has the summaries of rewrites not to make."""
        self._left_out = left_out
        self._runtimes, self._target, self._others = runtimes, target, others
        self._unsafe, self._is_ignored = unsafe, is_ignored
        self.notes: list[str] = []
        self._unused: tuple[Model, Facts] | None = None
        """A model, and the facts of a copy of it that nothing has edited."""

    def improve(self, model: Model, plan: Plan) -> State:
        """`plan` is that of `model`, which stays as it is."""
        start = State(model, plan)
        if plan.failures or not plan.refusals or plan.placement.is_whole:
            return start
        newest = max(target.release for target in (self._target, *self._others))
        edited, passes = self._after_passes(model, passes_for(plan, newest, unsafe=self._unsafe))
        best = self._patched(start, edited)
        for each in passes[::-1]:
            if _is_needed(each, start, best):
                continue
            edited, fewer = self._after_passes(model, [other for other in passes if other is not each])
            without = self._patched(start, edited)
            if not _is_better(best, without):
                best, passes = without, fewer
        return best if _is_better(best, start) else start

    def drop_small_partitions(self, model: Model, plan: Plan) -> State:
        """Keep on the CPU the partitions that are not worth their copies."""
        start = best = State(model, plan)
        for _ in range(_MOST_ROUNDS):
            small = None if plan.failures else onto_cpu.small_partitions(best.plan)
            if small is None:
                break
            tried = self._planned(best, self._with_groups_on_cpu(_Edited(best.model, best.applied), [small]))
            if not self._improves(tried, best, start):
                break
            best = tried
        return best

    def _after_passes(self, model: Model, passes: Sequence[Pass]) -> tuple[_Edited, list[Pass]]:
        """Also returns the passes that had something to do."""
        edited, useful = _Edited(model, ()), []
        for each in passes:
            before = edited
            for _ in range(_MOST_REPEATS if each.is_repeated else 1):
                after = self._edited(edited, each.repairs)
                if after is edited or (edited is not before and _repeats_last_change(edited, after)):
                    break
                edited = after
            if edited is not before:
                useful.append(each)
        if any(each.repeats_nodes for each in useful):
            edited = self._edited(edited, listed(compute_once.merge_all))
        return edited, useful

    def _patched(self, start: State, edited: _Edited) -> State:
        """The best allowed state after the moves that are worthwhile in the edited model."""
        state = self._planned(start, edited)
        best = state if self._is_allowed(state, start) else start
        for _ in range(_MOST_ROUNDS):
            tried = state if state.plan.placement.is_whole else self._best_step(start, state)
            if tried is state:
                break
            state = tried
            if _is_better(state, best):
                best = state
        return best

    def _best_step(self, start: State, state: State) -> State:
        """All moves at once; failing that, each kind of patch on its own. Those have one summary."""
        tried, kinds = self._moved(state)
        if tried is state or self._improves(tried, state, start):
            return tried
        if len(kinds) > 1:
            for kind in kinds:
                tried, _ = self._moved(state, only=kind)
                if self._improves(tried, state, start):
                    state = tried
        return state

    def _moved(self, state: State, only: str | None = None) -> tuple[State, list[str]]:
        """Also returns the kinds of patches that there are."""
        plan = state.plan.about(self.facts_of_copy(state.model))
        moves = choose_moves(plan, unsafe=self._unsafe, is_ignored=self._is_ignored)
        groups = onto_cpu.edge_groups(plan, moves.edges)
        patches = [repair for repair in moves.patches if only in (None, repair.summary)]
        edited = self._edited(_Edited(state.model, state.applied), lambda _: patches)
        kinds = list(dict.fromkeys(repair.summary for repair in moves.patches))
        return self._planned(state, self._with_groups_on_cpu(edited, groups)), kinds

    def _with_groups_on_cpu(self, edited: _Edited, groups: Sequence[onto_cpu.Group]) -> _Edited:
        for group in groups:
            merged = self._edited(edited, listed(group.merge))
            moved = self._edited(merged, listed(group.keep_on_cpu))
            if moved is not merged:
                edited = moved
        return edited

    def _improves(self, tried: State, state: State, start: State) -> bool:
        return _is_better(tried, state) and self._is_allowed(tried, start)

    def facts_of_copy(self, model: Model) -> Facts:
        if self._unused is None or self._unused[0] is not model:
            self._unused = model, Facts(model.copy())
        return self._unused[1]

    def _edited(self, before: _Edited, choose: Callable[[Facts], Iterable[Repair]]) -> _Edited:
        """A copy with the chosen repairs, or `before` if there are none."""
        facts = self.facts_of_copy(before.model)
        repairs = [repair for repair in choose(facts) if self._may_apply(repair)]
        if not repairs:
            return before
        applied = tuple(map(Applied.of, repairs))
        self._unused = None
        apply_repairs(facts.model, repairs)
        return _Edited(facts.model, before.applied + applied)

    def _may_apply(self, repair: Repair) -> bool:
        return repair.summary not in self._left_out and (self._unsafe or repair.safety is Safety.SAFE)

    def _planned(self, before: State, edited: _Edited) -> State:
        if edited.model is before.model:
            return before
        self._runtimes.progress(f"trying rewrites for {self._target}")
        facts = self.facts_of_copy(edited.model)
        look_ahead_during_next_job(self._runtimes, facts)
        plan = support_of(self._target).plan(self._runtimes, facts, self._target)
        return State(edited.model, plan, edited.applied)

    def _plan(self, model: Model, target: Target) -> Plan:
        return support_of(target).plan(self._runtimes, Facts(model), target)

    def _is_allowed(self, state: State, start: State) -> bool:
        if state.model is start.model:
            return True
        if state.plan.failures or (state.plan.view.approximate and not start.plan.view.approximate):
            return False
        support = support_of(self._target)
        if support.count_faults(state.plan) > support.count_faults(start.plan):
            return False
        new, old = state.plan.placement, start.plan.placement
        gains_share = new.compute_share > old.compute_share + CLEAR_SHARE
        growth = _MOST_GROWTH_FOR_MORE_SHARE if gains_share else _MOST_GROWTH
        for name, after, before in (
            ("compute", new.compute, old.compute),
            ("peak memory", new.peak_bytes, old.peak_bytes),
        ):
            if after > max(before * growth, before + _NEGLIGIBLE):
                if new.is_better_than(old):
                    self.notes.append(
                        f"left out a rewrite that would raise the estimated {name} by "
                        f"{after / max(before, 1) - 1:.0%}"
                    )
                return False
        for other in self._others:
            old_plan, new_plan = self._plan(start.model, other), self._plan(state.model, other)
            has_new_failure = len(new_plan.failures) > len(old_plan.failures)
            if has_new_failure or old_plan.placement.is_better_than(new_plan.placement):
                self.notes.append(f"left out a rewrite for {self._target} that would be worse for {other}")
                return False
        return True


def first_moves(plan: Plan, *, unsafe: bool) -> tuple[list[Repair], bool]:
    """The rewrites that a search would start with, and whether it would keep edges on the CPU."""
    patches, edges = choose_moves(plan, unsafe=unsafe, is_ignored=lambda node: False)
    passes = passes_for(plan, plan.target.release, unsafe=unsafe)
    repairs = chain(*(each.repairs(plan.view.written) for each in passes), patches)
    allowed = [repair for repair in repairs if unsafe or repair.safety is Safety.SAFE]
    return allowed, bool(edges.head or edges.tail)


def _repeats_last_change(before: _Edited, after: _Edited) -> bool:
    return after.applied[len(before.applied)].change == before.applied[-1].change


def _is_needed(each: Pass, start: State, best: State) -> bool:
    """Whether the plan would be worse without the pass even if all else could be rewritten."""
    plan, reached = start.plan, best.plan.placement
    if not each.removes or not _is_better(best, start):
        return False
    if reached.compute_share > 1 - plan.share_of(each.removes) + CLEAR_SHARE:
        return True
    others = plan.refusals.keys() - set(each.removes)
    edges = worthwhile_edges(plan, others)
    fewest = support_of(plan.target).count_partitions(edges.on_cpu_in(plan), others - edges.head - edges.tail)
    return reached.partitions < fewest


def _is_better(state: State, other: State) -> bool:
    return state.plan.placement.is_better_than(other.plan.placement)
