"""`compare`: whether two models agree on a target, and where they part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onnxlint.diagnosis.parting import (
    NotShown,
    Pair,
    Parting,
    Side,
    first_at_fault,
    measured_pairs,
    without_false_pairs,
)
from onnxlint.engine.job import Job, label, user_samples
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.facts.half import half_nodes, with_own_bodies
from onnxlint.facts.ranges import Range
from onnxlint.model.dims import fed_inputs, input_dims, with_pins
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.model.tensors import Array
from onnxlint.precision.faults import LIMITS, loss_of
from onnxlint.precision.trial import computed_in_half, computes_in_half, has_half_types
from onnxlint.providers.support import support_of
from onnxlint.reports import CompareReport, FirstFault, TensorComparison
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.inputs import candidate_feeds, load_feeds
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.session import Feeds, SessionResult
from onnxlint.runtime.true_half import in_true_half
from onnxlint.target import Target
from onnxlint.text import listing, quote
from onnxlint.verify.compare import (
    HALF_PRECISION,
    QUANTIZED,
    require_tolerance,
    tolerance_of,
    tolerance_when_optimized,
)
from onnxlint.verify.metrics import OutputTally
from onnxlint.verify.running import RAN_ON_CPU, Runner

_MADE_UP_SAMPLES = 3
_SAMPLES_AT_ONCE = 8
_CPU_HIDES = (
    "the CPU computes most float16 ops in float32 and hides overflow; try --ep cuda, or your provider"
)
_QUANTIZED_WORDS = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits", "QGemm", "QAttention")


@dataclass(frozen=True)
class _Setup:
    """How one of the models is run."""

    facts: Facts
    model: Model
    target: Target
    is_simulated: bool = False


def compare_models(
    job: Job, first: Model, second: Model, tolerance: float | None, *, locate: bool = True
) -> list[CompareReport]:
    """One report for each target. The first model is the reference."""
    require_tolerance(tolerance)
    job.share_pins_among_models([first, second])
    settings = job.settings(second)
    two = Facts(with_pins(second, settings.pins))
    one = Facts(with_pins(first, job.settings(first).pins))
    _require_same_interface(one, two)
    for facts in (one, two):
        require_foldable(facts)
    samples = user_samples(one.model, settings)
    return [
        _Comparison(job, one, two, target, tolerance).report(samples, locate=locate)
        for target in settings.targets
    ]


def _require_same_interface(one: Facts, two: Facts) -> None:
    graphs = one.model.proto.graph, two.model.proto.graph
    for what, (ours, theirs) in (("input", map(fed_inputs, graphs)), ("output", (g.output for g in graphs))):
        names = [info.name for info in ours], [info.name for info in theirs]
        if set(names[0]) != set(names[1]):
            first, second = (listing(map(quote, each), limit=8) or "none" for each in names)
            raise UsageError(
                f"the {what}s differ: {label(one.model)} has {first}, and {label(two.model)} has {second}"
            )


class _Comparison:
    def __init__(self, job: Job, one: Facts, two: Facts, target: Target, tolerance: float | None) -> None:
        self._runtimes, self._target = job.runtimes, target
        self._notes: list[str] = []
        self._first = self._reference(one)
        self._second = self._on_target(two, why_unavailable(job.runtimes, target, two.model))
        self._tolerance = self._usual_tolerance() if tolerance is None else tolerance

    def _reference(self, facts: Facts) -> _Setup:
        """As its types say, whatever the target would make of them."""
        target, arithmetic = (
            self._target.on_cpu().at_level("disable"),
            self._target.provider.half_arithmetic(self._target),
        )
        if arithmetic is None or not has_half_types(facts):
            return _Setup(facts, measurable(facts.model), target)
        own = with_own_bodies(facts)
        return _Setup(
            facts, measurable(in_true_half(own, half_nodes(own), arithmetic)), target, is_simulated=True
        )

    def _on_target(self, facts: Facts, why_not: str | None) -> _Setup:
        target, arithmetic = self._target, self._target.provider.half_arithmetic(self._target)
        if target.provider.is_cpu and has_half_types(facts):
            self._notes.append(_CPU_HIDES)
        if why_not is None or target.is_cpu:
            return _Setup(facts, measurable(facts.model), target)
        self._notes.append(f"{target.provider.title} did not run: {why_not}")
        if not (arithmetic and computes_in_half(facts, target)):
            return _Setup(facts, measurable(facts.model), target.on_cpu())
        plan = (
            support_of(target).plan(self._runtimes, facts, target) if target.provider.is_predicted else None
        )
        own = with_own_bodies(facts)
        model = measurable(in_true_half(own, computed_in_half(own, arithmetic, plan), arithmetic))
        return _Setup(facts, model, target.on_cpu().at_level("disable"), is_simulated=True)

    def _usual_tolerance(self) -> float:
        """For the least precise arithmetic in either model."""
        one, two = self._first, self._second
        tolerances = [tolerance_of(one.facts), tolerance_when_optimized(two.facts, two.target)]
        if two.is_simulated:
            tolerances.append(HALF_PRECISION)
        ops = {node.op_type for facts in (one.facts, two.facts) for node in facts.nodes}
        if any(word in op_type for op_type in ops for word in _QUANTIZED_WORDS):
            tolerances.append(QUANTIZED)
        return max(tolerances)

    def report(self, given: Sequence[Feeds] | None, *, locate: bool) -> CompareReport:
        samples = list(given or ()) or self._made_up()
        tallies = {info.name: OutputTally(info.name) for info in self._first.facts.model.proto.graph.output}
        failure = None
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            self._runtimes.progress(f"comparing sample {start + 1} of {len(samples)}")
            batch = samples[start : start + _SAMPLES_AT_ONCE]
            wanted, got = self._run_reference(batch), self._run_second(batch)
            if not got.ok:
                failure = str(got)
                break
            for number, (one, other) in enumerate(zip(got.outputs, wanted.outputs, strict=True), start):
                for name, tally in tallies.items():
                    tally.add(one[name], other[name], number)
        report = CompareReport(
            label(self._second.facts.model),
            label(self._first.facts.model),
            self._target,
            self._second.target.here(),
            self._second.is_simulated,
            self._tolerance,
            len(samples),
            given is not None,
            () if failure else tuple(tally.result(self._tolerance) for tally in tallies.values()),
            failure=failure,
        )
        worst = max((tally.worst for tally in tallies.values()), key=lambda drift: drift.error)
        report = replace(report, worst_sample=worst.sample)
        if locate and not failure:
            report = self._located(report, samples[worst.sample])
        return replace(report, notes=tuple(self._notes))

    def _made_up(self) -> list[Feeds]:
        """For the model that takes fewer sizes."""
        narrower = min(
            self._first.facts, self._second.facts, key=lambda f: len(input_dims(f.model.proto.graph))
        )
        graph = self._first.facts.model.proto.graph
        candidates = [load_feeds(feeds, graph) for feeds in candidate_feeds(narrower)]
        return self._run_reference(candidates, _MADE_UP_SAMPLES).feeds

    def _run_reference(self, samples: Sequence[Feeds], enough: int | None = None) -> SessionResult:
        first = self._first
        result = Runner(self._runtimes, first.target).run(first.model, samples, enough)
        if not result.loaded and first.target != self._target.on_cpu():
            self._first = replace(first, target=self._target.on_cpu())
            return self._run_reference(samples, enough)
        if not result.ok:
            advice = "; give real inputs with --inputs" if enough and result.loaded else ""
            raise UsageError(f"the reference {label(first.facts.model)} does not run: {result}{advice}")
        return result

    def _run_second(self, samples: Sequence[Feeds]) -> SessionResult:
        second = self._second
        result = Runner(self._runtimes, second.target).run(second.model, list(map(self._for_second, samples)))
        if result.ok or second.target.is_cpu:
            return result
        why_not = (
            RAN_ON_CPU
            if result.uses_provider is False
            else second.target.provider.why_no_device(result.message)
        )
        if why_not is None:
            return result
        self._second = self._on_target(second.facts, why_not)
        return self._run_second(samples)

    def _for_second(self, feeds: Feeds) -> Feeds:
        return load_feeds(feeds, self._second.facts.model.proto.graph)

    def _located(self, report: CompareReport, feeds: Feeds) -> CompareReport:
        one, two = self._first, self._second
        # Exposed tensors would stop some fusions and not others.
        unoptimized = two.target.at_level("disable") if two.target.is_cpu else two.target
        first = Side(one.facts, one.model, Runner(self._runtimes, one.target), feeds)
        second = Side(two.facts, two.model, Runner(self._runtimes, unoptimized), self._for_second(feeds))
        try:
            pairs = without_false_pairs(one.facts, measured_pairs(first, second), self._tolerance)
            parting = None if report.ok else first_at_fault(first, second, pairs, self._tolerance)
        except NotShown as error:
            self._notes.append(f"the tensors inside were not compared: {error}")
            return report
        if not report.ok and parting is None and unoptimized != two.target:
            self._notes.append(
                "no tensor is at fault with optimizations off; `onnxlint probe` finds an optimizer that is"
            )
        fault = (
            FirstFault(_compared(parting.pair), parting.is_sudden, self._why(parting)) if parting else None
        )
        return replace(report, tensors=tuple(map(_compared, pairs)), first_fault=fault)

    def _why(self, parting: Parting) -> str:
        name, wanted, got = quote(parting.pair.first.name), _values(parting.wanted), _values(parting.got)
        text = f"{name} {wanted} in the reference, and {got} here"
        finite = parting.wanted[np.isfinite(parting.wanted)]
        is_half = (
            self._second.is_simulated or self._second.facts.types.dtype(parting.pair.second) == "float16"
        )
        if is_half and finite.size and parting.wanted.dtype.kind == "f":
            span = Range(float(finite.min()), float(finite.max()))
            if loss := loss_of(self._first.facts, parting.pair.first, span):
                return f"{text}; {LIMITS[loss]}"
        return text


def _values(array: Array) -> str:
    if np.isnan(array).any():
        return "holds NaN"
    low, high = (f"{float(end):.5g}" for end in (array.min(), array.max()))
    return f"is {low}" if low == high else f"goes from {low} to {high}"


def _compared(pair: Pair) -> TensorComparison:
    node = _maker(pair.second)
    return TensorComparison(
        node.name, node.op_type, pair.second.name, pair.first.name, pair.error, pair.added
    )


def _maker(value: Value) -> Node:
    """The node that computes it, before any quantization."""
    node = value.producer
    assert node
    while node.op_type in ("QuantizeLinear", "DequantizeLinear") or (node.is_op("Cast") and value.is_output):
        source = node.input(0)
        if source is None or source.producer is None:
            break
        node = source.producer
    return node
