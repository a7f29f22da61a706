"""Run a model with any choice of its nodes in true float16, and hold that against a run with none."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.half import HalfNodes
from onnxlint.facts.ranges import Range
from onnxlint.model.graph import Node, Value, index_model
from onnxlint.model.model import Model
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.gauges import add_gauges
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, Outputs, SessionResult
from onnxlint.runtime.true_half import in_true_half
from onnxlint.target import Target
from onnxlint.verify.drift import Drift, drift_of
from onnxlint.verify.running import run_apart

Ranges = dict[Value, Range]

_KEEP_ALL_VALUES = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Expand")


class NotRun(Exception):
    """The model does not run on the CPU even in float32. The message says how it fails."""


@dataclass(frozen=True)
class HalfRuns:
    runtimes: Runtimes
    facts: Facts
    """No two of its calls share a function."""
    target: Target
    arithmetic: HalfArithmetic
    samples: Sequence[Feeds] = ()
    wanted: Sequence[Outputs] = ()
    """For each sample, the outputs when nothing is rounded."""

    def on(self, samples: Sequence[Feeds], enough: int | None = None) -> "HalfRuns":
        """With `enough`, the samples are candidates, and those that the model refuses are passed over."""
        result = self._run(in_true_half(self.facts, {}, self.arithmetic), samples, enough)
        if not result.ok:
            raise NotRun(str(result))
        return replace(self, samples=result.feeds, wanted=result.outputs)

    @cached_property
    def _drifts(self) -> dict[frozenset[Node], Drift]:
        return {}

    def only(self, sample: int) -> "HalfRuns":
        return replace(self, samples=[self.samples[sample]], wanted=[self.wanted[sample]])

    def drift(self, half: HalfNodes) -> Drift:
        nodes = frozenset(half)
        if nodes not in self._drifts:
            self._drifts[nodes] = self._drift(half)
        return self._drifts[nodes]

    def _drift(self, half: HalfNodes) -> Drift:
        self.runtimes.progress(f"running {len(half):,} nodes in true float16")
        result = self._run(in_true_half(self.facts, half, self.arithmetic), self.samples)
        if not result.ok:
            return Drift(math.inf, str(result), sample=len(result.outputs), is_discrete=True)
        return drift_of(result.outputs, self.wanted)

    def ranges(self, values: Iterable[Value]) -> Ranges:
        """Of the finite numbers in all samples, when nothing is rounded. None for what was not computed."""
        sources = {value: self._same_numbers(value) for value in values}
        found: Ranges = {}
        computed = []
        for source in dict.fromkeys(sources.values()):
            if self.facts.constants.tensor(source) is not None:
                numbers = self.facts.constants.array(source, math.inf)
            elif source.is_input and source.scope is self.facts.graph and source.initializer is None:
                numbers = np.concatenate([np.ravel(feeds[source.name]) for feeds in self.samples])
            elif source.producer is None and source.initializer is not None:
                numbers = self.facts.constants.read(source.initializer, math.inf)
            else:
                computed.append(source)
                continue
            if numbers is not None and (finite := numbers[np.isfinite(numbers)]).size:
                found[source] = Range(float(finite.min()), float(finite.max()))
        found |= self._measured(computed)
        return {value: found[source] for value, source in sources.items() if source in found}

    def _same_numbers(self, value: Value) -> Value:
        while True:
            node = value.producer
            copied = node.input(0) if node and node.is_op(*_KEEP_ALL_VALUES, "Identity") else value.argument
            if copied is None:
                return value
            value = copied

    def _measured(self, values: Sequence[Value]) -> Ranges:
        self.runtimes.progress("measuring the range of each tensor")
        model = in_true_half(self.facts, {}, self.arithmetic)
        graph = index_model(model)
        scopes = dict(zip(self.facts.graph.scopes(), graph.scopes(), strict=True))
        originals = {scopes[value.scope].values[value.name]: value for value in values}
        gauges = add_gauges(model, graph, originals)
        if gauges is None:
            return {}
        result = self._run(model, self.samples)
        if not result.ok:
            raise NotRun(str(result))
        readings = np.max([outputs[gauges.name] for outputs in result.outputs], axis=0)
        return {originals[value]: found for value, found in gauges.read(readings).items()}

    def _run(self, model: Model, samples: Sequence[Feeds], enough: int | None = None) -> SessionResult:
        target = self.target.on_cpu().at_level("disable")
        return run_apart(self.runtimes, measurable(model), target, samples, enough)


def magnitude(found: Range | None) -> float:
    return max(-found.low, found.high) if found else 0.0
