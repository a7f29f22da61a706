"""The support of a GPU provider, which takes each node that it has a kernel for.

ONNX Runtime then keeps the shape arithmetic on the CPU, since its results are needed there. That is by
design, splits no partition, and is no finding.
"""

from collections.abc import Container, Sequence

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of, has_kernel
from onnxlint.facts.schemas import find_signature, signature_of
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, kernels_for, matches_kernel, tabled_releases
from onnxlint.ort.versions import OLDEST_OPSET, highest_opset
from onnxlint.providers.host_nodes import kept_on_host, reads_on_host
from onnxlint.providers.plan import Plan
from onnxlint.providers.refusals import BY_DESIGN, Refusal, RefusalKind
from onnxlint.providers.support import Support, support_of
from onnxlint.target import Target
from onnxlint.text import listing


class KernelSupport(Support):
    has_kernel_table = True
    table: str | None = None
    """Its name in `ort/data/`, where that is not the provider's key."""

    def limit(self, node: Node) -> str | None:
        """Why the provider refuses a node although a kernel matches it."""
        return None

    def reads_on_host(self, node: Node, position: int) -> bool:
        """Whether its kernel reads this input from the host's memory."""
        return reads_on_host(node, position)

    def refusal(self, facts: Facts, node: Node, target: Target) -> Refusal | None:
        if has_kernel(node, facts.types, target.release, _table(target)):
            reason = self.limit(node)
            return Refusal(RefusalKind.OPERANDS, reason) if reason else None
        if reason := _why_not_these_types(facts, node, target):
            return Refusal(RefusalKind.DTYPE, reason)
        title = target.provider.title
        if others := [opset for opset in _opsets(target) if _has_kernel_at(facts, node, opset, target)]:
            kind = RefusalKind.OPSET_TOO_OLD if node.opset < others[0] else RefusalKind.OPSET_TOO_NEW
            opsets = f"opsets {others[0]} to {others[-1]}"
            return Refusal(kind, f"{title} takes {node.op_type} at {opsets}, not {node.opset}")
        return Refusal(RefusalKind.OP, f"{title} has no {node.op_type}")

    def kept_on_cpu(self, facts: Facts, refused: Container[Node]) -> dict[Node, Refusal]:
        return dict.fromkeys(kept_on_host(facts, refused, self.reads_on_host), BY_DESIGN)

    def accepts_types(self, node: Node, bound: Binding, target: Target) -> bool:
        signature = signature_of(node)
        return signature is not None and matches_kernel(
            node.domain, node.op_type, signature.since, bound, target.release, _table(target)
        )

    def better_opsets(self, plan: Plan, opset: int) -> Sequence[int]:
        """The nearest one at which the fewest kinds of node lack a kernel."""
        facts = plan.view.facts
        kinds = {(node.op_type, *binding_of(node, facts.types).items()): node for node in facts.nodes}

        def cost(other: int) -> tuple[int, int]:
            lacking = [node for node in kinds.values() if not _has_kernel_at(facts, node, other, plan.target)]
            return len(lacking), abs(other - facts.graph.opsets[""])

        best = min(_opsets(plan.target), key=cost)
        return [] if best == opset else [best]

    def caveats(self, target: Target) -> list[str]:
        first, last = tabled_releases(_table(target))
        nearest = min(max(target.release.minor, first), last)
        if nearest == target.release.minor:
            return []
        covers = f"the {target.provider.title} tables cover ONNX Runtime 1.{first} to 1.{last}"
        return [f"{covers}; {target.release} is predicted as if it were 1.{nearest}"]


def _why_not_these_types(facts: Facts, node: Node, target: Target) -> str | None:
    """None where this version of the op has no kernel for any type."""
    signature = signature_of(node)
    if signature is None:
        return None
    kernels = kernels_for(node.domain, node.op_type, signature.since, target.release, _table(target))
    if not kernels:
        return None
    title = target.provider.title
    for parameter, dtype in binding_of(node, facts.types).items():
        allowed = " ".join(kernel.get(parameter, "") for kernel in kernels).split()
        if allowed and dtype not in allowed:
            names = listing([name for name in dtypes.BY_WIDTH if name in allowed], limit=8, last="or")
            return f"{title} takes {node.op_type} in {names or 'other types'}, not {dtype}"
    return f"{title} has no one kernel for these types together"


def _opsets(target: Target) -> range:
    return range(OLDEST_OPSET, (highest_opset(target.release) or 0) + 1)


def _has_kernel_at(facts: Facts, node: Node, opset: int, target: Target) -> bool:
    signature = None if node.domain else find_signature("", node.op_type, opset)
    bound = binding_of(node, facts.types)
    return signature is not None and matches_kernel(
        "", node.op_type, signature.since, bound, target.release, _table(target)
    )


def _table(target: Target) -> str:
    support = support_of(target)
    assert isinstance(support, KernelSupport)
    return support.table or target.ep
