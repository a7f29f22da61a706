"""Find the nodes at fault in a model that fails, or is wrong, with optimizations off too."""

import re
from bisect import bisect_left

from onnxlint.diagnosis.wording import named_node
from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.model.model import Model, all_nodes
from onnxlint.runtime.session import SessionResult, run_session
from onnxlint.verify.compare import compare
from onnxlint.verify.cuts import feeds_for, run_cut
from onnxlint.verify.divergence import all_values
from onnxlint.verify.extract import extract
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


def run_plainly(fault: Fault, model: Model) -> SessionResult:
    """With optimizations off, on those of the made-up inputs that the model accepts."""
    bench = fault.bench
    feeds = [feeds_for(model, each) for each in bench.feeds]
    return run_session(bench.runtimes, with_names(model), fault.target.at_level("disable"), feeds, enough=1)


def blamed(facts: Facts, message: str) -> Node | None:
    """The innermost node that the message names: that of an If goes on to name the node in its branch."""
    parts = re.split(r"Status Message: |inferencing failed: |\(op_type:", message)
    named = (named_node(facts, part.replace("node name: ", "name: '").replace("):", "'):")) for part in parts)
    found = [node for node in (named_node(facts, message), *named) if node]
    return max(found, key=lambda node: len(node.scope.owners), default=None)


def failing_nodes(fault: Fault) -> list[Node]:
    facts = fault.bench.facts
    session = run_plainly(fault, fault.bench.model)
    if node := blamed(facts, session.message):
        return _with_inner(node)
    words = set(re.findall(r"[A-Z][A-Za-z0-9]+", session.message))
    if mentioned := [node for node in facts.nodes if node.op_type in words - {"Shape", "Constant"}]:
        return mentioned
    return _with_inner(_first_to_fail(fault))


def _first_to_fail(fault: Fault) -> Node | None:
    """For a crash, which names nothing: the last node of the shortest start of the graph that fails."""
    facts = Facts(fault.bench.model)
    nodes = [node for node in facts.graph.nodes if not node.is_op("Constant")]

    def fails(position: int) -> bool:
        return not run_plainly(fault, extract(facts, nodes[: position + 1], {})).ok

    if not nodes:
        return None
    first = nodes[bisect_left(range(len(nodes) - 1), True, key=fails)]
    value = fault.bench.facts.graph.values.get(next(filter(None, first.proto.output), ""))
    return value.producer if value else None


def wrong_nodes(fault: Fault) -> list[Node]:
    """Those for which a witness gives other results than the kernel, from the same operands."""
    bench, facts = fault.bench, fault.bench.facts
    found: dict[Node, None] = {}
    for feeds in bench.feeds:
        got = all_values(bench.runtimes, bench.model, fault.target.on_cpu().at_level("disable"), feeds)
        wanted = (
            run_cut(Runner(bench.runtimes, fault.dissenters[0].target), bench.model, [feeds], [got])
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
