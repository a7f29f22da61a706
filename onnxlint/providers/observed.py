"""Ask a provider that is really there which nodes it takes."""

import re
from dataclasses import replace

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Evidence
from onnxlint.model.graph import Node
from onnxlint.providers.plan import Failure, Partition, Plan, Refusal, waves
from onnxlint.providers.viewer import Viewer, with_node_names
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import run_session
from onnxlint.target import PROVIDER_TITLES, Target


def observed_plan(runtimes: Runtimes, written: Facts, target: Target, predicted: Plan | None) -> Plan:
    """A provider gives no reasons; those are the prediction's, where there is one and it agrees."""
    view = (
        predicted.view
        if predicted
        else Viewer(runtimes, target).first_view(written, lambda facts, node: True)
    )
    # Later levels fuse the nodes on the CPU under new names, and change nothing for the provider.
    level = target.at_level("disable" if target.session.opt_level == "disable" else "basic")
    session = run_session(runtimes, with_node_names(written.model), level, may_fall_back=True)
    if not session.ok:
        failure = Failure("error" if session.status == "error" else "crash", "observed", str(session))
        return replace(predicted or Plan(target, view), failures=[failure], evidence=Evidence.OBSERVED)
    if session.uses_provider is None:
        raise SetupError(
            f"ONNX Runtime {target.release} does not tell here where it places nodes; 1.24 and later do"
        )
    # Only the CPU's nodes are sure to be listed, and by name.
    on_cpu = {re.sub(r"_token_\d+$", "", name) for name, _ in session.on_cpu} | {
        name for name, _ in session.on_cpu
    }
    inlined = {name.split("_inlfunc_")[-1].split("_")[0] for name, _ in session.on_cpu if "_inlfunc_" in name}

    def is_on_cpu(node: Node) -> bool:
        is_unnamed = node.op_type in inlined or (
            node.name in view.inlined_from and ("", node.op_type) in session.on_cpu
        )
        return node.name in on_cpu or is_unnamed or not session.uses_provider

    unexplained = Refusal("observed", f"{PROVIDER_TITLES[target.ep]} did not take it")
    reasons = predicted.refusals if predicted else {}
    refusals = {node: reasons.get(node, unexplained) for node in view.facts.nodes if is_on_cpu(node)}
    result = Plan(target, view, refusals=refusals, evidence=Evidence.OBSERVED)
    result.partitions = [Partition(group) for group in waves(result)]
    return result
