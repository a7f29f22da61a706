"""Which nodes the two WebGPU providers of onnxruntime-web take."""

from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.host_nodes import reads_on_host
from onnxlint.providers.kernel_based import KernelSupport
from onnxlint.providers.plan import Plan
from onnxlint.providers.web.faults import JSEP_FAULTS, NATIVE_FAULTS
from onnxlint.providers.web.faults.table import Fault, FaultTable
from onnxlint.providers.web.uploads import clashes
from onnxlint.target import Target


class WebSupport(KernelSupport):
    faults: FaultTable

    def reads_on_host(self, node: Node, position: int) -> bool:
        return reads_on_host(node, position) or (node.is_op("Clip", "DFT") and position > 0)

    def faults_of(self, facts: Facts, node: Node) -> Iterator[Fault]:
        """Of a node that the provider takes."""
        return self.faults.of(facts, node)

    def fails_on(self, facts: Facts, node: Node) -> bool:
        return any(self.faults_of(facts, node))

    def count_faults(self, plan: Plan) -> int:
        return sum(self.fails_on(plan.view.facts, node) for node in plan.partition_of)

    def caveats(self, target: Target) -> list[str]:
        return []  # the provider gives them, also where no plan is made


class JsepSupport(WebSupport):
    table = "web_jsep"
    faults = JSEP_FAULTS

    def count_faults(self, plan: Plan) -> int:
        return super().count_faults(plan) + len(list(clashes(plan, self.reads_on_host)))


class NativeSupport(WebSupport):
    table = "web_webgpu"
    faults = NATIVE_FAULTS

    def limit(self, node: Node) -> str | None:
        if node.op_type == "Attention" and node.domain:
            has_more = any(node.input(at) for at in (3, 4, 6)) or node.output(1)
            if has_more or node.attribute("past_present_share_buffer"):
                return "WebGPU takes no mask and no cache in this Attention"
        if node.op_type == "MatMulBnb4" and not node.attribute("transB", 1):
            return "WebGPU takes MatMulBnb4 only with transB=1"
        return None
