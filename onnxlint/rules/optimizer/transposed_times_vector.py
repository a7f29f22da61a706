from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer folds a Transpose into a MatMul with a vector, and that kernel does not transpose.
    """,
    why="""
    `Transpose(a) @ v` with a 1-D `v` becomes FusedMatMul, which gives wrong values for it.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Transpose and the MatMul. By hand, create the session
    with `disabled_optimizers=["MatmulTransposeFusion"]`.
    """,
)

_FIRST_RELEASE = {"float": 0, "double": 26}


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("MatMul"):
        vector, dtype = facts.types.shape(node.input(1)), facts.types.dtype(node.output())
        if vector is None or len(vector) != 1 or dtype not in _FIRST_RELEASE or node.opset < 9:
            continue
        transpose, shape = flow.producer(node.input(0), "Transpose"), facts.types.shape(node.input(0))
        if transpose is None or not flow.has_edge(node, node.input(0)) or flow.is_returned(node.input(0)):
            continue
        if (
            not shape
            or len(shape) < 2
            or 1 in shape[-2:]
            or flow.producer(transpose.input(0), "Transpose", "Gemm")
        ):
            continue
        rank = len(shape)
        if transpose.attribute("perm", list(reversed(range(rank)))) == [*range(rank - 2), rank - 1, rank - 2]:
            yield Bug(
                node,
                "wrong",
                f"{transpose} is folded into it, and the fused kernel does not transpose for a 1-D operand",
                block_fusion.firm_barrier(Use(node, 0)),
                ("MatmulTransposeFusion",),
                "extended",
                span(_FIRST_RELEASE[dtype]),
            )


RULE = rule("OPT027", "transposed-times-vector", EXPLANATION, find)
