from collections.abc import Iterator

from onnxlint.fixers import Repair, block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.propagation import edge_count, first_release, repeats_after
from onnxlint.rules.optimizer.qdq import MOVES, is_made_unsigned, is_repeated
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer makes an int8 QuantizeLinear uint8, and leaves its `output_dtype` at int8.
    """,
    why="""
    On x86-64 it turns each int8 pair of QuantizeLinear and DequantizeLinear into a uint8 one. From 1.27 it
    also trips over the pairs that it inserts itself after a Reshape or the like, from opset 21. The optimized
    model does not load.
    """,
    fix_safety="""
    Safe. `fix` drops the `output_dtype`, which the zero point implies. Where the optimizer would insert the
    pair, it puts a node that only copies after the DequantizeLinear. By hand, create the session with
    `disabled_optimizers=["QDQS8ToU8Transformer"]`.
    """,
)

_CONVERTED = "is made uint8 on x86-64, while its output_dtype stays int8"


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("QuantizeLinear", "DequantizeLinear"):
        if node.opset < 21 or facts.types.dtype(node.input(2)) != "int8":
            continue
        if node.op_type == "QuantizeLinear":
            if node.attribute("output_dtype"):
                yield from _as_written(subject, node)
        elif not flow.is_constant(node.input(0)):
            for use, since in repeats_after(subject, node):
                result = use.node.output()
                if result and edge_count(flow, result) == 1 and not result.captured_by:
                    because = f"a QuantizeLinear is inserted after {use.node}, and {_CONVERTED}"
                    yield _bug(node, because, block_fusion.firm_barrier(use), max(since, 27))


def _as_written(subject: Subject, node: Node) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    repair = block_fusion.without_output_dtype(node)
    move = flow.producer(node.input(0), *MOVES)
    if is_made_unsigned(subject, node):
        yield _bug(node, f"it {_CONVERTED}", repair, 0)
    elif move and flow.sole_use(move.output()) and is_repeated(facts, node):
        since, source = first_release(move), flow.producer(move.input(0))
        is_alone = source is None or flow.sole_use(move.input(0)) == Use(move, 0)
        if since is not None and is_alone and not (source and source.op_type == "DequantizeLinear"):
            yield _bug(node, f"it is repeated before {move}, and the copy {_CONVERTED}", repair, since)


def _bug(node: Node, because: str, repair: Repair | None, since: int) -> Bug:
    return Bug(node, "load", because, repair, ("QDQS8ToU8Transformer",), "extended", span(since))


RULE = rule("OPT019", "signed-pair", EXPLANATION, find)
