"""Changes to the whole model that may open the way for a provider. Each looks at why nodes are refused."""

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.fixers import (
    ModelRewrite,
    Repair,
    convert_opset,
    declare_rank,
    dequantize,
    drop_nan_guard,
    embed_weights,
    lower_rank,
    take_branch,
)
from onnxlint.ort.versions import highest_opset
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan

_OPSET_FOR_COREML = 13
_TOO_OLD = ("opset_in_range", "split_opset", "softmax_static")


def passes_for(plan: Plan, *, unsafe: bool) -> list[ModelRewrite]:
    conditions = {refusal.condition for refusal in plan.refusals.values()}
    ops = {node.op_type for node in plan.refusals}
    unknown = _without_rank(plan.view.facts)
    wanted: list[tuple[object, ModelRewrite]] = [
        ("If" in ops, take_branch.known_branches),
        (unsafe and not ops.isdisjoint(dequantize.QUANTIZED_OPS), dequantize.to_float),
        (unsafe and "IsNaN" in ops, drop_nan_guard.drop_idle),
        (
            conditions.intersection((*_TOO_OLD, "opset")) or "Upsample" in ops,
            lambda facts: _permitted(_better_opset(facts, plan), unsafe=unsafe),
        ),
        (conditions & {"input_rank_small", "reshape_target", "unsqueeze_output_rank"}, lower_rank.lower),
        ("input_rank_known" in conditions, lambda facts: declare_rank.declare_missing(facts, unknown)),
        ("no_external_data" in conditions, embed_weights.embed),
    ]
    return [each for is_wanted, each in wanted if is_wanted]


def _without_rank(facts: Facts) -> set[str]:
    names: set[str] = set()
    for node in facts.graph.nodes:
        names.update(value.name for value in node.outputs if value and facts.types.shape(value) is None)
    return names


def _permitted(repair: Repair | None, *, unsafe: bool) -> Repair | None:
    return repair if repair and (unsafe or repair.safety is Safety.SAFE) else None


def _better_opset(facts: Facts, plan: Plan) -> Repair | None:
    target, opset = plan.target, facts.graph.opsets[""]
    if best := MODELLED[target.ep].best_opset:
        return convert_opset.convert(facts, wanted) if (wanted := best(plan)) != opset else None
    if opset < _OPSET_FOR_COREML:
        # A Softmax over several dynamic dims needs the Reshape of opset 14.
        return convert_opset.convert(facts, _OPSET_FOR_COREML) or convert_opset.convert(facts, 14)
    is_too_new = any("newer than" in refusal.reason for refusal in plan.refusals.values())
    return convert_opset.convert(facts, min(21, highest_opset(target.release) or 21)) if is_too_new else None
