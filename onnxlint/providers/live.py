"""The support of a provider that has no model here, and is asked itself."""

from dataclasses import replace
from functools import partial

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.observed import observed_plan
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import Refusal
from onnxlint.providers.support import Support
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target


class LiveSupport(Support):
    def refusal(self, facts: Facts, node: Node, target: Target) -> Refusal | None:
        """Nothing is known of a node alone: the plan's `ask` answers for a whole model."""
        return None

    def plan(self, runtimes: Runtimes, written: Facts, target: Target) -> Plan:
        return replace(
            observed_plan(runtimes, written, target, None), ask=partial(_refused, runtimes, target)
        )


def _refused(runtimes: Runtimes, target: Target, facts: Facts) -> set[str]:
    plan = observed_plan(runtimes, facts, target, None)
    nodes = facts.nodes if plan.failures else map(plan.view.original, plan.refusals)
    return {name for node in nodes if node for name in node.proto.output}
