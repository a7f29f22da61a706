"""Try the rewrites, and keep those with which the plan really is better once ONNX Runtime has optimized."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.fixers import Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.placement.choosing import retreat, worthwhile_patches
from onnxlint.placement.passes import Pass, passes_for
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan
from onnxlint.reports import Change
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target
from onnxlint.verify.claims import Claim

_MOST_GROWTH = 1.1
_NEGLIGIBLE = 2**16  # operations or bytes; in a toy graph, one more node would be over any percentage
_MOST_ROUNDS = 4


class Applied(NamedTuple):
    """Not the repair itself, which would keep the index of a whole graph alive."""

    change: Change
    claim: Claim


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
        best = self._patched(start, start, passes)
        for each in passes[::-1]:
            fewer = [other for other in passes if other is not each]
            if not _is_better(best, without := self._patched(start, start, fewer)):
                best, passes = without, fewer
        return best if _is_better(best, start) else start

    def shed(self, model: Model, plan: Plan) -> State:
        """Without the partitions that are not worth their copies."""
        start = best = State(model, plan)
        for _ in range(_MOST_ROUNDS if not plan.failures else 0):
            tried = self._applied(best, lambda plan: list(filter(None, [retreat(plan)])))
            if not (_is_better(tried, best) and self._is_allowed(tried, start)):
                break
            best = tried
        return best

    def _patched(self, start: State, state: State, passes: Sequence[Pass]) -> State:
        """The best allowed state after these passes and the patches that they make worthwhile."""
        model, applied = state.model, state.applied
        for each in passes:
            for _ in range(_MOST_ROUNDS * 2):
                edited, changes = self._edited(model, lambda facts: filter(None, [each(facts)]))  # noqa: B023
                if not changes or changes[0].change in [done.change for done in applied[-1:]]:
                    break
                model, applied = edited, applied + changes
                if changes[0].change.fixer not in ("take-branch", "convert-opset"):
                    break
        state = State(model, self._plan(model, self._target), applied) if passes else state
        best = state if self._is_allowed(state, start) else start
        for _ in range(_MOST_ROUNDS):
            tried = self._best_step(start, state)
            if tried is state:
                break
            state = tried
            best = state if _is_better(state, best) else best
        return best

    def _best_step(self, start: State, state: State) -> State:
        """All patches at once; failing that, each kind on its own."""
        kinds: list[str] = []

        def patches(plan: Plan, only: str | None = None) -> list[Repair]:
            found, _ = worthwhile_patches(plan, unsafe=self._unsafe, is_ignored=self._is_ignored)
            kinds.extend(dict.fromkeys(repair.summary for repair in found if only is None))
            return [repair for repair in found if only in (None, repair.summary)]

        tried = self._applied(state, patches)
        if tried is state or (_is_better(tried, state) and self._is_allowed(tried, start)):
            return tried
        for kind in kinds if len(kinds) > 1 else ():
            tried = self._applied(state, lambda plan: patches(plan, kind))  # noqa: B023
            state = tried if _is_better(tried, state) and self._is_allowed(tried, start) else state
        return state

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
        editor, applied = Editor(facts.model), []
        for repair in repairs:
            assert repair.apply
            repair.apply(editor)
            applied.append(Applied(Change(repair.fixer.name, repair.summary, repair.safety), repair.claim()))
        editor.finish()
        return facts.model, tuple(applied)

    def _plan(self, model: Model, target: Target) -> Plan:
        return MODELLED[target.ep].plan(self._runtimes, Facts(model), target)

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
            plans = [self._plan(model, other) for model in (start.model, state.model)]
            if len(plans[1].failures) > len(plans[0].failures) or plans[0].placement.is_better_than(
                plans[1].placement
            ):
                self.notes.append(f"left out a rewrite for {self._target} that would be worse for {other}")
                return False
        return True


def _is_better(state: State, other: State) -> bool:
    return state.plan.placement.is_better_than(other.plan.placement)
