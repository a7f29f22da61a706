"""Find the smallest change after which a fault no longer shows in real sessions."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice

from onnxlint.diagnosis.bisect import diagnose
from onnxlint.diagnosis.wording import named_node
from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, NodeRewrite
from onnxlint.model.graph import Node
from onnxlint.model.model import Model
from onnxlint.releases import Release
from onnxlint.reports import Diagnosis
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.session import SessionResult, run_session
from onnxlint.verify.compare import Difference, compare, tolerance_of
from onnxlint.verify.judge import Judge
from onnxlint.verify.running import Control
from onnxlint.workarounds import kernel, optimizer, suspects
from onnxlint.workarounds.edits import Edit, edited, fewest
from onnxlint.workarounds.faults import Fault
from onnxlint.workarounds.witnesses import apart, fits_declared_shapes

_MOST_CANDIDATES = 40


@dataclass(frozen=True)
class Workaround:
    model: Model
    edits: Sequence[Edit]
    is_like_control: bool
    """Whether it gives what the model before it does with optimizations off."""
    witness: Control | None
    """Otherwise, the run of that model which it agrees with, if there is one."""

    @property
    def is_safe(self) -> bool:
        return all(edit.repair.safety is Safety.SAFE for edit in self.edits)


@dataclass(frozen=True)
class _Outcome:
    works: bool
    witness: Control | None = None
    is_like_control: bool = False
    next_fault: Hashable = None
    """Where it does not work: what tells its failure, if that is one of a node that was left alone."""


class Search:
    def __init__(self, fault: Fault, left_out: Collection[str]) -> None:
        """`left_out` has the summaries of repairs that verification has refuted."""
        self._fault, self._left_out = fault, left_out
        self._experiment, self._facts, self._target = fault.experiment, fault.experiment.facts, fault.target

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """For a fault in an optimizer."""
        return diagnose(self._experiment, self._target) if self._fault.kind == "optimizer" else None

    @cached_property
    def suspects(self) -> list[Node]:
        if self._fault.kind == "kernel":
            return suspects.failing_nodes(self._fault)
        if self._fault.kind == "values":
            return suspects.wrong_nodes(self._fault)
        name = self.diagnosis.node if self.diagnosis else None
        return [node for node in self._facts.nodes if node.name == name][:1]

    def workaround(self) -> Workaround | None:
        fault, release = self._fault, self._target.release

        def forms(rewrites: Callable[[Release, Node], Iterator[NodeRewrite]]) -> Iterator[list[Edit]]:
            return kernel.candidates(self._facts, self.suspects, partial(rewrites, release))

        if fault.seen.verdict == "hang":
            return None  # each trial might take the whole time limit
        if fault.kind == "kernel":
            return self._first(forms(kernel.with_guesses), self._past_failure)
        if fault.kind == "values":
            # Another kernel of the same release may share a bug with the evaluator.
            has_release = fault.dissenters[0].target is not None
            rewrites = kernel.every_way if has_release else kernel.spelled_out
            found = self._first(forms(rewrites), self._past_wrong_values)
            if found and not has_release and not fault.witnesses.working_release():
                return _as_the_standard_says(found)
            return found
        if not self._target.is_cpu:  # a barrier would cut its partitions
            return self._first(forms(kernel.every_way), self._past_optimizer)
        if not self._is_erratic():
            barriers = optimizer.candidates(self._facts, next(iter(self.suspects), None), release)
            if found := self._first(chain(barriers, forms(kernel.every_way)), self._past_optimizer):
                return found
        if fault.seen.verdict != "differs":
            return None
        anywhere = kernel.candidates(self._facts, self._facts.nodes, partial(kernel.spelled_out, release))
        return self._first(chain(forms(kernel.spelled_out), anywhere), self._past_erratic_kernel)

    def _is_erratic(self) -> bool:
        """A kernel that reads memory which it never wrote looks like a fault of the optimizer."""
        first = self._fault.seen.session
        if self.diagnosis and not self.diagnosis.is_repeatable:
            return True
        if not first.ok:
            return False
        again = run_session(self._experiment.runtimes, self._experiment.model, self._target, first.feeds)
        return not (again.ok and self._are_same(again, first))

    def _are_same(self, one: SessionResult, other: SessionResult) -> bool:
        return compare(one.outputs, other.outputs).is_within(tolerance_of(self._facts))

    def _first(
        self, candidates: Iterable[list[Edit]], outcome_of: Callable[[Sequence[Edit]], _Outcome]
    ) -> Workaround | None:
        halfway: tuple[list[Edit], _Outcome] | None = None
        for offered in islice(candidates, _MOST_CANDIDATES):
            edits = [edit for edit in offered if edit.repair.summary not in self._left_out]
            if not edits:
                continue
            if halfway and edits[0].repair.safety is Safety.UNSAFE:
                break
            self._experiment.runtimes.progress(f"trying to {edits[0].repair.summary}")
            outcome = outcome_of(edits)
            if outcome.works and (found := self._smallest(edits, outcome, outcome_of)):
                return found
            if outcome.next_fault and not halfway:
                halfway = edits, outcome
        return self._smallest(*halfway, outcome_of) if halfway else None

    def _smallest(
        self, edits: list[Edit], outcome: _Outcome, outcome_of: Callable[[Sequence[Edit]], _Outcome]
    ) -> Workaround | None:
        def does_as_well(some: Sequence[Edit]) -> bool:
            own = outcome_of(some)
            return (own.works, own.next_fault) == (outcome.works, outcome.next_fault)

        needed = fewest(edits, does_as_well, self._is_shown)
        if not does_as_well(needed):
            return None  # a race, or memory that was never written, lets some trials pass by chance
        return Workaround(edited(self._facts, needed), needed, outcome.is_like_control, outcome.witness)

    def _is_shown(self, edit: Edit) -> bool:
        """Wrong values may depend on the inputs, and a run may not enter a subgraph."""
        seen = self._fault.seen
        if seen.verdict == "differs":
            return False
        return not seen.session.loaded or not any(owner.subgraphs for owner in edit.node.scope.owners)

    def _past_optimizer(self, edits: Sequence[Edit]) -> _Outcome:
        experiment, control = self._experiment, self._experiment.control
        assert control
        model = measurable(edited(self._facts, edits))
        session = run_session(experiment.runtimes, model, self._target, control.result.feeds)
        if not session.ok:
            return _Outcome(False)
        judge = Judge(experiment.runtimes, Facts(model), model, control, experiment.has_real_inputs)
        found, before = judge.judge(self._target, session.outputs), self._fault.seen.difference
        if found.divergence and before and not _is_much_less(found.difference, before):
            return _Outcome(False)  # cut at a barrier, the same fault might pass for amplified rounding
        return _Outcome(found.is_same, is_like_control=True)

    def _run_plainly(self, edits: Sequence[Edit]) -> Control:
        experiment, plain = self._experiment, self._target.at_level("disable")
        model = suspects.with_names(measurable(edited(self._facts, edits)))
        return Control(
            plain,
            run_session(experiment.runtimes, model, plain, experiment.feeds, enough=len(experiment.feeds)),
        )

    def _past_wrong_values(self, edits: Sequence[Edit]) -> _Outcome:
        run, witness = self._run_plainly(edits), self._fault.dissenters[0]
        ran_all = len(run.result.outputs) == len(self._experiment.feeds)
        return _Outcome(ran_all and self._fault.witnesses.agree(run, witness), witness)

    def _past_erratic_kernel(self, edits: Sequence[Edit]) -> _Outcome:
        """The control is no better than the target, so only the result itself and witnesses count."""
        experiment, plain = self._experiment, self._run_plainly(edits)
        if not plain.result.ok or (experiment.control and apart(plain, experiment.control).is_within(0)):
            return _Outcome(False)
        model = measurable(edited(self._facts, edits))
        optimized = run_session(experiment.runtimes, model, self._target, plain.result.feeds)
        if not (optimized.ok and self._are_same(optimized, plain.result)):
            return _Outcome(False)
        return self._borne_out(plain)

    def _past_failure(self, edits: Sequence[Edit]) -> _Outcome:
        run = self._run_plainly(edits)
        if run.result.ok:
            return self._borne_out(run)
        node = named_node(self._facts, run.result.message)
        changed = {other for edit in edits for other in edit.repair.nodes}
        is_setback = self._fault.seen.session.loaded and not run.result.loaded
        if node is None or node in changed or node in self.suspects or is_setback or not changed:
            return _Outcome(False)
        return _Outcome(False, next_fault=node)

    def _borne_out(self, run: Control) -> _Outcome:
        """One witness must agree, unless neither a newer release nor the evaluator runs the model."""
        witnesses = self._fault.witnesses
        if not fits_declared_shapes(self._experiment.model, run.result.outputs):
            return _Outcome(False)
        if witnesses.newest and witnesses.agree(run, witnesses.newest):
            return _Outcome(True, witnesses.newest)
        if witnesses.reference and witnesses.agree(run, witnesses.reference):
            return _Outcome(True, witnesses.reference)
        if not (witnesses.newest or witnesses.reference):
            return _Outcome(True)
        older = next((each for each in witnesses.older() if witnesses.agree(run, each)), None)
        return _Outcome(older is not None, older)


def _is_much_less(difference: Difference, before: Difference) -> bool:
    if difference.mismatch or before.mismatch:
        return not difference.mismatch
    return difference.relative < before.relative / 2


def _as_the_standard_says(workaround: Workaround) -> Workaround:
    """For wrong values that no other release bears out: users may count on what the kernel gives."""
    condition = "if the standard's result is meant and not this kernel's"
    edits = []
    for edit in workaround.edits:
        summary, bound = f"{edit.repair.summary}, {condition}", edit.repair.bound or Bound()
        edits.append(
            replace(edit, repair=replace(edit.repair, summary=summary, safety=Safety.UNSAFE, bound=bound))
        )
    return replace(workaround, edits=edits)
