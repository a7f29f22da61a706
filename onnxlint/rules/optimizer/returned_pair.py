from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.qdq import parameters
from onnxlint.rules.optimizer.readers import consumer_count

EXPLANATION = explain(
    finds="""
    The optimizer drops a DequantizeLinear and QuantizeLinear that undo each other, and loses a value.
    """,
    why="""
    Where the graph returns the result, the node before the pair takes over its name. Other readers of that
    node's result are then left with a name that is gone. The optimized model does not load.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the DequantizeLinear and the QuantizeLinear. By hand,
    create the session with `disabled_optimizers=["QDQFinalCleanupTransformer"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for node in facts.nodes_of("QuantizeLinear"):
        result, first = node.output(), flow.producer(node.input(0), "DequantizeLinear")
        if result is None or first is None or not flow.is_returned(result) or flow.uses(result):
            continue
        data, own = first.input(0), parameters(facts, node)
        if own is None or own != parameters(facts, first) or not flow.has_edge(node, data):
            continue
        source = flow.source(data)
        if source and consumer_count(flow, source) + flow.use_count(first.output()) > 2:
            yield Bug(
                node,
                "load",
                f"it is dropped with {first}, and {source.producer} gets its name, although others read that",
                block_fusion.barrier(facts, Use(node, 0)),
                ("QDQFinalCleanupTransformer",),
                "extended",
                span(fixed=31),
            )


RULE = rule("OPT037", "returned-pair", EXPLANATION, find)
