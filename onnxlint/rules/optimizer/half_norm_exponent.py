from collections import Counter
from collections.abc import Hashable, Iterator

from onnxlint.facts import Facts
from onnxlint.facts.flow import Flow, graph_of
from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.rules.optimizer.norms import spelled_out
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer fails on a spelled-out float16 normalization whose exponent other nodes use too.
    """,
    why="""
    The CPU runs these nodes as float, so the shared constant 2 gets a Cast. Fusing the normalization
    afterwards trips over the edge from that Cast. Equal constants count as shared, since they are merged. The
    optimized model does not load.
    """,
    fix_safety="""
    Safe. `fix` writes the square as a Mul, which needs no exponent. By hand, create the session with
    `disabled_optimizers=["SimplifiedLayerNormFusion"]`.
    """,
)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    norms = [
        n
        for n in spelled_out(subject)
        if facts.types.dtype(n.square.input(1)) == "float16" == facts.types.dtype(n.square.input(0))
    ]
    if not norms or not _is_optimized_again(facts, flow):
        return
    readers: Counter[Hashable] = Counter()
    for node in facts.nodes_of("Pow", "Mul", "Div", "Add", "Sub"):
        for value in node.inputs:
            if facts.types.dtype(value) == "float16" and flow.scalar(value) == 2:
                readers[graph_of(node.scope), facts.types.shape(value)] += 1
    for norm in norms:
        square, gain = norm.square, flow.source(norm.gain.node.input(norm.gain.position))
        is_fused_early = norm.is_centred and square.opset >= 17
        is_shared = readers[graph_of(square.scope), facts.types.shape(square.input(1))] > 1
        has_gain = len(facts.types.shape(gain) or ()) == len(norm.axes)
        if flow.scalar(square.input(1)) == 2 and is_shared and has_gain and not is_fused_early:
            yield Bug(
                square,
                "load",
                "its float16 exponent is shared, so it gets a Cast that fusing the normalization "
                "does not expect",
                block_fusion.square_as_product(facts, square),
                ("SimplifiedLayerNormFusion",),
                "all",
                span(23, 28),
            )


def _is_optimized_again(facts: Facts, flow: Flow) -> bool:
    """The fusions run after the Casts are in only if one of those could be folded into its constant."""
    values = (value for scope in facts.graph.scopes() for value in scope.values.values())
    stored = (
        v for v in values if facts.types.dtype(v) == "float16" and facts.constants.tensor(v) is not None
    )
    return any(flow.use_count(value) == 1 and facts.types.shape(value) for value in stored)


RULE = rule("OPT013", "half-norm-exponent", EXPLANATION, find)
