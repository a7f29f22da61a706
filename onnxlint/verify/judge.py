"""Does a target compute what the control does? `fix`, `split`, `probe` and `check` all ask here.

Outputs within the tolerance are the same. So are those that differ although every node agrees when it
gets the control's own values: that is rounding, which later nodes amplify.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Outputs, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import Difference, Free, compare, tolerance_when_optimized
from onnxlint.verify.divergence import Divergence, first_divergence
from onnxlint.verify.running import Control

_NOISE_MARGIN = 10


@dataclass(frozen=True)
class Judgement:
    is_same: bool
    difference: Difference
    divergence: Divergence | None = None
    """Where the outputs are not within the tolerance: the first node that is wrong, if that was found."""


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
        worst = max(differences, key=lambda difference: difference.badness, default=Difference())
        tolerance = self.tolerance(target)
        if worst.is_within(tolerance) or self.control.target is None:
            return Judgement(worst.is_within(tolerance), worst)
        feeds = self.control.result.feeds[differences.index(worst)]
        found = first_divergence(self.runtimes, self.model, self.control.target, target, feeds, tolerance)
        return Judgement(found is not None and found.tensor is None, worst, found)

    def noise_like(self, difference: Difference, target: Target) -> Difference | None:
        """How far the model strays from its own control on this target, if that is as far as `difference`.

        A changed model that does no worse there has not been harmed by the change.
        """
        result = run_session(self.runtimes, self.model, target, self.control.result.feeds)
        if not result.ok:
            return None
        noise = max(self.differences(result.outputs), key=lambda each: each.badness)
        if difference.mismatch or noise.mismatch:
            is_like = bool(difference.mismatch and noise.mismatch) and noise.output == difference.output
        else:
            is_as_far = difference.relative <= noise.relative * _NOISE_MARGIN
            is_like = is_as_far and (noise.in_integers or not difference.in_integers)
        return noise if is_like else None
