"""Ask a provider that is really there which nodes it takes."""

import re
from dataclasses import replace

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node
from onnxlint.providers.inlining import PREFIX
from onnxlint.providers.plan import Failure, Partition, Plan, waves
from onnxlint.providers.refusals import Refusal, RefusalKind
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
    if predicted is None:
        raise SetupError(
            f"onnxlint cannot predict what {target.provider.title} takes, and cannot ask it: {reason}; "
            "name an environment that has it with --python"
        )
    return replace(predicted, not_run=reason)


def why_placement_is_unseen(runtimes: Runtimes, target: Target) -> str | None:
    if target.provider.session_setup(target).is_on_cpu:
        return "its sessions are simulated on the CPU provider, which takes every node"
    return why_unavailable(runtimes, target)


def observed_plan(runtimes: Runtimes, written: Facts, target: Target, predicted: Plan | None) -> Plan:
    """A provider gives no reasons; those are the prediction's, where there is one and it agrees."""
    view = predicted.view if predicted else Viewer(runtimes, target).first_view(written, lambda *_: True)
    # Later levels fuse the nodes on the CPU under new names, and change nothing for the provider.
    level = target.at_level("disable" if target.session.opt_level == "disable" else "basic")
    session = run_session(runtimes, with_node_names(written.model), level, may_fall_back=True)
    if not session.ok:
        failures = [Failure.observed(session)]
        return replace(predicted or Plan(target, view), failures=failures, evidence=Evidence.OBSERVED)
    if session.uses_provider is None:
        raise SetupError(
            f"ONNX Runtime {target.release} does not tell here where it places nodes; 1.24 and later do"
        )
    unexplained = Refusal(RefusalKind.UNEXPLAINED, f"{target.provider.title} did not take it")
    reasons = predicted.refusals if predicted else {}
    refusals = {node: reasons.get(node, unexplained) for node in _nodes_on_cpu(view, session)}
    result = Plan(target, view, refusals=refusals, evidence=Evidence.OBSERVED)
    result.partitions = [Partition(group) for group in waves(result)]
    return result


def _nodes_on_cpu(view: View, session: SessionResult) -> list[Node]:
    """Only the CPU's nodes are sure to be listed, and by name."""
    if not session.uses_provider:
        return list(view.facts.nodes)
    listed = {name for name, _ in session.on_cpu}
    names = listed | {re.sub(r"_token_\d+$", "", name) for name in listed}
    inlined_ops = {name.split(PREFIX)[-1].split("_")[0] for name in listed if PREFIX in name}

    def is_on_cpu(node: Node) -> bool:
        if node.name in names or node.op_type in inlined_ops:
            return True
        return node.name in view.inlined_from and ("", node.op_type) in session.on_cpu

    return [node for node in view.facts.nodes if is_on_cpu(node)]
