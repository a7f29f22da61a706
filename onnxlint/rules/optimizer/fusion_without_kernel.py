from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fuses double nodes into an op that has a kernel only for float.

    It does so for `x * Sigmoid(x)`, for a Gemm with an activation, and for a Transpose before a MatMul.
    """,
    why="""
    Session creation fails on an op that is not in the model.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the two nodes. By hand, create the session with the
    `disabled_optimizers` that the finding names.
    """,
)

_ACTIVATIONS = (
    "Elu",
    "HardSigmoid",
    "LeakyRelu",
    "Relu",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("Sigmoid", "Gemm", "Transpose"):
        if facts.types.dtype(node.output()) == "double":
            for use, fused, optimizer, releases in _fusions(facts, flow, node):
                because = f"{node} and {use.node} become {fused}, which has no kernel for double"
                yield Bug(
                    node,
                    "load",
                    because,
                    block_fusion.barrier(facts, use),
                    (optimizer,),
                    "extended",
                    releases,
                )


def _fusions(facts: Facts, flow: Flow, node: Node) -> Iterator[tuple[Use, str, str, Span]]:
    use = flow.sole_use(node.output())
    if node.is_op("Transpose") and _only_swaps_last(facts, node) and not flow.is_returned(node.output()):
        for each in flow.uses(node.output()):
            if each.node.is_op("MatMul"):
                yield each, "FusedMatMul", "MatmulTransposeFusion", span(fixed=26)
    elif use is None:
        return
    elif node.is_op("Gemm") and use.node.is_op(*_ACTIVATIONS):
        yield use, "FusedGemm", "GemmActivationFusion", span(fixed=18)
    elif node.is_op("Sigmoid") and use.node.is_op("Mul"):
        other, scaling = flow.source(use.node.input(1 - use.position)), flow.producer(node.input(0), "Mul")
        sources = [node.input(0)]
        if (
            scaling
            and any(flow.scalar(value) for value in scaling.inputs)
            and flow.sole_use(scaling.output())
        ):
            sources = scaling.inputs
        if other in map(flow.source, sources):
            yield use, "QuickGelu", "QuickGeluFusion", span(fixed=31)


def _only_swaps_last(facts: Facts, node: Node) -> bool:
    rank = len(node.attribute("perm") or facts.types.shape(node.input(0)) or ())
    perm = node.attribute("perm") or list(reversed(range(rank)))
    return rank > 1 and perm in (
        [*range(rank - 2), rank - 1, rank - 2],
        [*range(1, rank), 0],
        [*range(1, rank - 1), 0, rank - 1],
    )


RULE = rule("OPT009", "fusion-without-kernel", EXPLANATION, find)
