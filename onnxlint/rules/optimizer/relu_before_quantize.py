from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.clamps import quantize_after, quantize_rewrites_level

EXPLANATION = explain(
    finds="""
    The optimizer drops a Relu before a QuantizeLinear that does not clamp at zero.
    """,
    why="""
    The Relu is redundant only if the zero point is the lowest value of its type. The optimizer checks that
    for 8-bit and, except in 1.17, for 16-bit integers. For 4-bit and float8 types it does not, and negative
    values get through.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Relu and the QuantizeLinear. By hand, create the
    session with `disabled_optimizers=["ReluQuantRewrite"]`.
    """,
)

_LOWEST = {"int16": -(2**15), "uint16": 0, "int4": -8, "uint4": 0, "int2": -2, "uint2": 0}


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for relu in facts.nodes_of("Relu"):
        use = quantize_after(subject, relu)
        if use is None or use.position or flow.is_never_negative(relu.input(0)):
            continue
        zero, dtype = flow.scalar(use.node.input(2)), facts.types.dtype(use.node.input(2))
        if zero is not None and dtype not in ("int8", "uint8") and zero != _LOWEST.get(dtype or ""):
            yield Bug(
                relu,
                "wrong",
                f"it is dropped before {use.node}, whose {dtype} zero point {zero:g} lets negative "
                "values through",
                block_fusion.barrier(facts, use),
                ("ReluQuantRewrite",),
                quantize_rewrites_level(subject),
                span(17, 18) if dtype in ("int16", "uint16") else span(),
            )


RULE = rule("OPT002", "relu-before-quantize", EXPLANATION, find)
