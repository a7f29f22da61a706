"""The optimizer folds a Transpose into a Gemm without looking at its `perm`.

A Transpose with `perm=[0, 1]` does nothing, and is taken for one that swaps the axes. Square matrices
give wrong values, and others an error. A MatMul and an Add count too, as they become a Gemm first.
"""

from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.bug import Bug, rule


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for node in facts.nodes_of("Transpose"):
        if node.attribute("perm") != [0, 1] or flow.is_constant(node.input(0)):
            continue
        uses, before = flow.uses(node.output()), flow.producer(node.input(0), "Gemm")
        gemm = None
        if uses and not flow.is_returned(node.output()) and all(_is_gemm(facts, use.node) for use in uses):
            gemm = next(
                (use.node for use in uses if use.position < 2 and len(flow.uses(use.node.output())) < 2), None
            )
        if gemm is None and before and len(before.inputs) == 2 and flow.sole_use(before.output()):
            gemm = before
        if gemm:
            because = f"it changes nothing, and is folded into {gemm} as if it swapped the axes"
            releases = span(25 if node.opset > 20 else 0, 30)
            yield Bug(
                node,
                "wrong",
                because,
                block_fusion.as_identity(node),
                ("GemmTransposeFusion",),
                releases=releases,
            )


def _is_gemm(facts: Facts, node: Node) -> bool:
    if not node.is_op("MatMul"):
        return node.is_op("Gemm")
    is_flat = all(len(facts.types.shape(value) or ()) == 2 for value in node.inputs)
    is_float = facts.types.dtype(node.output()) in ("float", "float16")
    return is_flat and is_float and facts.flow.sole_use(node.output(), "Add") is not None


RULE = rule("OPT010", "idle-transpose", __doc__, find)
