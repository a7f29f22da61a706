from collections.abc import Hashable, Iterable, Iterator, Sequence

from onnxlint.facts import Facts
from onnxlint.facts.demands import Demand, is_conditional
from onnxlint.facts.foresight import Foresight
from onnxlint.facts.limits import Limit
from onnxlint.facts.needs import POOLS
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, follow_size, free_reshape, pin_dims
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.shapes.wording import exception, lets_multiples_pass, operands

EXPLANATION = explain(
    finds="""
    An input dim is declared dynamic, and the graph works for only one size of it.
    """,
    why="""
    Tracing records the sizes of the example input: a batch ends up in the constant shape of a Reshape, the
    parts of a Split or the first state of an LSTM, and a length in a table of positions. At any other size
    the run fails, though a size of 1 may be broadcast. A Reshape that also has a -1, or a Resize to the
    nearest value, does not fail: it merges or drops the samples of a batch, and the results are silently
    wrong.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` lets the Reshape or the other node follow the dynamic dim. That is unsafe,
    since it is a guess which number stood for the dim; at the baked size nothing changes. Otherwise export
    again with the shape computed from the input, or pin the dim with `--dim` so that the declaration is true.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if facts.shapes.input_symbols:
        merging = list(_merging(facts, facts.nodes_of("Reshape")))
        yield from merging
        yield from _resizing(facts)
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
                because=operands(facts, node),
                repair=free_reshape.free(facts, node, {dim: size}),
                cause=dim,
            )


def _resizing(facts: Facts) -> Iterator[Problem]:
    """Where the kernel does not refuse to resize the batch."""
    for node in facts.nodes_of("Resize"):
        data = facts.shapes.of(node.input(0)) or ()
        dim = facts.batches.dim(data[0]) if len(data) > 2 and node.input(3) and not node.domain else None
        if dim is None or "axes" in node.attributes or is_conditional(node):
            continue
        sizes = facts.demands.formulas.elements(node.input(3)) or [None]
        is_silent = node.attribute("mode", "nearest") == "nearest"
        if is_silent and isinstance(sizes[0], int) and sizes[1:2] == [data[1]]:
            demand = Demand(node, "equal", (str(data[0]),), (sizes[0],), (dim,), 0)
            yield Problem(
                f"{node} silently drops or repeats samples unless {dim} is {sizes[0]}",
                node,
                because=operands(facts, node),
                repair=follow_size.follow_dim(facts, demand, dim, sizes[0]),
                cause=(dim,),
            )


def _failing(facts: Facts, merged: set[Hashable]) -> Iterator[Problem]:
    suspects: list[Limit] = []
    for limit in facts.limits:
        if limit.kind in ("fixed", "multiple"):
            suspects += limit.at_each_node()
    baked = [limit for limit in suspects if _is_baked(facts, limit) and merged.isdisjoint(limit.dims)]
    # The finding for a dim is that of its first node, which should be one that the optimizer does not save.
    for limit in sorted(baked, key=lambda limit: lets_multiples_pass(facts, limit.demand)):
        yield _problem(facts, limit)


def baked_dims(facts: Facts) -> set[InputDim]:
    dims: set[InputDim] = set()
    for limit in facts.limits:
        if _is_baked(facts, limit):
            dims.update(limit.dims)
    return dims


def _is_baked(facts: Facts, limit: Limit) -> bool:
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
    demand, node, dims = limit.demand, limit.demand.node, describe_dims(limit.dims)
    is_found = limit.kind == "fixed" and limit.size > 0
    is_one = is_found and len(limit.dims) == 1
    baked = dict.fromkeys(limit.dims, limit.size) if is_one and not limit.least else {}
    sizes = f"from {limit.least} to {limit.size}" if limit.least else limit.size
    because = operands(facts, node)
    if is_found and not is_one:
        because += f"; with one size for all, that must be {sizes}"
    elif baked:
        because += exception(facts, demand)
    if is_found and _is_least_of_a_pool(facts, limit):
        because += "; below that, a pool has no whole window, which some releases let pass"
    repair: Repair | None = free_reshape.free(facts, node, baked)
    if baked and not repair:
        repair = follow_size.follow_dim(facts, demand, limit.dims[0], limit.size)
    is_channels = demand.is_of_features and str(demand.left[0]) in facts.shapes.input_symbols
    return Problem(
        f"{node} fails unless {dims} is {sizes}" if is_one else f"{node} is written for one size of {dims}",
        node,
        because=because,
        repair=repair or pin_dims.suggestion(limit.dims, baked),
        severity=Severity.INFO if is_channels else None,
        cause=limit.dims,
    )


def _is_least_of_a_pool(facts: Facts, baked: Limit) -> bool:
    pools = (limit for limit in facts.limits if limit.demand.node.is_op(*POOLS))
    return any(limit.dims == baked.dims and limit.size == baked.least for limit in pools)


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
    EXPLANATION,
    check,
    fixers=(free_reshape.FIXER, follow_size.FIXER, pin_dims.FIXER),
    is_universal=True,
    vagueness=2,
    look_ahead=_LookAhead,
)
