from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.readers import early_sole_use, flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer folds a Transpose into a Gemm without looking at its `perm`.
    """,
    why="""
    A Transpose with `perm=[0, 1]` does nothing, and is taken for one that swaps the axes. Square matrices
    give wrong values, and others an error. A MatMul and an Add count too, as they become a Gemm first.
    """,
    fix_safety="""
    Safe. `fix` replaces the Transpose by Identity. By hand, create the session with
    `disabled_optimizers=["GemmTransposeFusion"]`.
    """,
)

_TRIED_LATE_SINCE = 19


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, subject.facts.flow
    for node in facts.nodes_of("Transpose"):
        if node.attribute("perm") != [0, 1] or flow.is_constant(node.input(0)):
            continue
        gemm, is_late = _gemm_after(subject, node)
        before = flow.producer(node.input(0), "Gemm")
        is_taken_back = before and len(before.inputs) == 2 and early_sole_use(subject, before.output())
        if is_taken_back and (is_late or gemm is None):
            gemm, is_late = before, False
        if gemm:
            first = _TRIED_LATE_SINCE if is_late else 0
            if node.opset > 20:
                first = 25
            yield Bug(
                node,
                "wrong",
                f"it changes nothing, and is folded into {gemm} as if it swapped the axes",
                block_fusion.as_identity(node),
                ("GemmTransposeFusion",),
                "extended" if is_late else "basic",
                span(first, 30),
            )


def _gemm_after(subject: Subject, node: Node) -> tuple[Node | None, bool]:
    """The Gemm that takes the node in, and whether MatMuls that read it must have done so first."""
    facts, result = subject.facts, node.output()
    # A MatMul becomes a Gemm only after equal nodes are merged.
    flow = facts.flow if facts.flow.reading_ops(result) == {"Gemm"} else flow_at_fusion(subject)
    uses = flow.uses(result)
    gemms = [use for use in uses if _is_gemm(facts, flow, use.node)]
    is_late = len(gemms) < len(uses)
    if (
        flow.is_returned(result)
        or not flow.reading_ops(result) <= {"Gemm", "MatMul"}
        or (is_late and facts.types.dtype(result) not in ("float", "double"))
    ):
        return None, False
    taking = (gemm for gemm, position in gemms if position < 2 and flow.use_count(gemm.output()) < 2)
    return next(taking, None), is_late


def _is_gemm(facts: Facts, flow: Flow, node: Node) -> bool:
    if not node.is_op("MatMul"):
        return node.is_op("Gemm")
    is_flat = all(len(facts.types.shape(value) or ()) == 2 for value in node.inputs)
    is_float = facts.types.dtype(node.output()) in ("float", "float16")
    return is_flat and is_float and flow.sole_use(node.output(), "Add") is not None


RULE = rule("OPT010", "idle-transpose", EXPLANATION, find)
