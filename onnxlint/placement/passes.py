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
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of


def passes_for(plan: Plan, *, unsafe: bool) -> list[ModelRewrite]:
    ops = {node.op_type for node in plan.refusals}
    unknown = _without_rank(plan.view.facts)
    wanted: list[tuple[object, ModelRewrite]] = [
        ("If" in ops, take_branch.known_branches),
        (unsafe and not ops.isdisjoint(dequantize.QUANTIZED_OPS), dequantize.to_float),
        (unsafe and "IsNaN" in ops, drop_nan_guard.drop_idle),
        (
            plan.refuses_for(RefusalKind.OPSET) or "Upsample" in ops,
            lambda facts: _permitted(_better_opset(facts, plan), unsafe=unsafe),
        ),
        (plan.refuses_for(RefusalKind.HIGH_RANK), lower_rank.lower),
        (
            plan.refuses_for(RefusalKind.UNKNOWN_RANK),
            lambda facts: declare_rank.declare_missing(facts, unknown),
        ),
        (plan.refuses_for(RefusalKind.EXTERNAL_DATA), embed_weights.embed),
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
    for opset in support_of(plan.target).better_opsets(plan, facts.graph.opsets[""]):
        if repair := convert_opset.convert(facts, opset):
            return repair
    return None
