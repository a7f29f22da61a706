"""Run a model with optimizations off, on inputs that reach both branches and two sizes of each dim."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onnxlint.diagnosis import coverage
from onnxlint.diagnosis.coverage import Gap
from onnxlint.facts import Facts
from onnxlint.model.model import Model, all_nodes
from onnxlint.runtime.instrument import exposing, is_random, measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.verify.roles import steering

RUNS = 3
_MOST_GROWTH = 8
_MOST_FURTHER_SETS = 12
_MOST_NODES_FOR_HARSH = 500  # a large model may size its work by its values, as speech models do


@dataclass(frozen=True)
class ControlRuns:
    result: SessionResult
    gaps: list[Gap] = field(default_factory=list)
    """What no run has reached."""


def control_model(facts: Facts) -> Model:
    """It also returns the conditions of its Ifs, and its nodes have names for ONNX Runtime's errors."""
    names = [node.proto.input[0] for node in coverage.switches(facts)]
    # Two Casts in a row are merged at every level, unless the tensor between them is an output.
    for node in facts.graph.nodes:
        result = node.output()
        if node.is_op("Cast") and result and any(use.node.is_op("Cast") for use in result.uses):
            names.append(result.name)
    model = measurable(exposing(measurable(facts.model), dict.fromkeys(names), facts))
    _name_nodes(model)
    return model


def _name_nodes(model: Model) -> None:
    taken = {node.name for node in all_nodes(model.proto)}
    for node in all_nodes(model.proto):
        name = next(filter(None, node.output), "")
        if not node.name and name not in taken:
            node.name = name
            taken.add(name)


def run_candidates(
    runtimes: Runtimes, model: Model, target: Target, sets: Sequence[Feeds], enough: int
) -> SessionResult:
    """Until `enough` sets have run. One on which the process crashes is passed over like any other."""
    result = last = run_session(runtimes, model, target, sets, enough=enough)
    while last.status == "crash" and last.failed_runs:
        left = sets[len(result.feeds) + len(result.failed_runs) :]
        if not left:
            break
        last = run_session(runtimes, model, target, left, enough=enough - len(result.feeds))
        result = _joined(result, last)
    return replace(result, status="ok", message="") if result.feeds else result


def run_given(runtimes: Runtimes, facts: Facts, model: Model, target: Target, feeds: Feeds) -> ControlRuns:
    result = run_candidates(runtimes, model, target, [feeds], 1)
    return ControlRuns(result, coverage.branch_gaps(facts, result) if result.ok else [])


def run_made_up(
    runtimes: Runtimes, facts: Facts, model: Model, target: Target, candidates: Sequence[Feeds]
) -> ControlRuns:
    sets = list(candidates)
    enough = RUNS
    if sets and len(facts.nodes) <= _MOST_NODES_FOR_HARSH:
        # The last candidate has the smallest sizes.
        sets = [sets[0], _harsher(facts, sets[0]), sets[1], sets[-1], *sets[2:-1]]
        enough += 1
    small = _of_like_size(sets)
    result = run_candidates(runtimes, model, target, small, enough)
    if result.loaded and len(result.feeds) < RUNS - 1 and result.status != "hang":
        large = [feeds for feeds in sets if not _is_among(feeds, small)]
        if large:
            result = _joined(result, run_candidates(runtimes, model, target, large, RUNS - 1))
    if not result.feeds:
        return ControlRuns(result)

    gaps = coverage.branch_gaps(facts, result)
    numbers = [number for number, feeds in enumerate(candidates) if _is_among(feeds, result.feeds)]
    if numbers:
        gaps += coverage.size_gaps(facts, result, candidates[numbers[0]], numbers[0])
    new = gaps
    while further := _further_sets(new):
        result = _joined(result, run_candidates(runtimes, model, target, further, len(further)))
        # A branch that has only now been taken may have Ifs of its own.
        known = [gap.about for gap in gaps]
        new = [gap for gap in coverage.branch_gaps(facts, result) if gap.about not in known]
        gaps = gaps + new
    for gap in gaps:
        gap.failed_runs = [run for run in result.failed_runs if _is_among(run.feeds, gap.sets)]
    if is_random(model):
        # What a run draws depends on the runs before it in the session.
        result = replace(run_session(runtimes, model, target, result.feeds), failed_runs=result.failed_runs)
    return ControlRuns(result, [gap for gap in gaps if not gap.is_closed_by(result)])


def _further_sets(gaps: Sequence[Gap]) -> list[Feeds]:
    """All the sets of a gap or none, since a failure counts only if each of them shows it."""
    sets: list[Feeds] = []
    for gap in gaps:
        if len(sets) + len(gap.sets) <= _MOST_FURTHER_SETS:
            sets += gap.sets
    return sets


def _joined(first: SessionResult, second: SessionResult) -> SessionResult:
    ending = second if second.ok and not first.ok else first
    return replace(
        ending,
        outputs=first.outputs + second.outputs,
        feeds=first.feeds + second.feeds,
        failed_runs=first.failed_runs + second.failed_runs,
    )


def _of_like_size(sets: Sequence[Feeds]) -> list[Feeds]:
    """Far larger inputs than the first are a last resort, since a diagnosis holds every tensor."""
    sizes = [sum(np.size(value) for value in feeds.values()) for feeds in sets]
    return [feeds for feeds, size in zip(sets, sizes, strict=True) if size <= _MOST_GROWTH * sizes[0]]


def _is_among(feeds: Feeds, sets: Sequence[Feeds]) -> bool:
    return any(each is feeds for each in sets)


def _harsher(facts: Facts, feeds: Feeds) -> Feeds:
    """Larger numbers, zeros and negative integers reach the clamps and guards that ordinary ones do not."""
    indices, harsh = {value.name for value in steering(facts)}, dict(feeds)
    for name, value in feeds.items():
        if not isinstance(value, np.ndarray) or value.size < 2:
            continue
        if value.dtype.kind == "f":
            harsh[name] = value * value.dtype.type(6)
            harsh[name].flat[::5] = 0
        elif value.dtype in (np.int32, np.int64) and name not in indices and np.ptp(value):  # else a mask
            harsh[name] = value * 37 - 60
    return harsh
