"""Try the rewrites, and keep those with which the plan really is better once ONNX Runtime has optimized."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.fixers import Fixer, ModelRewrite, Repair, convert_opset, take_branch
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.placement.choosing import small_partitions_on_cpu, worthwhile_patches
from onnxlint.placement.passes import passes_for
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.reports import Change
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target
from onnxlint.verify.claims import Claim

_MOST_GROWTH = 1.1
_NEGLIGIBLE = 2**16  # operations or bytes; in a toy graph, one more node would be over any percentage
_MOST_ROUNDS = 4
_MOST_REPEATS = 8
_REPEATED = (take_branch.FIXER, convert_opset.FIXER)
"""The fixers whose pass may find more to do in its own result, such as an If inside a branch."""


class Applied(NamedTuple):
    """Not the repair itself, which would keep the index of a whole graph alive."""

    fixer: Fixer
    change: Change
    claim: Claim

    @classmethod
    def of(cls, repair: Repair) -> "Applied":
        return cls(repair.fixer, Change(repair.fixer.name, repair.summary, repair.safety), repair.claim())


@dataclass(frozen=True)
class State:
    model: Model
    plan: Plan
    """Of a copy of the model, which the next step uses up."""
    applied: tuple[Applied, ...] = ()


class Search:
    def __init__(
        self,
        runtimes: Runtimes,
        target: Target,
        others: Sequence[Target],
        *,
        unsafe: bool,
        is_ignored: Callable[[Node], bool],
        left_out: Container[str] = (),
    ) -> None:
        """The plans for `others` may not get worse. `left_out` has the summaries of rewrites not to make."""
        self._left_out = left_out
        self._runtimes, self._target, self._others = runtimes, target, others
        self._unsafe, self._is_ignored = unsafe, is_ignored
        self.notes: list[str] = []

    def improve(self, model: Model, plan: Plan) -> State:
        """`plan` is that of `model`, which stays as it is."""
        start = best = State(model, plan)
        if plan.failures or not plan.refusals:
            return start
        passes = [each for each in passes_for(plan, unsafe=self._unsafe) if each(plan.view.written)]
        best = self._patched(start, passes)
        for each in passes[::-1]:
            fewer = [other for other in passes if other is not each]
            without = self._patched(start, fewer)
            if not _is_better(best, without):
                best, passes = without, fewer
        return best if _is_better(best, start) else start

    def drop_small_partitions(self, model: Model, plan: Plan) -> State:
        """Keep on the CPU the partitions that are not worth their copies."""
        start = best = State(model, plan)
        if plan.failures:
            return start
        for _ in range(_MOST_ROUNDS):
            tried = self._applied(best, lambda plan: _as_list(small_partitions_on_cpu(plan)))
            if not self._improves(tried, best, start):
                break
            best = tried
        return best

    def _patched(self, start: State, passes: Sequence[ModelRewrite]) -> State:
        """The best allowed state after these passes and the patches that they make worthwhile."""
        state = self._after_passes(start, passes) if passes else start
        best = state if self._is_allowed(state, start) else start
        for _ in range(_MOST_ROUNDS):
            tried = self._best_step(start, state)
            if tried is state:
                break
            state = tried
            if _is_better(state, best):
                best = state
        return best

    def _after_passes(self, start: State, passes: Sequence[ModelRewrite]) -> State:
        model, applied = start.model, start.applied
        for rewrite in passes:
            for _ in range(_MOST_REPEATS):
                edited, made = self._edited(model, partial(_repairs_of, rewrite))
                if not made or (applied and made[0].change == applied[-1].change):
                    break
                model = edited
                applied += made
                if made[0].fixer not in _REPEATED:
                    break
        return State(model, self._plan(model, self._target), applied)

    def _best_step(self, start: State, state: State) -> State:
        """All patches at once; failing that, each kind on its own. Patches of a kind have one summary."""
        kinds: dict[str, None] = {}

        def all_patches(plan: Plan) -> list[Repair]:
            found = self._patches(plan)
            kinds.update(dict.fromkeys(repair.summary for repair in found))
            return found

        def patches_of(kind: str, plan: Plan) -> list[Repair]:
            return [repair for repair in self._patches(plan) if repair.summary == kind]

        tried = self._applied(state, all_patches)
        if tried is state or self._improves(tried, state, start):
            return tried
        if len(kinds) > 1:
            for kind in kinds:
                tried = self._applied(state, partial(patches_of, kind))
                if self._improves(tried, state, start):
                    state = tried
        return state

    def _patches(self, plan: Plan) -> list[Repair]:
        repairs, _ = worthwhile_patches(plan, unsafe=self._unsafe, is_ignored=self._is_ignored)
        return repairs

    def _improves(self, tried: State, state: State, start: State) -> bool:
        return _is_better(tried, state) and self._is_allowed(tried, start)

    def _applied(self, state: State, choose: Callable[[Plan], list[Repair]]) -> State:
        self._runtimes.progress(f"trying rewrites for {self._target}")
        model, changes = self._edited(state.model, lambda facts: choose(state.plan.about(facts)))
        return State(model, self._plan(model, self._target), state.applied + changes) if changes else state

    def _edited(
        self, model: Model, choose: Callable[[Facts], Iterable[Repair]]
    ) -> tuple[Model, tuple[Applied, ...]]:
        """A copy with the chosen repairs."""
        facts = Facts(model.copy())
        repairs = [repair for repair in choose(facts) if repair.summary not in self._left_out]
        if not repairs:
            return model, ()
        applied = tuple(Applied.of(repair) for repair in repairs)
        apply_repairs(facts.model, repairs)
        return facts.model, applied

    def _plan(self, model: Model, target: Target) -> Plan:
        return support_of(target).plan(self._runtimes, Facts(model), target)

    def _is_allowed(self, state: State, start: State) -> bool:
        if state.model is start.model:
            return True
        if state.plan.failures or (state.plan.view.approximate and not start.plan.view.approximate):
            return False
        new, old = state.plan.placement, start.plan.placement
        for name, after, before in (
            ("compute", new.compute, old.compute),
            ("peak memory", new.peak_bytes, old.peak_bytes),
        ):
            if after > max(before * _MOST_GROWTH, before + _NEGLIGIBLE):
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


def _as_list(repair: Repair | None) -> list[Repair]:
    return [repair] if repair else []


def _repairs_of(rewrite: ModelRewrite, facts: Facts) -> list[Repair]:
    return _as_list(rewrite(facts))


def _is_better(state: State, other: State) -> bool:
    return state.plan.placement.is_better_than(other.plan.placement)
