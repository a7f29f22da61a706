"""The model of which nodes a provider takes."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding
from onnxlint.providers import kept_on_cpu
from onnxlint.providers.plan import Failure, Partition, Plan, count_waves, waves
from onnxlint.providers.refusals import Refusal
from onnxlint.providers.viewer import Viewer
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target


class Support(ABC):
    """Only `refusal` is needed: the rest is what ONNX Runtime does for any provider."""

    has_kernel_table = False
    """Whether it runs node by node, as on a GPU, and does not compile partitions. Then each node on the
    CPU costs copies of its own, sizes decide nothing, and `accepts_types` answers."""
    refuses_unknown_rank = False
    """If so, `fix` can keep nodes on the CPU by hiding the rank of their inputs."""

    @abstractmethod
    def refusal(self, facts: Facts, node: Node, target: Target) -> Refusal | None:
        """None if the provider takes this node of a graph that is already optimized."""

    def kept_on_cpu(self, facts: Facts, refused: Container[Node]) -> dict[Node, Refusal]:
        """The nodes that it could take and does not get, given those that it refuses."""
        return {}

    def plan(self, runtimes: Runtimes, written: Facts, target: Target) -> Plan:
        """Function ops that nobody takes are inlined, and the provider is asked again."""
        viewer = Viewer(runtimes, target)
        view = viewer.first_view(written, lambda facts, node: self.refusal(facts, node, target) is None)
        refusals = self._refusals(view.facts, target)
        while inlined := viewer.with_inlined(view, refusals):
            view = inlined[0]
            refusals = self._refusals(view.facts, target)
        refusals |= self.kept_on_cpu(view.facts, refusals)
        plan = Plan(target, view, refusals=refusals, counts_fallbacks=self.has_kernel_table)
        plan.partitions = [Partition(group) for group in waves(plan)]
        kept_on_cpu.mark(plan)
        # The provider may have the kernel that the CPU lacks.
        if view.cpu_failure and "Could not find an implementation" not in view.cpu_failure.message:
            plan.failures.append(Failure.on_cpu(view.cpu_failure))
        return plan

    def _refusals(self, facts: Facts, target: Target) -> dict[Node, Refusal]:
        return {node: refused for node in facts.nodes if (refused := self.refusal(facts, node, target))}

    def fails_on(self, facts: Facts, node: Node) -> bool:
        """Whether it takes the node and is known to get it wrong, so that no rewrite may make such a node."""
        return False

    def count_faults(self, plan: Plan) -> int:
        """How often the provider is known to go wrong in this plan. No change may add to that."""
        return 0

    def count_partitions(self, plan: Plan, also_taken: Container[Node]) -> int:
        """How many there would be if it took these nodes too."""
        return count_waves(plan, also_taken)

    def accepts_types(self, node: Node, bound: Binding, target: Target) -> bool:
        """Whether a kernel would match the node with these types."""
        return False

    def better_opsets(self, plan: Plan, opset: int) -> Sequence[int]:
        """Those at which it would take more of a model that now has `opset`, the best first."""
        return ()

    def alternative(self, plan: Plan) -> str | None:
        """Another setting of its options, or another release, that would do better."""
        return None

    def caveats(self, target: Target) -> list[str]:
        """What the user should know about how well this target is modelled."""
        return []


def support_of(target: Target) -> Support:
    """Only for a provider that is predicted, or explains its refusals."""
    if target.provider.explains_refusals and not target.provider.is_predicted:
        from onnxlint.providers.live import LiveSupport  # it makes plans in turn

        return LiveSupport()
    assert target.provider.support
    return target.provider.support()
