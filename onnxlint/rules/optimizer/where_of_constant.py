from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.qdq import dequantizer, quantizer

EXPLANATION = explain(
    finds="""
    The optimizer crashes on a quantized Where that picks a constant, if there is no zero point.
    """,
    why="""
    To fuse the Where, it quantizes the constant like the other operand, and reads that one's zero point
    without looking whether it has one. Attention masks are written this way.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the DequantizeLinear and the Where. By hand, create the
    session with `disabled_optimizers=["WhereDummyDq"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    if not facts.nodes_of("DequantizeLinear"):
        return
    for node in facts.nodes_of("Where"):
        for position, other in ((1, node.input(2)), (2, node.input(1))):
            source = dequantizer(facts, Use(node, position))
            if source is None or source.input(2) or facts.types.shape(other) != ():
                continue
            if facts.flow.is_constant(other) and quantizer(subject, node):
                because = f"its constant is quantized like {source}, which has no zero point to read"
                repair = block_fusion.firm_barrier(Use(node, position))
                yield Bug(node, "crash", because, repair, ("WhereDummyDq",), releases=span(24, 30))


RULE = rule("OPT036", "where-of-constant", EXPLANATION, find)
