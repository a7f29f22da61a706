from collections.abc import Iterator

from onnxlint.fixers import block_fusion
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer merges two Reshapes, although the first makes the second's shape and not its data.
    """,
    why="""
    From 1.21 it joins a run of Reshape, Squeeze and Unsqueeze nodes with static results into one, without
    looking at which input connects them. The optimized model does not load, or fails every run.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the two nodes. By hand, create the session with
    `disabled_optimizers=["ReshapeFusion"]`.
    """,
)

_JOINED = ("Reshape", "Squeeze", "Unsqueeze")


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    seen = set()
    for first in facts.nodes_of("Reshape"):
        node = first
        while (
            facts.types.dtype(first.output()) == "int64"
            and node not in seen
            and (use := flow.sole_use(node.output(), *_JOINED))
        ):
            seen.add(node)
            shape = facts.types.shape(use.node.output())
            if shape is None or not all(shape) or flow.is_constant(node.output()):
                break
            if use.position == 1:
                effect: Effect = "run" if facts.types.dtype(use.node.output()) == "int64" else "load"
                because = f"{first} makes its shape, and is merged with it as if it made its data"
                yield Bug(
                    use.node,
                    effect,
                    because,
                    block_fusion.barrier(facts, use),
                    ("ReshapeFusion",),
                    releases=span(21),
                )
                break
            node = use.node


RULE = rule("OPT008", "reshape-as-shape", EXPLANATION, find)
