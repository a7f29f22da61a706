from collections.abc import Iterator

from onnxlint.facts.flow import Flow
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule

EXPLANATION = explain(
    finds="""
    The optimizer folds a Transpose into a Gemm, and removes a graph output with it.
    """,
    why="""
    One Transpose that may be folded sets the rewrite off, and it then takes every Transpose around the Gemm,
    whether or not the graph returns what lies between. Before 1.23 such an output comes back as None. Models
    that return their inner tensors, for debugging or calibration, meet this.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the Gemm and the Transpose. By hand, create the session
    with `disabled_optimizers=["GemmTransposeFusion"]`.
    """,
)

_FAILS_TO_LOAD_SINCE = 23


def find(subject: Subject) -> Iterator[Bug]:
    flow = subject.facts.flow
    for gemm in subject.facts.nodes_of("Gemm"):
        uses = flow.uses(gemm.output())
        if len(uses) > 1:
            continue
        before = {at: node for at in (0, 1) if (node := _foldable_before(flow, gemm, at))}
        returned = [at for at, node in before.items() if flow.is_returned(node.output())]
        is_set_off = len(returned) < len(before)
        if uses and uses[0].node.is_op("Transpose") and len(gemm.inputs) == 2:
            if not flow.is_returned(gemm.output()):
                is_set_off = True
            elif is_set_off:
                yield from _bugs(subject, gemm, uses[0], None)
        for at in returned:
            if is_set_off and flow.use_count(before[at].output()) == 1:
                yield from _bugs(subject, before[at], Use(gemm, at), 32)


def _foldable_before(flow: Flow, gemm: Node, position: int) -> Node | None:
    node = flow.producer(gemm.input(position), "Transpose")
    if node is None or not flow.has_edge(gemm, node.output()) or flow.is_constant(node.input(0)):
        return None
    return node if flow.reading_ops(node.output()) == {"Gemm"} else None


def _bugs(subject: Subject, node: Node, use: Use, fixed: int | None) -> list[Bug]:
    because = f"it is merged with {use.node}, although the graph returns its result"
    repair, optimizers = block_fusion.firm_barrier(use), ("GemmTransposeFusion",)
    since = 25 if node.opset > 20 else _FAILS_TO_LOAD_SINCE
    bugs = [Bug(node, "load", because, repair, optimizers, releases=span(since, fixed))]
    if node.opset <= 20:
        bugs.append(Bug(node, "wrong", because, repair, optimizers, releases=span(fixed=since)))
    return one_of(subject, bugs)


RULE = rule("OPT043", "lost-output", EXPLANATION, find)
