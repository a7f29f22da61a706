from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import graph_of
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Value
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, rule
from onnxlint.rules.optimizer.packing import LARGEST_BLOCK, packings
from onnxlint.rules.optimizer.qdq import SELECTOR
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The optimizer packs the quantized weights of a MatMul in a subgraph, and misses those from outside.
    """,
    why="""
    A DequantizeLinear of constants and the MatMul or Gemm that reads it become MatMulNBits. The match looks
    through all enclosing graphs, and the rewrite only in the node's own. A missing weight or scale stops the
    session, and a missing zero point is taken for the default. Merged decoders with tied weights meet this.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the weights and the MatMul or Gemm. By hand, create the
    session with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("DequantizeLinear"):
        if graph_of(node.scope).outer is None or node.attribute("block_size", 0) > LARGEST_BLOCK:
            continue
        for use, is_transposed, first, fixed in packings(subject, node):
            operands = node.inputs[1:] if is_transposed else node.inputs
            outer = [value for value in operands if value and _is_outer(facts, node, value)]
            effect: Effect = "wrong" if outer == [node.input(2)] else "load"
            if not outer or (effect == "wrong" and _is_default_zero(facts, node)):
                continue
            because = (
                f"it is fused with {use.node} into MatMulNBits, which looks for {quote(outer[0].name)} "
                "only in this subgraph"
            )
            repair = block_fusion.firm_barrier(use)
            yield Bug(node, effect, because, repair, SELECTOR, "extended", span(first, fixed))


def _is_outer(facts: Facts, node: Node, value: Value) -> bool:
    return graph_of((facts.flow.source(value) or value).scope) is not graph_of(node.scope)


def _is_default_zero(facts: Facts, node: Node) -> bool:
    zero = facts.flow.constant(node.input(2))
    return zero is not None and not zero.astype(float).any()


RULE = rule("OPT021", "outer-weights", EXPLANATION, find)
