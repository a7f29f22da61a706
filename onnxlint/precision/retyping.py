"""Convert a float32 model to float16, except for the nodes that need float32."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.facts.half import (
    HalfNodes,
    float_nodes,
    retypable,
    without,
)
from onnxlint.fixers import set_precision
from onnxlint.fixers.applying import apply_repairs
from onnxlint.model.functions import import_standard_ops, merge_calls
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.precision import needs
from onnxlint.precision.casts import better_in_float32
from onnxlint.precision.needs import ROOMY, Reasons
from onnxlint.precision.rescaling import with_products_rescaled
from onnxlint.precision.sensitive import MARGIN, SENSITIVE, cheap_margin, sensitive_nodes
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.target import Target
from onnxlint.verify.half_runs import HalfRuns, Ranges

_NO_FLOAT16 = "an op that takes no float16"
_FEWER_CASTS = "light work between float32 nodes, which saves Casts"
_FOR_THE_TYPE = RefusalKind.DTYPE | RefusalKind.FAULTY_RELEASE


@dataclass(frozen=True)
class Retyped:
    model: Model
    changed: int
    """The number of nodes that got the other type."""
    kept: Reasons
    """Why each of these is float32."""
    rescaled: Sequence[str] = ()


def converted(runs: HalfRuns, targets: Sequence[Target], tolerance: float) -> Retyped:
    movable, kept, ranges = _float32_by_need(runs, targets)
    may_rescale = {node: slots for node, slots in movable.items() if kept.get(node) == needs.TOO_LARGE}
    runs, rescaled = with_products_rescaled(runs, may_rescale, ranges, ROOMY)
    if rescaled:
        movable, kept, _ = _float32_by_need(runs, targets)
    facts = runs.facts

    def tidied(half: HalfNodes) -> HalfNodes:
        return without(half, better_in_float32(facts, half))

    half = without(movable, kept)
    kept |= dict.fromkeys(sensitive_nodes(runs, half, movable, tolerance, tidied), SENSITIVE)
    margin = cheap_margin(runs, tidied(without(half, kept)), tolerance)
    if margin and runs.drift(tidied(without(half, [*kept, *margin]))).error <= tolerance:
        kept |= dict.fromkeys(margin, MARGIN)
    kept |= dict.fromkeys(better_in_float32(facts, without(half, kept)), _FEWER_CASTS)
    half = without(half, kept)
    changed = [node for node in half if not node.is_op("Cast")]
    return Retyped(retyped(facts, half, "float16"), len(changed), kept, rescaled)


def _float32_by_need(runs: HalfRuns, targets: Sequence[Target]) -> tuple[HalfNodes, Reasons, Ranges]:
    facts, nodes = runs.facts, float_nodes(runs.facts)
    movable = retypable(facts, nodes, "float")
    kept = {node: _NO_FLOAT16 for node in nodes if node not in movable and _has_float_result(facts, node)}
    kept |= needs.by_meaning(facts, movable)
    kept |= _without_kernel(facts, without(movable, kept), targets)
    left = without(movable, kept)
    ranges = runs.ranges(values_of(left))
    return movable, kept | needs.by_range(left, ranges), ranges


def _has_float_result(facts: Facts, node: Node) -> bool:
    return facts.types.dtype(node.output()) != "float16"


def values_of(half: HalfNodes) -> list[Value]:
    return [value for node, slots in half.items() for value in slots.values(node)]


def _without_kernel(facts: Facts, half: HalfNodes, targets: Sequence[Target]) -> Reasons:
    predicted = [target for target in targets if target.provider.is_predicted and not target.is_cpu]
    if not predicted:
        return {}
    trial = Facts(retyped(facts, half, "float16", is_trial=True))
    by_number = {node.proto.name: node for node in trial.nodes}
    twins = {node: by_number.get(str(number)) for number, node in enumerate(facts.nodes)}
    reasons = {}
    for target in predicted:
        support = support_of(target)
        for node in half:
            twin = twins[node]
            refusal = support.refusal(trial, twin, target) if twin else None
            if refusal and (support.has_kernel_table or refusal.kind & _FOR_THE_TYPE):
                reasons[node] = f"no float16 kernel on {target.provider_title}"
    return reasons


def retyped(facts: Facts, nodes: HalfNodes, dtype: str, *, is_trial: bool = False) -> Model:
    """In a trial the weights are not read, and each node is named by its number."""
    copy = Facts(facts.model.copy())
    twins = dict(zip(facts.nodes, copy.nodes, strict=True))
    for number, node in enumerate(copy.nodes if is_trial else ()):
        node.proto.name = str(number)
    chosen = {twins[node]: slots for node, slots in nodes.items()}
    apply_repairs(copy.model, [set_precision.retype(copy, chosen, dtype, stores_weights=not is_trial)])
    import_standard_ops(copy.model)
    if not is_trial:
        merge_calls(copy.model)
    return copy.model
