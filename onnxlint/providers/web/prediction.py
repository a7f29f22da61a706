"""What goes wrong with a model in one build of onnxruntime-web."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.model.graph import Node, Value
from onnxlint.providers.cpu.support import CpuSupport
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of
from onnxlint.providers.web import JSEP
from onnxlint.providers.web.faults.table import Fault
from onnxlint.providers.web.support import WebSupport
from onnxlint.providers.web.uploads import Clash, clashes
from onnxlint.target import Target

_UNKNOWN_TYPES = ("float8", "float4", "optional", "map", "sparse")


class Lack(NamedTuple):
    node: Node
    """Of the user's graph."""
    op_type: str
    """Its own, or that of a node in its definition."""


def _support(target: Target) -> WebSupport:
    support = support_of(target)
    assert isinstance(support, WebSupport)
    return support


def faults(plan: Plan) -> Iterator[tuple[Node, Fault]]:
    """The nodes are those that the provider sees."""
    facts, support = plan.view.facts, _support(plan.target)
    for node in plan.partition_of:
        # No shader is made for a result without elements.
        is_idle = all(0 in (facts.shapes.of(value) or ()) for value in node.outputs if value)
        for fault in support.faults_of(facts, node):
            is_spared = is_idle and fault.effect in ("shader", "wrong")
            if fault.effect == "load" or not (is_spared or node.scope in facts.shapes.dead):
                yield node, fault


def upload_clashes(plan: Plan) -> list[Clash]:
    if plan.target.provider is not JSEP or not plan.refusals:
        return []
    return list(clashes(plan, _support(plan.target).reads_on_host))


def is_reduced(target: Target) -> bool:
    return target.provider.cpu_kernels != "cpu"


def unknown_types(facts: Facts) -> Iterator[Value]:
    """The tensors whose type the reduced build is compiled without."""
    for scope in facts.graph.scopes():
        for value in scope.values.values():
            name = facts.types.dtype(value) or ""
            if any(part in name for part in _UNKNOWN_TYPES) and (value.uses or value.is_output):
                yield value


def lacking_kernels(written: Facts, target: Target, plan: Plan | None) -> list[Lack]:
    """The nodes that the reduced build leaves to the CPU, and has no CPU kernel for.

    The whole build made the plan, so that nodes are gone from it that this one cannot fold.
    """
    reduced = CpuSupport(target.release, target.platform, target.provider.cpu_kernels)
    whole = CpuSupport(target.release, target.platform)

    def lacking(facts: Facts, node: Node) -> str | None:
        return None if whole.lacking(facts, node) else reduced.lacking(facts, node)

    found: dict[Node, str] = {}
    for node in written.nodes:
        is_folded = all(map(written.flow.is_constant, node.reads()))
        if plan and not (is_folded and _support(target).refusal(written, node, target)):
            continue
        if not _is_removed(written, node, target) and (op_type := lacking(written, node)):
            found[node] = op_type
    for node in plan.refusals if plan else ():
        assert plan
        original = plan.view.original(node)
        if original and (op_type := lacking(plan.view.facts, node)):
            found.setdefault(original, op_type)
    return [Lack(node, op_type) for node, op_type in found.items()]


def _is_removed(facts: Facts, node: Node, target: Target) -> bool:
    if target.session.opt_level == "disable":
        return False
    is_idle = facts.flow.does_nothing(node) and not facts.flow.is_returned(node.output())
    return is_idle or node.scope in facts.shapes.dead


def half_nodes_on_gpu(plan: Plan) -> list[Node]:
    dtype = plan.view.facts.types.dtype
    return [node for node in plan.partition_of if "float16" in map(dtype, (*node.inputs, *node.outputs))]
