"""Does a target compute what the control does? `fix`, `split`, `probe` and `check` all ask here.

Outputs within the tolerance are the same. So are those that differ although every node agrees when it
gets the control's own values: that is rounding, which later nodes amplify. On a provider, so is a near tie
that half precision flips. On the CPU, so are integer sums that saturate, which a rule of their own reports.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Outputs, run_session
from onnxlint.target import Target
from onnxlint.text import listing, quote
from onnxlint.verify.compare import Difference, Free, compare, tolerance_when_optimized, worst_of
from onnxlint.verify.divergence import Divergence, first_divergence
from onnxlint.verify.quantized import SecondLook
from onnxlint.verify.running import Control

_NOISE_MARGIN = 10


@dataclass(frozen=True)
class Judgement:
    is_same: bool
    difference: Difference
    divergence: Divergence | None = None
    """Where the outputs are not within the tolerance: the first node that is wrong, if that was found."""

    @property
    def ties(self) -> tuple[str, ...]:
        return self.divergence.ties if self.divergence else ()


@dataclass(frozen=True)
class Judge:
    runtimes: Runtimes
    facts: Facts
    model: Model
    """That of the facts, made measurable."""
    control: Control
    has_real_inputs: bool

    def tolerance(self, target: Target) -> float:
        return tolerance_when_optimized(self.facts, target)

    def differences(self, outputs: Sequence[Outputs]) -> list[Difference]:
        """One for each of the control's runs."""
        # What made-up inputs drive to NaN or infinity says nothing about the target.
        free: Free = "nothing" if self.has_real_inputs else "not finite"
        pairs = zip(outputs, self.control.result.outputs, strict=True)
        return [compare([got], [wanted], free=free) for got, wanted in pairs]

    def judge(self, target: Target, outputs: Sequence[Outputs]) -> Judgement:
        """`outputs` are the model's on this target, for the control's inputs."""
        differences = self.differences(outputs)
        worst = worst_of(differences)
        tolerance = self.tolerance(target)
        if worst.is_within(tolerance) or self.control.target is None:
            return Judgement(worst.is_within(tolerance), worst)
        worst_run = differences.index(worst)
        judgement = self._by_parts(target, worst_run, worst)
        if judgement.ties:
            # A flipped tie looks as bad as any wrong index, so it may outrank one in another run.
            for run, difference in enumerate(differences):
                if run != worst_run and not difference.is_within(tolerance):
                    other = self._by_parts(target, run, difference)
                    if not other.is_same:
                        return other
        return judgement

    def _by_parts(self, target: Target, run: int, difference: Difference) -> Judgement:
        """For one of the control's runs, in which the outputs have this difference."""
        assert self.control.target
        feeds, tolerance = self.control.result.feeds[run], self.tolerance(target)
        found = first_divergence(self.runtimes, self.model, self.control.target, target, feeds, tolerance)
        if found and found.tensor:
            second_look = SecondLook(self.runtimes, self.control.target, feeds, tolerance)
            found = second_look.divergence(self.model, target) or found
        return Judgement(found is not None and found.tensor is None, difference, found)

    def noise_like(self, difference: Difference, target: Target) -> Difference | None:
        """How far the model strays from its own control on this target, if that is as far as `difference`.

        A changed model that does no worse there has not been harmed by the change.
        """
        result = run_session(self.runtimes, self.model, target, self.control.result.feeds)
        if not result.ok:
            return None
        noise = worst_of(self.differences(result.outputs))
        if not _is_like(difference, noise):
            return None
        if not target.is_cpu and self.judge(target, result.outputs).ties:
            return None  # a flipped tie moves an index any distance, so it would excuse every wrong one
        return noise


def exception_in(divergence: Divergence | None) -> str | None:
    """For a report: what was let pass besides rounding."""
    if divergence and divergence.ties:
        return f"half precision flips near ties in {listing(map(quote, divergence.ties))}"
    if divergence and divergence.saturated:
        return f"integer sums saturate on this CPU in {listing(map(quote, divergence.saturated), limit=3)}"
    return None


def _is_like(difference: Difference, noise: Difference) -> bool:
    if difference.mismatch or noise.mismatch:
        return bool(difference.mismatch and noise.mismatch) and noise.output == difference.output
    is_as_far = difference.relative <= noise.relative * _NOISE_MARGIN
    return is_as_far and (noise.in_integers or not difference.in_integers)
