"""Keep an optimizer from its faulty rewrite: put barriers everywhere, then drop those that are not needed."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from onnxlint.facts import Facts
from onnxlint.fixers import NodeRewrite, Repair, barriers
from onnxlint.fixers.barriers import AND, MAX, RESHAPE, SEQUENCE, Barrier
from onnxlint.model.graph import Node, Value
from onnxlint.releases import Release
from onnxlint.workarounds.edits import Edit, outline

_NEAR = 6  # edges from the suspect, which spans the patterns that are fused


def candidates(facts: Facts, suspect: Node | None, release: Release) -> Iterator[list[Edit]]:
    """Sets of edits to try in turn, the least intrusive first. In each, those near the suspect lead."""
    distance = _distances(suspect)
    nodes = [node for node in facts.nodes if not node.is_op("Constant")]
    nodes.sort(key=lambda node: distance.get(node, _NEAR + 1))
    makers: list[Callable[[Node], Iterator[Edit]]] = [
        partial(_barriers, facts, (MAX, AND, RESHAPE), release),
        partial(_barriers, facts, (RESHAPE,), release),  # a Transpose moves across a Max
        partial(_folds, facts),
        partial(_barriers, facts, (SEQUENCE, MAX, RESHAPE), release),
    ]
    for make in makers:
        edits = [edit for node in nodes for edit in make(node)]
        near = {edit.pattern for edit in edits if edit.node in distance}
        repeats = [edit for edit in edits if edit.pattern in near]
        if repeats:
            yield repeats
        if len(edits) > len(repeats):
            yield edits


def _distances(suspect: Node | None) -> dict[Node, int]:
    distance = {suspect: 0} if suspect else {}
    pending = deque(distance)
    while pending:
        node = pending.popleft()
        for other in _neighbours(node) if distance[node] < _NEAR else ():
            if other not in distance:
                distance[other] = distance[node] + 1
                pending.append(other)
    return distance


def _neighbours(node: Node) -> Iterator[Node]:
    yield from (value.producer for value in node.reads() if value.producer)
    yield from (use.node for value in node.outputs if value for use in value.uses)
    for scope in filter(None, (*node.subgraphs.values(), node.body)):
        yield from scope.nodes


def _folds(facts: Facts, node: Node) -> Iterator[Edit]:
    for position, value in _operands(node):
        rewrite = partial(barriers.fold_operand, position=position)
        yield from _edit(facts, node, rewrite, position, value)


def _barriers(facts: Facts, choice: Sequence[Barrier], release: Release, node: Node) -> Iterator[Edit]:
    """Of the barriers in `choice`, each tensor gets the first that its type allows."""

    def fitting(value: Value) -> Barrier | None:
        dtype, opset = facts.types.dtype(value), node.scope.opsets[""]
        return next((barrier for barrier in choice if barrier.fits(dtype, opset, release)), None)

    # Barriers on computed values go first, since they cost a kernel none of its prepared weights.
    for position, value in sorted(_operands(node), key=lambda operand: operand[1].producer is None):
        barrier = fitting(value)
        if barrier and (barrier is SEQUENCE or facts.constants.tensor(value) is None):
            yield from _edit(facts, node, _rewrite(barriers.before, barrier, position), position, value)
    for position, result in enumerate(node.outputs):
        if result and result.is_output and (barrier := fitting(result)):
            yield from _edit(facts, node, _rewrite(barriers.after, barrier, position), -1 - position, result)


def _operands(node: Node) -> list[tuple[int, Value]]:
    return [(at, value) for at, value in enumerate(node.inputs) if value and not value.is_omitted]


def _rewrite(place: Callable[[Barrier, Node, int], Repair], barrier: Barrier, position: int) -> NodeRewrite:
    return lambda facts, node: place(barrier, node, position)


def _edit(facts: Facts, node: Node, rewrite: NodeRewrite, side: int, value: Value) -> Iterator[Edit]:
    if repair := rewrite(facts, node):
        maker = None if value.producer is None or value.producer.is_op("Constant") else value.producer
        yield Edit(node, rewrite, repair, (outline(facts, node), side, outline(facts, maker)))
