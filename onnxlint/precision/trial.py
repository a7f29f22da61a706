"""Try a model in the half precision of one target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxlint.facts import Facts
from onnxlint.facts.half import (
    HalfNodes,
    Slots,
    float_nodes,
    half_nodes,
    in_running_order,
    retypable,
    with_own_bodies,
)
from onnxlint.model.graph import Node
from onnxlint.precision.faults import HARMFUL, Fault, first_fault, holds_for_any_inputs
from onnxlint.precision.needs import is_quantized
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import BY_DESIGN
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.inputs import NoInputs, candidate_feeds
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target
from onnxlint.verify.drift import Drift
from onnxlint.verify.half_runs import HalfRuns, NotRun

_MADE_UP_SAMPLES = 2


@dataclass(frozen=True)
class HalfTrial:
    runs: HalfRuns
    half: HalfNodes
    drift: Drift
    fault: Fault | None = None
    """Its node is one of the model as it is written."""
    is_certain: bool = False
    """Whether the fault shows on the user's own inputs, or on any plausible ones."""


def computes_in_half(facts: Facts, target: Target) -> bool:
    arithmetic = target.provider.half_arithmetic(target)
    return arithmetic is not None and (arithmetic.lowers_float32 or has_half_types(facts))


def has_half_types(facts: Facts) -> bool:
    return any(facts.types.dtype(node.output()) == "float16" for node in facts.nodes)


def try_in_half(
    runtimes: Runtimes, written: Facts, target: Target, plan: Plan | None, samples: Sequence[Feeds] | None
) -> HalfTrial | None:
    """None where the target computes no node in float16. Raises NotRun."""
    arithmetic, facts = target.provider.half_arithmetic(target), with_own_bodies(written)
    half = computed_in_half(facts, arithmetic, plan) if arithmetic else {}
    if not (arithmetic and half):
        return None
    runs = on_samples(HalfRuns(runtimes, facts, target, arithmetic), samples)
    drift = runs.drift(half)
    fault = first_fault(runs, half, drift) if drift.error > HARMFUL else None
    if fault is None:
        return HalfTrial(runs, half, drift)
    is_certain = samples is not None or holds_for_any_inputs(fault, runs, half)
    position = facts.nodes.index(fault.node)
    return HalfTrial(runs, half, drift, replace(fault, node=written.nodes[position]), is_certain)


def on_samples(runs: HalfRuns, samples: Sequence[Feeds] | None) -> HalfRuns:
    """The user's, or else made-up ones. Raises NotRun."""
    if samples is not None:
        return runs.on(samples)
    try:
        return runs.on(candidate_feeds(runs.facts), enough=_MADE_UP_SAMPLES)
    except NoInputs as error:
        raise NotRun(str(error)) from error


def computed_in_half(facts: Facts, arithmetic: HalfArithmetic, plan: Plan | None) -> dict[Node, Slots]:
    """`plan` is for a model with the same nodes in the same order."""
    half = half_nodes(facts)
    if plan is None:
        # ONNX Runtime folds what needs no input, and a quantized node computes in integers.
        varying = facts.dependence.on_values
        taken = {node for node in facts.nodes if node.output() in varying and not is_quantized(facts, node)}
        refused = set()
    else:
        own: dict[Node | None, Node] = dict(zip(plan.view.written.nodes, facts.nodes, strict=True))
        fallbacks = [node for node, refusal in plan.refusals.items() if refusal is not BY_DESIGN]
        taken = {own[node] for node in map(plan.view.original, plan.partition_of) if node}
        refused = {own[node] for node in map(plan.view.original, fallbacks) if node}
    if arithmetic.lowers_float32:
        half |= retypable(facts, [node for node in float_nodes(facts) if node in taken], "float")
    return {node: half[node] for node in in_running_order(facts) if node in half and node not in refused}
