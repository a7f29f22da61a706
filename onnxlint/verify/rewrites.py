"""Try to refute that a rewritten model computes what the one before it did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from onnxlint.facts import Facts
from onnxlint.facts.origins import SELECTING_OPS
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.meanwhile import meanwhile
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, Outputs, SessionResult
from onnxlint.verify.alone import Sides
from onnxlint.verify.at_places import PlaceCheck, Reach, Refuted, Tally
from onnxlint.verify.claims import Claim, HardCase
from onnxlint.verify.compare import Difference, compare, is_numeric, is_telling, tolerance_of, usual_size
from onnxlint.verify.hard_inputs import affordable_sets, with_hard_sizes, with_hard_values
from onnxlint.verify.hard_values import Attempt
from onnxlint.verify.lost_infinity import without_lost_infinity
from onnxlint.verify.places import Places
from onnxlint.verify.running import Runner, position_of, select

_MOST_CASES = 16
# ONNX Runtime's memory plan takes axes of one name for equal. Whether that fails is luck, in any graph.
_PLANNING_FAILURE = "attempting to re-use buffer"


@dataclass(frozen=True)
class Evidence:
    """What a rewrite has withstood."""

    hard_inputs: int
    """On how many sets of them the outputs were compared."""
    places: Tally


class RewriteCheck:
    def __init__(self, sides: Sides, old: Facts, new: Facts, claims: Sequence[Claim]) -> None:
        """With no claims, only dims were pinned."""
        self._sides, self._old, self._new, self._claims = sides, old, new, claims
        self._is_safe = all(claim.is_safe for claim in claims)
        self._tolerance = tolerance_of(new)
        # Between two releases, or a release and the evaluator, a node that was left alone may differ too.
        self._reach: Reach = "rewritten" if sides.are_alike else "all"
        cases = {repr(case): case for claim in claims for case in claim.hard_cases}
        self._cases: list[HardCase] = list(cases.values())[:_MOST_CASES]

    def start(
        self, control: SessionResult, got: Sequence[Outputs], baseline: dict[str, int]
    ) -> Callable[[], Evidence]:
        """Returns the function that ends the check, with the runs on hard inputs. Both raise Refuted.

        `got` are the new model's outputs on the control's inputs.
        `baseline` has the sizes at which the old model is right, for dims where it is not at all sizes.
        """
        pairs = zip(got, control.outputs, strict=True)
        differences = [compare([one], [other], free=self._sides.free) for one, other in pairs]
        difference = max(differences, key=lambda each: each.badness)
        matches = difference.is_within(self._tolerance)
        # The worst comes first, as a large model gets only one set at its places.
        worst = control.feeds[differences.index(difference)]
        feeds = [worst, *(each for each in control.feeds if each is not worst)]
        sizes = with_hard_sizes(self._new, baseline, self._cases) if self._sides.are_alike else []
        # An unsafe repair that names its nodes and its bound may move values. The model must still run.
        must_run = all(claim.is_limited for claim in self._claims)
        attempts = self._hard_attempts(control, sizes) if must_run else []
        hard_runs = meanwhile(self._sides.old.runtimes, self._new.model, partial(self._run_both, attempts))
        places = PlaceCheck(self._sides, self._claims, self._cases, "sample" if matches else self._reach)
        if self._claims or not matches or not is_telling(control.outputs):
            places.check(self._old, self._new, feeds, sizes)
        if not matches and not self._is_explained(difference, places.tally, control):
            raise Refuted(f"the outputs differ from the original's: {difference}")

        def finish() -> Evidence:
            runs = hard_runs()
            accepted = self._on_hard_inputs(control, attempts, *runs) if runs else 0
            return Evidence(accepted if self._is_safe else 0, places.tally)

        return finish

    def _is_explained(self, difference: Difference, tally: Tally, control: SessionResult) -> bool:
        """Whether what was allowed at the places can have grown into this difference."""
        is_other_count = difference.in_shape and bool(self._new.nodes_of(*SELECTING_OPS, "Unique", "Loop"))
        if not self._is_safe and self._sides.old.target is None and difference.mismatch:
            return True  # the evaluator's types and shapes are numpy's, where the model left them open
        if difference.mismatch and not is_other_count:
            return False
        if any(not claim.is_safe and claim.bound is None for claim in self._claims) and tally.is_complete:
            return True
        if not tally.is_complete or not tally.has_difference:
            return False
        return not self._is_safe or self._differs_when_exposed(control)

    def _differs_when_exposed(self, control: SessionResult) -> bool:
        """Amplified rounding stays when the places are looked at. A fault of the session or the file goes."""
        places = Places(self._old, self._new)
        names = places.shared if self._reach == "all" else places.rewritten()
        result = self._sides.new.run(exposing(self._new.model, names), control.feeds)
        if not result.ok:
            return False
        outputs = [select(run, control.outputs[0]) for run in result.outputs]
        return not compare(outputs, control.outputs, free=self._sides.free).is_within(self._tolerance / 10)

    def _hard_attempts(self, control: SessionResult, sizes: list[Attempt]) -> list[Attempt]:
        smallest = min(control.feeds, key=_elements)
        is_moderate = not (self._sides.are_alike and self._is_safe)
        count = affordable_sets(self._new)
        values = with_hard_values(self._old, smallest, self._cases, count, is_moderate=is_moderate)
        return without_lost_infinity([*sizes, *values], self._old.nodes, self._sides.old.target)

    def _run_both(
        self, attempts: list[Attempt], runtimes: Runtimes
    ) -> tuple[SessionResult, SessionResult] | None:
        """The old model, and the new one on the sets that the old one accepts. None if it accepts none."""
        old, new = Runner(runtimes, self._sides.old.target), Runner(runtimes, self._sides.new.target)
        sets = [attempt.feeds for attempt in attempts]
        wanted = old.accepted(self._old.model, sets) if sets else None
        if wanted is None or not wanted.ok:
            return None
        return wanted, new.run(self._new.model, wanted.feeds)

    def _on_hard_inputs(
        self, control: SessionResult, attempts: list[Attempt], wanted: SessionResult, got: SessionResult
    ) -> int:
        """Returns how many sets the original accepted."""
        sets = [attempt.feeds for attempt in attempts]
        # On hard inputs an output may be all but 0. Rounding is then still that of its usual size.
        usual = control.outputs[0]
        slack = {name: self._tolerance * usual_size(usual[name]) for name in usual if is_numeric(usual[name])}
        done = 0
        while done < len(wanted.feeds):
            if done:
                got = self._sides.new.run(self._new.model, wanted.feeds[done:])
            for outputs in got.outputs:
                attempt = attempts[position_of(wanted.feeds[done], sets)]
                free = "not finite" if attempt.may_overflow else self._sides.free
                difference = compare([outputs], [wanted.outputs[done]], free=free, slack=slack)
                if self._is_safe and not difference.is_within(self._tolerance):
                    self._explain_or_refute(attempt, difference)
                done += 1
            if not got.ok:
                if self._sides.are_alike and _PLANNING_FAILURE not in got.message:
                    attempt = attempts[position_of(wanted.feeds[done], sets)]
                    raise Refuted(f"with {attempt.description}, the original runs and now {got}")
                done += 1
        return len(wanted.feeds)

    def _explain_or_refute(self, attempt: Attempt, difference: Difference) -> None:
        sides = replace(self._sides, free="not finite") if attempt.may_overflow else self._sides
        places = PlaceCheck(sides, self._claims, (), "rewritten")
        try:
            places.check(self._old, self._new, [attempt.feeds])
        except Refuted as error:
            raise Refuted(f"with {attempt.description}, {error}", error.tensors) from error
        # Where every place agrees, the original itself is erratic: on sizes that do not fit, some
        # kernels return memory that they never wrote.
        if self._sides.are_alike and not places.tally.is_complete:
            raise Refuted(f"with {attempt.description}, the outputs differ from the original's: {difference}")


def _elements(feeds: Feeds) -> int:
    return sum(getattr(value, "size", 1) for value in feeds.values())
