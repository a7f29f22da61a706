from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import graph_of
from onnxlint.fixers import block_fusion, written_out
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.edges import edge_count, subgraph_owners
from onnxlint.rules.optimizer.propagation import PROPAGATION, first_release
from onnxlint.rules.optimizer.qdq import MOVES, is_repeated

EXPLANATION = explain(
    finds="""
    The optimizer takes a subgraph that reads an outer value for a node with one more input, and crashes.
    """,
    why="""
    A branch or loop body reads outer values without listing them. Three rewrites look for such a value among
    the inputs of the If, Loop or Scan:

    - the one that repeats a quantization after a Reshape, a Transpose or the like;
    - the one that drops a DequantizeLinear and the equal QuantizeLinear after it;
    - from 1.18 to 1.22, the one that looks for an activation after a Conv.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node after which the quantization would be repeated,
    or between the result and the subgraph that reads it. By hand, create the session with the
    `disabled_optimizers` that the finding names.
    """,
)

_SEVERAL_EDGES_SINCE = 19
_SKIPS_WEIGHTS_SINCE = 27
_MOST_MOVES = 8


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    if not facts.nodes_of("If", "Loop", "Scan"):
        return
    for node in facts.nodes_of(*MOVES, "QuantizeLinear", "Conv"):
        result = node.output()
        owners = subgraph_owners(facts, result)
        if result is None or not owners:
            continue
        is_alone = edge_count(subject, result) == 1 and not facts.flow.is_returned(result)
        if node.op_type in MOVES:
            yield from _repeated(facts, node, owners[0], is_alone)
        elif node.op_type == "QuantizeLinear" and is_alone:
            yield from _dropped(facts, node, owners[0])
        elif node.is_op("Conv") and is_alone:
            yield from _activated(facts, node, owners[0])


def _repeated(facts: Facts, last: Node, owner: Node, is_alone: bool) -> Iterator[Bug]:
    flow, move = facts.flow, last
    since = 0 if is_alone else _SEVERAL_EDGES_SINCE
    for _ in range(_MOST_MOVES):
        first, maker = first_release(move), flow.producer(move.input(0))
        if first is None or maker is None or graph_of(maker.scope) is not graph_of(last.scope):
            return
        readers = [use.node for use in flow.uses(move.output()) if use.node.scope is move.scope]
        if any(reader.op_type == "QuantizeLinear" for reader in readers):
            return
        since = max(since, first)
        if maker.op_type == "DequantizeLinear" and is_repeated(facts, maker):
            fixed = _SKIPS_WEIGHTS_SINCE if flow.is_constant(maker.input(0)) else None
            because = (
                f"the quantization of {maker} is repeated after it, where a subgraph of {owner} reads it"
            )
            repair = block_fusion.firm_barrier(Use(move, 0))
            yield Bug(last, "crash", because, repair, PROPAGATION, releases=span(since, fixed))
        if not maker.is_op(*MOVES):
            return
        if flow.sole_use(maker.output()) is None:
            since = max(since, _SEVERAL_EDGES_SINCE)
        move = maker


def _dropped(facts: Facts, node: Node, owner: Node) -> Iterator[Bug]:
    flow = facts.flow
    before = flow.producer(node.input(0), "DequantizeLinear")
    if before is None or before.scope is not node.scope:
        return
    for position in (1, 2):
        own, other = node.input(position), before.input(position)
        if flow.scalar(own) is None or flow.scalar(own) != flow.scalar(other):
            return
        if facts.types.dtype(own) != facts.types.dtype(other):
            return
    because = f"it is dropped along with {before}, where only a subgraph of {owner} reads it"
    repair = written_out.copy_of_result(node)
    yield Bug(node, "crash", because, repair, ("QDQFinalCleanupTransformer",), "extended")


def _activated(facts: Facts, conv: Node, owner: Node) -> Iterator[Bug]:
    computed = [value for value in owner.reads() if facts.flow.has_edge(owner, value)]
    if len(computed) > len(owner.inputs) and facts.types.dtype(conv.output()) == "float":
        because = f"only a subgraph of {owner} reads it, and the search for an activation trips over that"
        repair = written_out.copy_of_result(conv)
        yield Bug(conv, "crash", because, repair, ("ConvActivationFusion",), "extended", span(18, 23))


RULE = rule("OPT042", "read-by-subgraph", EXPLANATION, find)
