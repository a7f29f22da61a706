"""How the CoreML rules say why a node is where it is."""

from onnxlint.facts.origins import DataDependent, Origin
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind


def describe_origin(plan: Plan, origin: Origin) -> str:
    return f"the size of {plan.view.label(origin.node)}" if isinstance(origin, DataDependent) else str(origin)


def dims_that_refuse(plan: Plan, node: Node) -> list[InputDim]:
    """The input dims behind a refusal that asks for a static shape."""
    refusal = plan.refusals.get(node)
    if refusal is None or RefusalKind.DYNAMIC_SHAPE not in refusal.kind:
        return []
    origins = plan.view.facts.origins.of_value(node.input(0))
    return [origin for origin in origins if isinstance(origin, InputDim)]


def why_outside(plan: Plan, node: Node) -> str:
    label = plan.view.label(node)
    if dims := dims_that_refuse(plan, node):
        verb = "are" if len(dims) > 1 else "is"
        return f"{describe_dims(dims)} {verb} dynamic, so {label} stays on the CPU"
    if refusal := plan.refusals.get(node):
        return f"{label} stays on the CPU ({refusal.reason})"
    return f"{label} is in a later partition"
