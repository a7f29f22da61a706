"""Predict the CoreML provider's partitions, and whether it survives building them."""

import re
from collections.abc import Container

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers import kept_on_cpu
from onnxlint.providers.coreml.asking import refusal_of, takes
from onnxlint.providers.coreml.building import build_failures
from onnxlint.providers.coreml.conditions import BUILDERS, Fails
from onnxlint.providers.coreml.setup import Setup
from onnxlint.providers.partitioner import group_in_waves
from onnxlint.providers.plan import Failure, Partition, Plan
from onnxlint.providers.refusals import Refusal, RefusalKind
from onnxlint.providers.viewer import Viewer
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.target import Target

_DROPS_TRIVIAL_SINCE = 27
_TRIVIAL = Refusal(
    RefusalKind.SMALL_PARTITION, "its partition would only move or convert data, so the provider drops it"
)


def plan(runtimes: Runtimes, written: Facts, target: Target) -> Plan:
    """Function ops that nobody takes are inlined, and the provider is asked again about their nodes."""
    setup, viewer = Setup.of(target), Viewer(runtimes, target)
    result = Plan(target, viewer.first_view(written, lambda facts, node: takes(facts, node, setup)))
    _place(result, set(result.view.facts.nodes))
    while not result.failures and (inlined := viewer.with_inlined(result.view, result.refusals)):
        view, new_names = inlined
        result = result.carried_over_to(view)
        _place(result, {node for node in view.facts.nodes if node.name in new_names})
    if failure := _cpu_failure(result):
        result.failures.insert(0, failure)
    kept_on_cpu.mark(result)
    return result


def placed_for(plan: Plan, target: Target) -> Plan:
    """What the provider would do with the same graph under other options, or in another release."""
    other = Plan(target, plan.view)
    _place(other, set(plan.view.facts.nodes))
    return other


def count_partitions(plan: Plan, also_taken: Container[Node]) -> int:
    """How many partitions there would be if the provider took these nodes too."""
    nodes = plan.view.facts.nodes
    taken = {node for node in nodes if node in also_taken or plan.refusals.get(node, _TRIVIAL) is _TRIVIAL}
    groups = (group for scope in plan.view.facts.graph.scopes() for group in group_in_waves(scope, taken))
    setup = Setup.of(plan.target)
    return len([group for group in groups if not _is_dropped(group, setup)])


def _place(result: Plan, candidates: set[Node]) -> None:
    setup, facts = Setup.of(result.target), result.view.facts
    built = []
    for scope in facts.graph.scopes():
        asked = [node for node in scope.nodes if node in candidates]
        for node in asked:
            try:
                if refused := refusal_of(facts, node, setup):
                    result.refusals[node] = refused
            except Fails as fails:
                result.failures.append(fails.failure)
                result.refusals[node] = fails.refusal
        fused = [partition.nodes for partition in result.partitions if partition.nodes[0].scope is scope]
        for group in group_in_waves(scope, {node for node in asked if node not in result.refusals}, fused):
            if _is_dropped(group, setup):
                result.refusals |= dict.fromkeys(group, _TRIVIAL)
            else:
                built.append(Partition(group))
    result.partitions += built
    result.failures += [
        failure for partition in built for failure in build_failures(result.view, partition, setup)
    ]


def _is_dropped(group: list[Node], setup: Setup) -> bool:
    is_trivial = (node.op_type in BUILDERS and BUILDERS[node.op_type].is_trivial for node in group)
    return setup.minor >= _DROPS_TRIVIAL_SINCE and all(is_trivial)


def _cpu_failure(result: Plan) -> Failure | None:
    """The CPU build's failure, unless it comes from the kernel of a node that the provider takes."""
    failure = result.view.cpu_failure
    if failure is None:
        return None
    named = re.search(r"Could not find an implementation for (\w+)\(", failure.message)
    suspects = [node for node in result.view.facts.nodes if named and node.op_type == named[1]]
    if suspects and not any(node in result.refusals for node in suspects):
        return None
    return Failure.on_cpu(failure)
