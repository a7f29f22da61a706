"""Ask a provider that is really there which nodes it takes."""

import re
from dataclasses import replace

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node
from onnxlint.providers.inlining import PREFIX
from onnxlint.providers.plan import Failure, Partition, Plan, waves
from onnxlint.providers.refusals import Observed, Refusal, RefusalKind
from onnxlint.providers.support import support_of
from onnxlint.providers.view import View
from onnxlint.providers.viewer import Viewer, with_node_names
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import SessionResult, run_session
from onnxlint.target import Target


def best_plan(runtimes: Runtimes, written: Facts, target: Target) -> Plan:
    """The real provider's where it is available, and else the prediction."""
    predicted = None
    if target.provider.is_predicted:
        predicted = support_of(target).plan(runtimes, written, target)
        if not target.provider.is_in_python:
            return predicted  # a host, such as a browser, is started only to run a model
    reason = why_placement_is_unseen(runtimes, target)
    if reason is None:
        return observed_plan(runtimes, written, target, predicted)
    if target.provider.has_stand_in(runtimes, target):
        return _plan_of_stand_in(runtimes, written, target)
    if predicted is None:
        package = target.provider.stand_in_package
        raise SetupError(
            f"onnxlint cannot predict what {target.provider.title} takes, and cannot ask it: {reason}; "
            f"name an environment that has {f'it or {package}' if package else 'it'} with --python"
        )
    return replace(predicted, not_run=reason)


def why_placement_is_unseen(runtimes: Runtimes, target: Target) -> str | None:
    if target.provider.session_setup(target).is_on_cpu:
        return "its sessions are simulated on the CPU provider, which takes every node"
    return why_unavailable(runtimes, target)


def observed_plan(runtimes: Runtimes, written: Facts, target: Target, predicted: Plan | None) -> Plan:
    """Where the provider gives no reasons, those are the prediction's, if there is one and it agrees."""
    view = predicted.view if predicted else _view(runtimes, written, target)
    # Later levels fuse the nodes on the CPU under new names, and change nothing for the provider.
    level = target.at_level("disable" if target.session.opt_level == "disable" else "basic")
    named, said = with_node_names(written), Observed({})
    if target.provider.explains_refusals:
        said = target.provider.observed_refusals(runtimes, named, level)
    session = said.session or run_session(runtimes, named, level, may_fall_back=True)
    if not session.ok:
        failures = [Failure.observed(session)]
        return replace(predicted or Plan(target, view), failures=failures, evidence=Evidence.OBSERVED)
    if session.uses_provider is None:
        raise SetupError(
            f"ONNX Runtime {target.release} does not tell here where it places nodes; 1.24 and later do"
        )
    unexplained = Refusal(RefusalKind.UNEXPLAINED, f"{target.provider.title} did not take it")
    reasons = predicted.refusals if predicted else _refusals(view, said)
    refusals = {node: reasons.get(node, unexplained) for node in _nodes_on_cpu(view, session)}
    result = Plan(target, view, refusals=refusals, evidence=Evidence.OBSERVED)
    result.partitions = [Partition(group) for group in waves(result)]
    return result


def _view(runtimes: Runtimes, written: Facts, target: Target) -> View:
    return Viewer(runtimes, target).first_view(written, lambda *_: True)


def _refusals(view: View, said: Observed) -> dict[Node, Refusal]:
    reasons = {_without_token(name): reason for name, reason in said.reasons.items()} | dict(said.reasons)
    refused = (node for node in view.facts.nodes if node.name in reasons)
    return {node: Refusal(RefusalKind.UNEXPLAINED, reasons[node.name]) for node in refused}


def _without_token(name: str) -> str:
    """ONNX Runtime adds one to a node that it gives another layout."""
    return re.sub(r"_token_\d+$", "", name)


def _plan_of_stand_in(runtimes: Runtimes, written: Facts, target: Target) -> Plan:
    view = _view(runtimes, written, target)
    said = target.provider.observed_refusals(runtimes, with_node_names(written), target)
    refusals = _refusals(view, said)
    for node in view.facts.nodes:
        if refused_owner := next((owner for owner in node.scope.owners if owner in refusals), None):
            refusals[node] = refusals[refused_owner]
    plan = Plan(target, view, refusals=refusals, evidence=Evidence.OBSERVED, source=said.source)
    plan.partitions = [Partition(group) for group in waves(plan)]
    return plan


def _nodes_on_cpu(view: View, session: SessionResult) -> list[Node]:
    """Only the CPU's nodes are sure to be listed, and by name."""
    if not session.uses_provider:
        return list(view.facts.nodes)
    listed = {name for name, _ in session.on_cpu}
    names = listed | set(map(_without_token, listed))
    inlined_ops = {name.split(PREFIX)[-1].split("_")[0] for name in listed if PREFIX in name}

    def is_on_cpu(node: Node) -> bool:
        if node.name in names or node.op_type in inlined_ops:
            return True
        return node.name in view.inlined_from and ("", node.op_type) in session.on_cpu

    return [node for node in view.facts.nodes if is_on_cpu(node)]
