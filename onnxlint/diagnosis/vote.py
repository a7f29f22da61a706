"""Where releases give different values with optimizations off, decide which of them to believe.

Releases are no independent voters, since a bug lasts for many of them. So a majority settles nothing, and
neither does being newest. Agreement with onnx's reference evaluator does, as two implementations seldom
share a bug; and so does a result that went away and came back, as a regression that was mended.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from onnxlint import releases
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.runtime.session import Outputs, run_reference
from onnxlint.target import Target
from onnxlint.text import listing
from onnxlint.verify.compare import compare, tolerance_of

_OPERATIONS_FOR_REFERENCE = 10**8  # it computes some ops element by element in Python


@dataclass(frozen=True)
class Vote:
    groups: list[list[Target]]
    """Releases that give the same values, oldest first."""
    winners: list[Target] = field(default_factory=list)
    """One of the groups; empty where nothing settles it."""
    reason: str = ""

    def __str__(self) -> str:
        sides = listing(map(_describe, self.groups), last="against")
        return f"the releases give different values with optimizations off ({sides}); {self.reason}"


def vote(experiment: Experiment, targets: Sequence[Target]) -> Vote | None:
    """Among the CPU providers of these targets' releases. None where all that run the model agree."""
    voters = sorted({target.on_cpu().at_level("disable") for target in targets}, key=lambda t: t.release)
    if experiment.control is None or len(voters) < 2:
        return None
    seen = {voter: experiment.observe(voter) for voter in voters}
    if all(observation.verdict != "differs" for observation in seen.values()):
        return None
    outputs = {voter: each.session.outputs for voter, each in seen.items() if each.session.ok}
    groups = [[voter for voter in outputs if seen[voter].ok]]
    for voter in outputs:
        if not seen[voter].ok:
            alike = next((g for g in groups[1:] if _agree(experiment, outputs[voter], outputs[g[0]])), None)
            if alike is None:
                groups.append([voter])
            else:
                alike.append(voter)
    groups = sorted(filter(None, groups), key=lambda group: group[0].release)
    if len(groups) < 2:
        return None  # even one release does not repeat its own values

    reference = reference_outputs(experiment)
    for group in groups:
        if reference and _agree(experiment, outputs[group[0]], reference):
            return Vote(groups, group, f"onnx's reference evaluator agrees with {_describe(group)}")
    if list(outputs)[-1] in groups[0]:
        return Vote(groups, groups[0], "the oldest and the newest agree")
    why = "agrees with none of them" if reference else "cannot run this model"
    return Vote(groups, reason=f"onnx's reference evaluator {why}, so nothing settles which is right")


def reference_outputs(experiment: Experiment) -> list[Outputs] | None:
    """For the experiment's inputs; None where the model is too large for the evaluator, or it fails."""
    if sum(experiment.facts.cost.compute.values()) > _OPERATIONS_FOR_REFERENCE:
        return None
    result = run_reference(experiment.runtimes, experiment.model, experiment.feeds)
    return result.outputs if result.ok else None


def _agree(experiment: Experiment, one: Sequence[Outputs], other: Sequence[Outputs]) -> bool:
    return compare(one, other, free="not finite").is_within(tolerance_of(experiment.facts))


def _describe(group: Sequence[Target]) -> str:
    return releases.describe(target.release for target in group)
