"""Changes to the whole model that may open the way for a provider. Each looks at why nodes are refused."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from onnxlint.facts import Facts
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
    unfuse_attention,
)
from onnxlint.model.graph import Node
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.releases import Release


@dataclass(frozen=True, eq=False)
class Pass:
    repairs: Callable[[Facts], list[Repair]]
    removes: Collection[Node] = ()
    """The refused nodes that nothing else can rewrite."""
    is_repeated: bool = False
    """Whether it may find more to do in its own result, such as an If inside a branch."""
    repeats_nodes: bool = False
    """Whether it gives each layer the same new nodes, which are then merged."""


def passes_for(plan: Plan, newest: Release, *, unsafe: bool) -> list[Pass]:
    """In the order in which they are applied. `newest` is the last release that the model must run on."""
    passes = []
    if _refused(plan, "If"):
        passes.append(Pass(listed(take_branch.known_branches), is_repeated=True))
    if unsafe and (quantized := _refused(plan, *dequantize.QUANTIZED_OPS)):
        passes.append(Pass(listed(dequantize.to_float), quantized))
    if fused := _refused(plan, *unfuse_attention.FUSED_OPS):
        passes.append(Pass(lambda facts: unfuse_attention.unfuse(facts, newest), fused, repeats_nodes=True))
    if unsafe and (guards := _refused(plan, "IsNaN")):
        passes.append(Pass(listed(drop_nan_guard.drop_idle), guards))
        passes.append(Pass(listed(drop_nan_guard.replace_by_mask), guards, repeats_nodes=True))
    if plan.refuses_for(RefusalKind.OPSET) or _refused(plan, "Upsample"):
        passes.append(Pass(listed(lambda facts: _better_opset(facts, plan)), is_repeated=True))
    if plan.refuses_for(RefusalKind.HIGH_RANK):
        passes.append(Pass(listed(lower_rank.lower)))
    if plan.refuses_for(RefusalKind.UNKNOWN_RANK):
        unknown = _without_rank(plan.view.facts)
        passes.append(Pass(listed(lambda facts: declare_rank.declare_missing(facts, unknown))))
    if plan.refuses_for(RefusalKind.EXTERNAL_DATA):
        passes.append(Pass(listed(embed_weights.embed)))
    return passes


def _refused(plan: Plan, *op_types: str) -> list[Node]:
    return [node for node in plan.refusals if node.op_type in op_types]


def listed(rewrite: ModelRewrite) -> Callable[[Facts], list[Repair]]:
    return lambda facts: list(filter(None, [rewrite(facts)]))


def _without_rank(facts: Facts) -> set[str]:
    names: set[str] = set()
    for node in facts.graph.nodes:
        names.update(value.name for value in node.outputs if value and facts.types.shape(value) is None)
    return names


def _better_opset(facts: Facts, plan: Plan) -> Repair | None:
    for opset in support_of(plan.target).better_opsets(plan, facts.graph.opsets[""]):
        if repair := convert_opset.convert(facts, opset):
            return repair
    return None
