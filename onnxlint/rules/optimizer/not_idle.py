from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer drops a node as if it did nothing.

    - A Slice over a whole axis that has `steps` and no `axes`.
    - An Expand of a dim from 1 to 0.
    - A Dropout in training mode, as for Monte Carlo sampling.
    """,
    why="""
    The optimized model gives wrong values, with no error.
    """,
    fix_safety="""
    Safe. `fix` writes out the axes of the Slice, and writes the Expand as a Tile where its sizes are static.
    A Dropout has no repair. By hand, create the session with the `disabled_optimizers` that the finding
    names.
    """,
)

_LARGEST_INDEX = 2**63 - 1


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("Slice"):
        if node.input(4) and not node.input(3) and _is_removable(facts, node) and _only_steps(facts, node):
            because = "it is dropped, as its steps are not looked at when it has no axes"
            yield Bug(node, "wrong", because, block_fusion.with_slice_axes(facts, node), ("EliminateSlice",))
    for node in facts.nodes_of("Expand"):
        if _empties(facts, node) and _is_removable(facts, node):
            because = "it is dropped, although it expands a dim from 1 to 0"
            repair = block_fusion.emptied_by_tile(facts, node)
            yield Bug(node, "wrong", because, repair, ("ExpandElimination",))
    for node in facts.nodes_of("Dropout"):
        mask, ratio = node.output(1), facts.flow.scalar(node.input(1))
        is_random = facts.flow.scalar(node.input(2)) == 1 and ratio != 0
        if is_random and not (mask and (mask.uses or mask.is_output)) and _is_removable(facts, node):
            yield Bug(
                node, "wrong", "it is dropped, although it is in training mode", None, ("EliminateDropout",)
            )


def _is_removable(facts: Facts, node: Node) -> bool:
    result = node.output()
    return result is not None and not result.is_output and facts.flow.has_edge(node, node.input(0))


def _only_steps(facts: Facts, node: Node) -> bool:
    starts, ends, steps = (facts.flow.constant(node.input(at)) for at in (1, 2, 4))
    if starts is None or ends is None or steps is None:
        return False
    return bool((starts == 0).all() and (ends == _LARGEST_INDEX).all() and (steps != 1).any())


def _empties(facts: Facts, node: Node) -> bool:
    wanted, shape = facts.constants.array(node.input(1)), facts.types.shape(node.input(0))
    if wanted is None or shape is None or wanted.ndim != 1 or wanted.size > len(shape):
        return False
    pairs = list(zip(reversed(shape), reversed(wanted.tolist()), strict=False))
    return (1, 0) in pairs and all(new in (old, 0, 1) for old, new in pairs)


RULE = rule("OPT030", "not-idle", EXPLANATION, find)
