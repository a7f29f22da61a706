"""What a model should give, where the target cannot say: other releases, and onnx's evaluator."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from onnxlint import releases
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.errors import SetupError
from onnxlint.facts.types import shape_of
from onnxlint.model.model import Model
from onnxlint.releases import Release
from onnxlint.runtime.provision import provision
from onnxlint.runtime.session import Outputs
from onnxlint.target import Target
from onnxlint.verify.compare import Difference, compare, tolerance_of
from onnxlint.verify.repairs import is_valid
from onnxlint.verify.running import Control, Runner

_MOST_OLDER = 3
_MOST_OPERATIONS = 2e8  # the evaluator computes some ops element by element in Python
_CLEARLY_APART = 20  # times the tolerance, which is made for one implementation and not for two
_LOOSEST = 0.05


class Witnesses:
    """Each runs the model on the experiment's inputs when it is first asked, with optimizations off."""

    def __init__(self, experiment: Experiment, target: Target) -> None:
        self._experiment, self._target = experiment, target
        self._runs: dict[Target | None, Control | None] = {}

    @property
    def reference(self) -> Control | None:
        facts = self._experiment.facts
        if None not in self._runs and (
            sum(facts.cost.compute.values()) > _MOST_OPERATIONS or not is_valid(facts)
        ):
            self._runs[None] = None
        return self._run(None)

    @property
    def newest(self) -> Control | None:
        return self._run(self.newest_target) if self.newest_target else None

    @cached_property
    def newest_target(self) -> Target | None:
        """None where the target's release is the newest at hand."""
        newer = [release for release in self._at_hand if release > self._target.release]
        return self._on(newer[-1]) if newer else None

    def older(self) -> Iterator[Control]:
        """They count for less: often they run what later releases refuse only since they lack the check."""
        before = [release for release in reversed(self._at_hand) if release < self._target.release]
        step = len(before) // _MOST_OLDER + 1
        return filter(None, (self._run(self._on(release)) for release in before[::step]))

    def working_release(self) -> Target | None:
        """The newest, or else an older one that the evaluator bears out."""
        if self.newest:
            return self.newest.target
        reference = self.reference
        right = (older for older in self.older() if reference and self.agree(older, reference))
        return next((older.target for older in right), None) if reference else None

    def agree(self, one: Control, other: Control) -> bool:
        return self.is_close(apart(one, other))

    def is_close(self, difference: Difference) -> bool:
        return difference.is_within(self._tolerance)

    @cached_property
    def _tolerance(self) -> float:
        return min(tolerance_of(self._experiment.facts) * _CLEARLY_APART, _LOOSEST)

    def _run(self, target: Target | None) -> Control | None:
        if target not in self._runs:
            experiment, self._runs[target] = self._experiment, None
            with suppress(SetupError):
                result = Runner(experiment.runtimes, target).run(
                    experiment.model, experiment.feeds, len(experiment.feeds)
                )
                if result.ok and result.outputs and fits_declared_shapes(experiment.model, result.outputs):
                    self._runs[target] = Control(target, result)
        return self._runs[target]

    def _on(self, release: Release) -> Target:
        return replace(self._target.on_cpu().at_level("disable"), release=release, python=None)

    @cached_property
    def _at_hand(self) -> list[Release]:
        """The installed release and those in the cache; none is downloaded for a second opinion."""
        runtimes = self._experiment.runtimes
        found = {runtimes.installed} if runtimes.installed else set()
        for release in releases.KNOWN:
            with suppress(SetupError):
                provision(release, offline=True, notify=runtimes.notify)
                found.add(release)
        return sorted(found)


def apart(one: Control, other: Control) -> Difference:
    """On the sets of inputs that both ran."""
    own = {id(feeds): outputs for feeds, outputs in zip(one.result.feeds, one.result.outputs, strict=True)}
    pairs = zip(other.result.feeds, other.result.outputs, strict=True)
    shared = [(own[id(feeds)], outputs) for feeds, outputs in pairs if id(feeds) in own]
    return compare([got for got, _ in shared], [wanted for _, wanted in shared], free="not finite")


def fits_declared_shapes(model: Model, runs: Sequence[Outputs]) -> bool:
    """Where a node breaks the standard, numpy's broadcasting may give it a meaning that nobody meant."""
    for info in model.proto.graph.output:
        declared = shape_of(info.type)
        for value in (run[info.name] for run in runs):
            if declared is None or not isinstance(value, np.ndarray):
                continue
            sizes = zip(declared, value.shape, strict=False)
            if len(declared) != value.ndim or any(size not in (None, real) for size, real in sizes):
                return False
    return True
