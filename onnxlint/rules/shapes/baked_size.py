"""An input dim is declared dynamic, and the graph works for only one size of it.

Tracing records the sizes of the example input: a batch ends up in the constant shape of a Reshape, a
length in a table of positions. At any other size the run fails. Where the Reshape also has a -1, it
does not fail: it merges the samples of a batch, and the results are silently wrong.

Export again with the shape computed from the input, or pin the dim so that the declaration is true.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from onnxlint.facts import Facts
from onnxlint.facts.foresight import Foresight
from onnxlint.facts.limits import Limit
from onnxlint.findings import Severity
from onnxlint.fixers import free_reshape, pin_dims
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import listing


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if facts.shapes.input_symbols:
        merging = list(_merging(facts, facts.nodes_of("Reshape")))
        yield from merging
        yield from _failing(facts, {problem.cause for problem in merging})


class _LookAhead:
    """A baked Reshape hides the next one, since what comes out of it looks static."""

    def __init__(self, subject: Subject) -> None:
        self._foresight = Foresight(subject.facts)
        self._unseen = subject.facts.nodes_of("Reshape")
        self._waiting: dict[Node, None] = {}
        self._merging: list[Problem] = []
        self._left_merged: set[Hashable] = set()

    def __call__(self, repaired: Sequence[Problem]) -> list[Problem]:
        targets = {
            p.node: p.repair.target for p in repaired if p.node and isinstance(p.repair, free_reshape.Freeing)
        }
        reached = [
            node for node in (*self._foresight.retarget(targets), *self._unseen) if node not in targets
        ]
        reshapes, self._unseen = dict.fromkeys(node for node in reached if node.is_op("Reshape")), []
        self._waiting |= reshapes
        for node in targets:
            self._waiting.pop(node, None)
        facts = self._foresight.facts
        self._left_merged |= {problem.cause for problem in self._merging if problem.node not in targets}
        self._merging = list(_merging(facts, reshapes))
        # Behind a Reshape that merges the batch, the others cannot be judged yet.
        if any(problem.repair for problem in self._merging):
            return self._merging
        self._left_merged |= {problem.cause for problem in self._merging}
        self._foresight.focus_on(self._waiting)
        self._waiting = {}
        return list(_failing(facts, self._left_merged))


def _merging(facts: Facts, reshapes: Iterable[Node]) -> Iterator[Problem]:
    for node in reshapes:
        if found := _merged_batch(facts, node):
            dim, size = found
            yield Problem(
                f"{node} silently mixes up the samples unless {dim} is {size}",
                node,
                because=_reshapes(facts, node),
                repair=free_reshape.free(facts, node, {dim: size}),
                cause=dim,
            )


def _failing(facts: Facts, merged: set[Hashable]) -> Iterator[Problem]:
    for first in facts.limits:
        alike = [node for node in first.demand.others if node.is_op("Reshape")]
        for limit in (first, *(replace(first, demand=replace(first.demand, node=node)) for node in alike)):
            if is_baked(facts, limit) and merged.isdisjoint(limit.dims):
                yield _problem(facts, limit)


def is_baked(facts: Facts, limit: Limit) -> bool:
    """With a -1 in place of the batch, a Reshape takes multiples of the baked size and mixes up samples."""
    node = limit.demand.node
    if limit.kind != "multiple" or not node.is_op("Reshape"):
        return limit.kind == "fixed"
    target, source = facts.shapes.array(node.input(1)), facts.shapes.of(node.input(0)) or (1,)
    is_batch_inferred = target is not None and target.ravel()[:1].tolist() == [-1] and target.size > 1
    return (
        is_batch_inferred
        and facts.batches.dim(source[0]) is not None
        and not facts.batches.is_restored(node, source[0])
    )


def _problem(facts: Facts, limit: Limit) -> Problem:
    node, dims = limit.demand.node, describe_dims(limit.dims)
    is_one = len(limit.dims) == 1 and limit.kind == "fixed" and limit.size > 0
    baked = dict.fromkeys(limit.dims, limit.size) if is_one and not limit.least else {}
    sizes = f"from {limit.least} to {limit.size}" if limit.least else limit.size
    shapes = listing(facts.shapes.describe(value) for value in node.inputs[:3] if value)
    is_channels = node.is_op("Conv") and str(limit.demand.left[0]) in facts.shapes.input_symbols
    return Problem(
        f"{node} fails unless {dims} is {sizes}" if is_one else f"{node} is written for one size of {dims}",
        node,
        because=_reshapes(facts, node) if node.is_op("Reshape") else f"its inputs are {shapes}",
        repair=free_reshape.free(facts, node, baked) or pin_dims.suggestion(limit.dims, baked),
        severity=Severity.INFO if is_channels else None,
        cause=limit.dims,
    )


def _reshapes(facts: Facts, node: Node) -> str:
    array = facts.shapes.array(node.input(1))
    target = (
        facts.shapes.describe(node.output())
        if array is None
        else f"the constant shape {array.ravel().tolist()}"
    )
    return f"it reshapes {facts.shapes.describe(node.input(0))} to {target}"


def _merged_batch(facts: Facts, node: Node) -> tuple[InputDim, int] | None:
    source, array = facts.shapes.of(node.input(0)), facts.shapes.array(node.input(1))
    target = [] if array is None else array.ravel().tolist()
    if not source or len(source) < 2 or -1 not in target[1:] or target[0] < 1 or node.scope.owner:
        return None
    dim = facts.batches.dim(source[0])
    return (dim, target[0]) if dim and not facts.batches.is_restored(node, source[0]) else None


RULE = Rule(
    "SHP002",
    "baked-size",
    Severity.WARNING,
    __doc__,
    check,
    fixers=(free_reshape.FIXER, pin_dims.FIXER),
    is_universal=True,
    vagueness=2,
    look_ahead=_LookAhead,
)
