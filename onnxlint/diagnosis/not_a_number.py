"""Where a NaN in the outputs starts, and whether the made-up inputs may be to blame for it."""

from dataclasses import dataclass

import numpy as np

from onnxlint.diagnosis.coverage import Branch, switches, ways_taken
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.model.graph import Value
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.session import Feeds, Outputs, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.text import quote
from onnxlint.verify.branches import with_branches
from onnxlint.verify.compare import has_non_finite
from onnxlint.verify.divergence import first_non_finite

# Logarithms, roots and inverse functions each take one of these ranges.
_GENTLE_RANGES = ((0.1, 0.9), (1.1, 1.9))


@dataclass(frozen=True)
class NotANumber:
    start: Value
    severity: Severity
    branch: Branch | None = None
    """Where only the runs that take it give NaN."""

    @property
    def place(self) -> str:
        return str(self.start.producer or f"input {quote(self.start.name)}")

    def __str__(self) -> str:
        return f"{self.place}, when {self.branch}" if self.branch else self.place


def find_nan(experiment: Experiment) -> NotANumber | None:
    """In the control's outputs. None also where other inputs of the same sizes and flags avoid it."""
    if experiment.control is None or experiment.unoptimized is None:
        return None
    target, runs = experiment.unoptimized
    has_nan = [
        bool(has_non_finite([outputs], only_nan=True)) for outputs in experiment.control.result.outputs
    ]
    if not any(has_nan):
        return None
    branch = None if all(has_nan) else _branch_with_nan(experiment.facts, runs.result, has_nan)
    if not all(has_nan) and branch is None:
        return None
    number = has_nan.index(True)
    feeds = runs.result.feeds[number]
    outputs = [experiment.control.result.outputs[number]]
    if not experiment.has_real_inputs:
        gentle = [_within(feeds, low, high) for low, high in _GENTLE_RANGES]
        outputs += run_session(
            experiment.runtimes, experiment.model, target, gentle, enough=len(gentle)
        ).outputs
        if not all(has_non_finite([each], only_nan=True) for each in outputs):
            return None
    ways = {node: ways_taken(node, runs.result)[number] for node in switches(experiment.facts)}
    taken = [Branch(node, way) for node, way in ways.items() if way is not None]
    start = _start(experiment, target, feeds, taken)
    if start is None:
        return None
    is_in_the_model = start not in experiment.facts.dependence.on_values
    if experiment.has_real_inputs or (is_in_the_model and branch is None):
        return NotANumber(start, Severity.ERROR)
    if is_in_the_model or _is_all_nan(outputs):
        return NotANumber(start, Severity.WARNING, branch)
    return NotANumber(start, Severity.INFO, branch)


def _branch_with_nan(facts: Facts, result: SessionResult, has_nan: list[bool]) -> Branch | None:
    for node in switches(facts):
        ways = ways_taken(node, result)
        for is_then in (True, False):
            if has_nan == [way is is_then for way in ways]:
                return Branch(node, is_then)
    return None


def _within(feeds: Feeds, low: float, high: float) -> Feeds:
    random, changed = np.random.default_rng(0), dict(feeds)
    for name, value in feeds.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            changed[name] = np.asarray(random.uniform(low, high, value.shape), value.dtype)
    return changed


def _start(experiment: Experiment, target: Target, feeds: Feeds, taken: list[Branch]) -> Value | None:
    opened = with_branches(experiment.facts, {branch.node: branch.is_then for branch in taken})
    name = first_non_finite(experiment.runtimes, measurable(opened.model), target, feeds)
    scopes = [experiment.facts.graph, *(branch.node.subgraphs[branch.role] for branch in taken)]
    return (
        next((scope.values[name] for scope in scopes[::-1] if name in scope.values), None) if name else None
    )


def _is_all_nan(runs: list[Outputs]) -> bool:
    """Whether one output holds nothing else in all these runs."""
    for name, value in runs[0].items():
        is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 0
        if is_float and all(np.isnan(run[name]).all() for run in runs):
            return True
    return False
