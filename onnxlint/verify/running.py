"""Run models for comparison, in ONNX Runtime or on onnx's reference evaluator."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from onnxlint.errors import SetupError
from onnxlint.model.model import Model
from onnxlint.runtime.instrument import is_random
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, Outputs, SessionResult, run_reference, run_session
from onnxlint.target import Target

RAN_ON_CPU = "the provider takes no node, so the model ran on the CPU"
_MOST_CRASHES = 3


@dataclass(frozen=True)
class Runner:
    runtimes: Runtimes
    target: Target | None
    """None for onnx's reference evaluator."""

    def run(self, model: Model, feeds: Sequence[Feeds], enough: int | None = None) -> SessionResult:
        """With `enough`, the sets that fail are passed over until that many have run."""
        if self.target is None:
            return run_reference(self.runtimes, model, feeds, enough=enough)
        return run_session(self.runtimes, model, self.target, feeds, enough=enough)

    def accepted(self, model: Model, feeds: Sequence[Feeds]) -> SessionResult:
        """The runs of those sets that the model neither refuses nor crashes on."""
        left = list(feeds)
        for _ in range(_MOST_CRASHES):
            result = self.run(model, left, enough=len(left))
            if result.status != "crash" or not result.loaded or not left:
                return result
            # The set that crashed is the first after the last one that ran, or else a later one.
            last = max((position_of(ran, left) for ran in result.feeds), default=-1)
            left = result.feeds + left[last + 2 :]
        return replace(result, status="ok") if result.feeds else result


@dataclass(frozen=True)
class Control:
    """A run that can be believed."""

    target: Target | None
    """None for onnx's reference evaluator."""
    result: SessionResult


def find_control(
    runtimes: Runtimes, model: Model, targets: Iterable[Target], candidates: Sequence[Feeds], runs: int
) -> Control | SessionResult | None:
    """On the first target that runs the model. Else the failure that got furthest; None if none started."""
    failures = []
    for target in dict.fromkeys(targets):
        try:
            result = run_session(runtimes, model, target, candidates, enough=runs)
        except SetupError:
            continue
        if result.ok:
            return Control(target, result)
        failures.append(result)
    return max(failures, key=lambda failure: failure.loaded, default=None)


def run_apart(
    runtimes: Runtimes, model: Model, target: Target, samples: Sequence[Feeds], enough: int | None = None
) -> SessionResult:
    """So that no result depends on the other samples, as the numbers that a session draws do."""
    result = run_session(runtimes, model, target, samples, enough=enough)
    if not result.ok or not is_random(model):
        return result
    outputs = result.outputs[:1]
    for feeds in result.feeds[1:]:
        alone = run_session(runtimes, model, target, [feeds])
        if not alone.ok:
            return alone
        outputs += alone.outputs
    return replace(result, outputs=outputs)


def select(values: Outputs, names: Iterable[str]) -> Outputs:
    return {name: values[name] for name in names}


def position_of(feeds: Feeds, sets: Sequence[Feeds]) -> int:
    """By identity, since arrays have no plain equality."""
    return next(position for position, each in enumerate(sets) if each is feeds)
