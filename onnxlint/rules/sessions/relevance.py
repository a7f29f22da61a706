"""Whether what a session on the CPU showed says anything about the target."""

import re

from onnxlint.facts.kernels import platform_nodes
from onnxlint.model.graph import Node
from onnxlint.platforms import this_platform
from onnxlint.rules import Subject

_UNREGISTERED = re.compile(r"([\w.]+):\w+\(-?\d+\) is not a registered function")
_OWN_DOMAINS = ("com.microsoft", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
_OF_A_KERNEL = re.compile(
    r"Could not find an implementation|Kernel not found|Failed to find kernel|EPContext"
)
_AFTER_THE_GRAPH_IS_READ = "Exception during initialization"


def diagnosed_node(subject: Subject) -> Node | None:
    diagnosis = subject.diagnosis
    if diagnosis is None or diagnosis.node is None:
        return None
    alike = subject.facts.nodes_of(diagnosis.op_type or "") or subject.facts.nodes
    return next((node for node in alike if node.name == diagnosis.node), None)


def why_failure_says_nothing(subject: Subject) -> str | None:
    """None where there is no failure, or the target would meet it too."""
    session, diagnosis = subject.session, subject.diagnosis
    if session is None or diagnosis is None:
        return None
    unregistered = _UNREGISTERED.search(session.message)
    is_custom = unregistered is not None and unregistered[1] not in _OWN_DOMAINS
    if is_custom and not subject.probe and not subject.target.session.custom_op_libraries:
        return "a session needs its custom ops; name their library with --custom-op-library"
    if only_there := _with_kernel_only_there(subject):
        return f"{only_there} has a kernel on {subject.target.platform}, and none on this machine"
    node = diagnosed_node(subject)
    if runs_on_same_provider(subject, node) or _is_before_partitioning(subject):
        return None
    provider = subject.target.provider.title
    return f"on the CPU, {diagnosis.summary}; that need not happen on {provider}"


def _with_kernel_only_there(subject: Subject) -> Node | None:
    """A node that keeps a session on this machine from standing in for the target's platform."""
    if subject.target.stand_in is None:
        return None
    for node, platforms in platform_nodes(subject.facts, subject.target.release):
        if subject.target.platform in platforms and this_platform() not in platforms:
            return node
    return None


def runs_on_same_provider(subject: Subject, node: Node | None) -> bool:
    """Whether the target runs the node on the provider that the session ran it on."""
    is_same = subject.probed_target == subject.target or subject.target.provider.is_cpu
    return is_same or bool(node and subject.is_on_cpu(node))


def _is_before_partitioning(subject: Subject) -> bool:
    """Every provider gets the graph as ONNX Runtime reads it and as the basic optimizers leave it."""
    session, diagnosis = subject.session, subject.diagnosis
    assert session
    assert diagnosis
    if diagnosis.verdict in ("run", "hang") or _OF_A_KERNEL.search(session.message):
        return False
    if diagnosis.highest_level:
        return diagnosis.highest_level == "disable" and (diagnosis.verdict == "differs" or not session.loaded)
    return diagnosis.verdict == "load" and _AFTER_THE_GRAPH_IS_READ not in session.message
