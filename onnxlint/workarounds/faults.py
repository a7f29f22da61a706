"""Ask real sessions whether a model loads, runs and computes the right values on a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from onnxlint.diagnosis.blame import blame
from onnxlint.diagnosis.experiment import Experiment, Observation
from onnxlint.diagnosis.wording import named_node
from onnxlint.facts import Facts
from onnxlint.runtime.instrument import is_random
from onnxlint.runtime.session import Feeds, SessionResult
from onnxlint.target import Target
from onnxlint.verify.compare import compare
from onnxlint.verify.hard_inputs import with_hard_values
from onnxlint.verify.running import Control, Runner
from onnxlint.workarounds.witnesses import Witnesses, apart

_MOST_NODES = 100
_MOST_OPERATIONS = 2e6
_HARD_SETS = 24
_FAR_APART = 0.1  # hard values bring out rounding too, as a small spread does in a normalization
# In float, these are in nearly every model, and a fault in their kernels would not have been released.
_WELL_TRIED = frozenset(
    """Abs Add Concat Constant Div Flatten Gather Gemm Identity MatMul Mul Neg Relu Reshape Shape Sigmoid
    Sqrt Squeeze Sub Tanh Transpose Unsqueeze""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Fault:
    kind: Literal["optimizer", "kernel", "values"]
    """The optimizer breaks the model; or it fails without that too; or it is wrong without that too."""
    experiment: Experiment
    target: Target
    seen: Observation
    witnesses: Witnesses
    dissenters: Sequence[Control] = ()
    """For wrong values, the witnesses that give others."""
    is_doubtful: bool = False
    """Whether it takes a rewrite that cures it to show that it is a fault at all."""


def find_fault(experiment: Experiment, target: Target) -> Fault | None:
    seen, witnesses = experiment.observe(target), Witnesses(experiment, target)
    if seen.session.uses_provider is False:
        return None  # a matter of placement, which the rules report
    is_cheap = target.is_cpu and bool(experiment.control and experiment.feeds) and is_small(experiment.facts)
    wrong = _wrong_values(experiment, target) if is_cheap and seen.session.ok else None
    if wrong and (seen.ok or not wrong.is_doubtful):
        return wrong
    if not seen.ok:
        return Fault("optimizer" if experiment.control else "kernel", experiment, target, seen, witnesses)
    return _in_a_branch(experiment, target) or (
        _on_hard_inputs(experiment, target, witnesses) if is_cheap else None
    )


def _in_a_branch(experiment: Experiment, target: Target) -> Fault | None:
    """A kernel that fails where only some inputs lead."""
    refused = experiment.unoptimized[1].result.failed_runs if experiment.unoptimized else []
    for run in refused if experiment.facts.nodes_of("If") else ():
        node = named_node(experiment.facts, run.message)
        if (
            node
            and blame(experiment.facts, node, [run]) == "model"
            and node.scope is not experiment.facts.graph
        ):
            own = Experiment(experiment.runtimes, experiment.facts, [target], run.feeds)
            if not (seen := own.observe(target)).ok:
                return Fault("kernel", own, target, seen, Witnesses(own, target), is_doubtful=True)
    return None


def is_small(facts: Facts) -> bool:
    """Whether onnx's evaluator, another release and hard inputs are all cheap for this model."""
    if len(facts.nodes) > _MOST_NODES or facts.nodes_of("Loop") or is_random(facts.model):
        return False
    if any(node.input(2) for node in facts.nodes_of("Dropout")):
        return False
    elements = sum(facts.cost.elements(node.output()) for node in facts.nodes)
    return elements + sum(facts.cost.compute.values()) <= _MOST_OPERATIONS


def _has_rare_kernels(facts: Facts) -> bool:
    nodes = [node for node in facts.nodes if not node.is_op("Constant", "Shape") and not node.body]
    return any(n.op_type not in _WELL_TRIED or facts.types.dtype(n.output()) != "float" for n in nodes)


def _wrong_values(experiment: Experiment, target: Target, *, is_hard: bool = False) -> Fault | None:
    """A newer release that agrees with the target outweighs the evaluator, which has bugs of its own."""
    own, witnesses = experiment.control, Witnesses(experiment, target)
    if own is None or not _has_rare_kernels(experiment.facts):
        return None
    newest = witnesses.newest
    if newest and witnesses.agree(own, newest):
        return None
    dissenters = [each for each in (newest, witnesses.reference) if each and not witnesses.agree(own, each)]
    if not dissenters:
        return None
    is_settled = len(dissenters) == 2 and witnesses.agree(*dissenters) and not is_hard
    seen = Observation("differs", own.result, apart(own, dissenters[0]))
    return Fault("values", experiment, target, seen, witnesses, dissenters, is_doubtful=not is_settled)


def _on_hard_inputs(experiment: Experiment, target: Target, witnesses: Witnesses) -> Fault | None:
    """Zeros, ties, large numbers and the ends of integer types show faults that ordinary values do not."""
    if experiment.has_real_inputs:
        return None
    plain = target.at_level("disable")
    usual = experiment.feeds[0]
    # Kernels and fusions differ at will on infinities, but must agree on the largest integers.
    has_floats = any(isinstance(value, np.ndarray) and value.dtype.kind == "f" for value in usual.values())
    attempts = with_hard_values(experiment.facts, usual, (), _HARD_SETS, is_moderate=has_floats)
    sets = [attempt.feeds for attempt in attempts]
    own = Runner(experiment.runtimes, plain).accepted(experiment.model, sets) if sets else None
    if own is None or not own.ok:
        return None
    if target != plain and (feeds := _first_apart(experiment, target, own)):
        hard = Experiment(experiment.runtimes, experiment.facts, [target], feeds)
        if not (seen := hard.observe(target)).ok and hard.control:
            return Fault("optimizer", hard, target, seen, Witnesses(hard, target), is_doubtful=True)
    newest = witnesses.newest_target if _has_rare_kernels(experiment.facts) and witnesses.newest else None
    if newest and (feeds := _first_apart(experiment, newest, own)):
        return _wrong_values(
            Experiment(experiment.runtimes, experiment.facts, [target], feeds), target, is_hard=True
        )
    return None


def _first_apart(experiment: Experiment, other: Target, own: SessionResult) -> Feeds | None:
    """The first set of inputs on which the other target fails, or gives clearly other values."""
    got = Runner(experiment.runtimes, other).run(experiment.model, own.feeds)
    for number, (feeds, wanted) in enumerate(zip(own.feeds, own.outputs, strict=True)):
        if number == len(got.outputs):
            return feeds
        if not compare([got.outputs[number]], [wanted], free="not finite").is_within(_FAR_APART):
            return feeds
    return None
