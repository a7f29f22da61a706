from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, one_of, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses a MatMulInteger with the scaling after it, into a kernel that does less.
    """,
    why="""
    MatMulInteger, Cast, Mul and Add become MatMulIntegerToFloat. That gives no doubles, and its bias must
    have one element for each column and add no dims. Otherwise the optimized model does not load, fails to
    run or gives wrong values.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the Add, or for doubles before the Mul. By hand, create
    the session with `disabled_optimizers=["MatMulIntegerToFloatFusion"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("MatMulInteger"):
        cast = flow.sole_use(node.output(), "Cast")
        scaling = flow.sole_use(cast.node.output(), "Mul") if cast else None
        if scaling is None:
            continue
        scales = scaling.node.input(1 - scaling.position)
        faults = list(_faults(facts, scaling.node, flow.sole_use(scaling.node.output(), "Add")))
        if faults and flow.producer(scales, "Mul") and flow.sole_use(scales) and not flow.is_constant(scales):
            fused = "it is fused with the nodes after it into MatMulIntegerToFloat"
            optimizers = ("MatMulIntegerToFloatFusion",)
            bugs = (
                Bug(
                    node,
                    effect,
                    f"{fused}, {why}",
                    block_fusion.barrier(facts, use or scaling),
                    optimizers,
                    "extended",
                    releases,
                )
                for effect, why, use, releases in faults
            )
            yield from one_of(subject, bugs)


def _faults(facts: Facts, scaling: Node, add: Use | None) -> Iterator[tuple[Effect, str, Use | None, Span]]:
    if facts.types.dtype(scaling.output()) == "double":
        yield "load", "which gives no doubles", None, span()
    if add is None or facts.types.dtype(scaling.output()) != "float":
        return
    value = add.node.input(1 - add.position)
    bias, product = facts.types.shape(value), facts.types.shape(scaling.output())
    if not bias or not product or set(bias[:-1]) - {1} or bias[-1] == 1:
        return
    if facts.constants.tensor(facts.flow.source(value)) is None:
        return
    if product[-1] == 1:
        because = f"whose bias may not widen the one column to {bias[-1]}"
        yield "run", because, add, span(27)
        yield "wrong", because, add, span(fixed=27)
    elif len(bias) > len(product):
        yield "wrong", f"which drops the dims that the bias of {add.node} adds", add, span()


RULE = rule("OPT034", "integer-matmul-tail", EXPLANATION, find)
