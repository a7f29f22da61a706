"""Find the nodes at fault in a model that fails, or is wrong, with optimizations off too."""

import re

from onnxlint.diagnosis import locate
from onnxlint.diagnosis.wording import named_node
from onnxlint.model.graph import Node
from onnxlint.model.model import Model, all_nodes
from onnxlint.runtime.session import run_session
from onnxlint.verify.compare import compare
from onnxlint.verify.cuts import run_cut
from onnxlint.verify.divergence import all_values
from onnxlint.verify.running import Runner
from onnxlint.workarounds.faults import Fault


def with_names(model: Model) -> Model:
    """A copy in which each node has the name that findings give it, so that a failure can name it."""
    copy = model.copy()
    taken = {node.name for node in all_nodes(copy.proto)}
    for node in all_nodes(copy.proto):
        name = next(filter(None, node.output), "")
        if not node.name and name not in taken:
            node.name = name
            taken.add(name)
    return copy


def failing_nodes(fault: Fault) -> list[Node]:
    experiment, plain = fault.experiment, fault.target.at_level("disable")
    session = run_session(
        experiment.runtimes, with_names(experiment.model), plain, experiment.feeds, enough=1
    )
    if node := named_node(experiment.facts, session.message):
        return _with_inner(node)
    feeds = experiment.feeds[0] if session.loaded and experiment.feeds else None
    # The last is the one that fails, and those before it are needed for that.
    located = locate.failing_nodes(experiment, plain, feeds)[::-1]
    words = set(re.findall(r"[A-Z][A-Za-z0-9]+", session.message))
    mentioned = [node for node in experiment.facts.nodes if node.op_type in words]
    return [inner for node in located for inner in _with_inner(node)] or mentioned or experiment.facts.nodes


def wrong_nodes(fault: Fault) -> list[Node]:
    """Those for which a witness gives other results than the kernel, from the same operands."""
    experiment, facts = fault.experiment, fault.experiment.facts
    found: dict[Node, None] = {}
    for feeds in experiment.feeds:
        got = all_values(
            experiment.runtimes, experiment.model, fault.target.on_cpu().at_level("disable"), feeds
        )
        wanted = (
            run_cut(Runner(experiment.runtimes, fault.dissenters[0].target), experiment.model, [feeds], [got])
            if got
            else None
        )
        if not got or not wanted:
            continue
        for name in got.keys() & facts.graph.values.keys():
            difference = compare([{name: got[name]}], [{name: wanted[0][name]}], free="not finite")
            if not fault.witnesses.is_close(difference):
                found |= dict.fromkeys(_with_inner(facts.graph.values[name].producer))
    return [node for node in facts.nodes if node in found or not found]


def _with_inner(node: Node | None) -> list[Node]:
    if node is None:
        return []
    scopes = filter(None, (*node.subgraphs.values(), node.body))
    return [node, *(inner for scope in scopes for inner in scope.walk())]
