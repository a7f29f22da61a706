"""The model of which nodes the CoreML provider takes."""

from collections.abc import Container, Sequence

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.ort.versions import highest_opset
from onnxlint.providers.coreml import advice, planner, setup
from onnxlint.providers.coreml.asking import refusal_of
from onnxlint.providers.coreml.conditions import Fails
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import Refusal, RefusalKind
from onnxlint.providers.support import Support
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

_GOOD_OLD_OPSETS = (13, 14)  # a Softmax over several dynamic dims needs the Reshape of 14
_GOOD_NEW_OPSET = 21


class CoreMLSupport(Support):
    refuses_unknown_rank = True

    def refusal(self, facts: Facts, node: Node, target: Target) -> Refusal | None:
        try:
            return refusal_of(facts, node, setup.Setup.of(target))
        except Fails as fails:
            return fails.refusal

    def plan(self, runtimes: Runtimes, written: Facts, target: Target) -> Plan:
        return planner.plan(runtimes, written, target)

    def count_partitions(self, plan: Plan, also_taken: Container[Node]) -> int:
        return planner.count_partitions(plan, also_taken)

    def better_opsets(self, plan: Plan, opset: int) -> Sequence[int]:
        if opset < _GOOD_OLD_OPSETS[0]:
            return _GOOD_OLD_OPSETS
        if plan.refuses_for(RefusalKind.OPSET_TOO_NEW):
            return [min(_GOOD_NEW_OPSET, highest_opset(plan.target.release) or _GOOD_NEW_OPSET)]
        return ()

    def alternative(self, plan: Plan) -> str | None:
        return advice.way_out(plan)

    def caveats(self, target: Target) -> list[str]:
        return setup.caveats(target)
