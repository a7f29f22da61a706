"""What would give a better plan without a change to the graph: the other format, or another release."""

from dataclasses import replace

from onnxlint.model.graph import Node
from onnxlint.providers.coreml.asking import takes
from onnxlint.providers.coreml.options import in_force
from onnxlint.providers.coreml.planner import placed_for
from onnxlint.providers.coreml.setup import GUARD_FIXED_IN, ML_PROGRAM_SINCE, Setup
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import RefusalKind
from onnxlint.text import plural

FLOAT16_CURES = f"use a float32 model, or ONNX Runtime {GUARD_FIXED_IN} or later, or 1.21"


def way_out(plan: Plan) -> str | None:
    if refused_for_float16(plan):
        return f"ONNX Runtime {plan.target.release} refuses float16 in an MLProgram; {FLOAT16_CURES}"
    return other_format(plan)


def refused_for_float16(plan: Plan) -> list[Node]:
    """The nodes that nothing but the release's faulty guard keeps off the provider."""
    mended = replace(Setup.of(plan.target), has_faulty_guard=False)
    return [
        node
        for node, refusal in plan.refusals.items()
        if refusal.kind is RefusalKind.FAULTY_RELEASE and takes(plan.view.facts, node, mended)
    ]


def other_format(plan: Plan) -> str | None:
    if plan.target.release.minor < ML_PROGRAM_SINCE or (plan.placement.is_whole and not plan.failures):
        return None
    name = "NeuralNetwork" if Setup.of(plan.target).ml_program else "MLProgram"
    options = tuple((in_force(plan.target) | {"ModelFormat": name}).items())
    setting, other = f"ModelFormat={name}", placed_for(plan, replace(plan.target, options=options))
    if refused_for_float16(other):
        setting += f" on ONNX Runtime {GUARD_FIXED_IN} or later"
        other = placed_for(plan, replace(other.target, release=GUARD_FIXED_IN))
    if other.failures or not other.placement.is_better_than(plan.placement):
        return None
    spread = (
        f"{plural(len(other.partitions), 'partition')} with "
        f"{other.placement.compute_share:.0%} of the compute"
    )
    return f"{setting} would do better: {spread}"
