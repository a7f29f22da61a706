from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.packing import LARGEST_BLOCK, packings
from onnxlint.rules.optimizer.qdq import SELECTOR

EXPLANATION = explain(
    finds="""
    The optimizer packs quantized weights into MatMulNBits, whose kernel does not take them.

    It does so for blocks of more than 256 values, and for a DequantizeLinear whose `output_dtype` is not the
    type of its scale.
    """,
    why="""
    The optimized model does not load. Before 1.27, blocks that are too large give wrong values instead.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the weights and the MatMul or Gemm. By hand, create the
    session with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("DequantizeLinear"):
        block, scale, result = node.attribute("block_size", 0), node.input(1), node.output()
        faults: list[tuple[Effect, str, int, int | None]] = []
        if block > LARGEST_BLOCK:
            because = f"which takes blocks of at most {LARGEST_BLOCK} values, and not {block}"
            faults = [("load", because, 27, 30), ("wrong", because, 0, 27)]
        elif node.attribute("output_dtype") and facts.types.dtype(scale) != facts.types.dtype(result):
            faults = [("load", f"which needs scales of the type {facts.types.dtype(result)}", 31, None)]
        if not faults:
            continue
        for use, _, first, unshared_until in packings(subject, node):
            bugs = (
                Bug(
                    node,
                    effect,
                    f"it is fused with {use.node} into MatMulNBits, {because}",
                    block_fusion.firm_barrier(use),
                    SELECTOR,
                    "extended",
                    span(max(since, first), fixed),
                )
                for effect, because, since, fixed in faults
                if unshared_until is None or since < unshared_until
            )
            yield from one_of(subject, bugs)


RULE = rule("OPT035", "packed-weights", EXPLANATION, find)
