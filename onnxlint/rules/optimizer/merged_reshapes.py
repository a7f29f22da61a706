from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.types import Shape
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Value
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, Effect, rule
from onnxlint.rules.optimizer.readers import flow_at_fusion

EXPLANATION = explain(
    finds="""
    The optimizer merges a run of Reshapes into one, and gets that wrong.
    """,
    why="""
    From 1.21 it joins a Reshape with a following Reshape, Squeeze or Unsqueeze whose result is static. Until
    1.31 it fails if the shape of the first is computed at run time. Until 1.27 it writes a dim of 0 as it is,
    which then means the dim of the input.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between the two nodes. By hand, create the session with
    `disabled_optimizers=["ReshapeFusion"]`.
    """,
)

_OPTIMIZERS = ("ReshapeFusion",)


def find(subject: Subject) -> Iterator[Bug]:
    facts, flow = subject.facts, flow_at_fusion(subject)
    for node in facts.nodes_of("Reshape"):
        use = flow.sole_use(node.output(), "Reshape", "Squeeze", "Unsqueeze")
        result = facts.types.shape(use.node.output()) if use else None
        if use is None or use.position or result is None or None in result:
            continue
        if flow.producer(node.input(0), "Reshape"):
            continue
        repair = block_fusion.firm_barrier(use)
        if 0 in result:
            if effect := _effect_of_zeros(facts, node, result):
                because = (
                    f"it is merged with {use.node} into a Reshape that copies a dim where the result has 0"
                )
                yield Bug(node, effect, because, repair, _OPTIMIZERS, releases=span(21, 27))
        elif _stays_computed(facts, node):
            because = f"it is merged with {use.node}, and the node that computes its shape is left dangling"
            fixed = 27 if use.node.attribute("allowzero") else 31
            yield Bug(node, "load", because, repair, _OPTIMIZERS, releases=span(21, fixed))


def _effect_of_zeros(facts: Facts, reshape: Node, result: Shape) -> Effect | None:
    data = facts.types.shape(reshape.input(0))
    if data is None or None in data or facts.flow.is_constant(reshape.input(0)):
        return None
    zeros = [axis for axis, size in enumerate(result) if size == 0]
    if zeros[-1] >= len(data):
        return "load"
    copied = [data[axis] for axis in zeros]
    if not any(copied):
        return None
    return "wrong" if 0 in copied else "run"


def _stays_computed(facts: Facts, reshape: Node) -> bool:
    """A Concat becomes a constant if all but one of its parts are constants or dims of the data."""
    shape = reshape.input(1)
    if not facts.flow.has_edge(reshape, shape):
        return False
    concat = facts.flow.producer(shape, "Concat")
    if concat is None or facts.flow.sole_use(shape) is None:
        return True
    position, free = 0, 0
    for part in concat.inputs:
        sizes = facts.flow.constant(part)
        if sizes is None:
            if not _may_be_own_dim(facts, reshape, part, position):
                free += 1
            position += 1
        else:
            free += sizes.ravel().tolist().count(-1)
            position += sizes.size
    return free > 1


def _may_be_own_dim(facts: Facts, reshape: Node, part: Value | None, position: int) -> bool:
    lifted = facts.flow.producer(part, "Unsqueeze")
    gather = facts.flow.producer(lifted.input(0), "Gather") if lifted else None
    shape = facts.types.shape(reshape.input(0))
    is_dynamic = shape is None or shape[position : position + 1] == (None,)
    return gather is not None and is_dynamic and facts.flow.scalar(gather.input(1)) == position


RULE = rule("OPT032", "merged-reshapes", EXPLANATION, find)
