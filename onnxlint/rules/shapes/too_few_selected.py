"""The run fails when a node selects nothing, or less than a later node takes.

A detector that was traced on a busy image meets an empty one. NonZero, Compress or NonMaxSuppression then
give a tensor with a size of 0, which most kernels pass on, but not all:

- Reshape reads a size of 0 as "copy this axis" unless it has `allowzero`, and cannot work out a -1 beside it.
- TopK with a constant k, a constant index, ArgMax and a convolution need something to work on.
- Some kernels refuse an empty tensor or crash on it, mostly in old releases.

Where there is no repair, put the later nodes in an If on the count, or append a row that is always there.
"""

from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.demands import is_conditional
from onnxlint.facts.empty_operands import OPS, refusal, reshape_fails
from onnxlint.facts.expressions import size_at
from onnxlint.facts.formulas import COUNTING_OPS
from onnxlint.facts.needs import POOLS
from onnxlint.facts.selections import Selection
from onnxlint.findings import Severity
from onnxlint.fixers import allow_empty, follow_size
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.shapes.wording import shortage

_ADVICE = "run it only if enough is selected, in an If, or append rows that are always there"


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if not facts.nodes_of(*COUNTING_OPS):
        return
    baked = {found.selection for found in facts.selections.limits if found.limit.kind == "fixed"}
    problems = [*_too_few(facts), *_reshapes(facts), *_refusals(subject)]
    if problems:
        order = {node: position for position, node in enumerate(facts.nodes)}
        problems.sort(key=lambda pair: order[pair[1].node] if pair[1].node else 0)
    yield from (problem for selection, problem in problems if selection not in baked)


def _too_few(facts: Facts) -> Iterator[tuple[Selection, Problem]]:
    for found in facts.selections.limits:
        selection, least = found.selection, found.limit.size
        for limit in found.limit.at_each_node() if found.limit.kind == "at_least" else ():
            node = limit.demand.node
            outcome = "has no whole window" if node.is_op(*POOLS) else "fails"
            amount = "nothing" if least == 1 else f"fewer than {least}"
            repair = follow_size.limit_k(facts, node)
            yield (
                selection,
                Problem(
                    f"{node} {outcome} if {selection.node} selects {amount}",
                    node,
                    because=shortage(facts, limit),
                    advice=None if repair else _ADVICE,
                    repair=repair,
                    cause=(selection, least),
                ),
            )


def _emptied(facts: Facts, *op_types: str) -> Iterator[tuple[Node, Selection]]:
    """The nodes with an operand whose size follows a selection that can be empty."""
    for node in facts.nodes_of(*op_types):
        if not node.domain and not is_conditional(node):
            shapes = (facts.demands.formulas.shape(value) or [] for value in node.inputs)
            selection = facts.selections.deciding([size for shape in shapes for size in shape])
            if selection and selection.can_be_empty:
                yield node, selection


def _reshapes(facts: Facts) -> Iterator[tuple[Selection, Problem]]:
    for node, selection in _emptied(facts, "Reshape"):
        empty = facts.selections.at(selection, 0)
        if fault := reshape_fails(facts, node, empty):
            repair = allow_empty.reshape(facts, node, empty)
            yield (
                selection,
                Problem(
                    f"{node} fails if {selection.node} selects nothing",
                    node,
                    because=fault,
                    advice=None if repair else "give it every size, and set allowzero (opset 14)",
                    repair=repair,
                    cause=(selection, 1),
                ),
            )


def _refusals(subject: Subject) -> Iterator[tuple[Selection, Problem]]:
    facts = subject.facts
    for node, selection in _emptied(facts, *OPS):
        empty = facts.selections.at(selection, 0)
        shapes = [
            [size_at(size, empty) for size in facts.demands.formulas.shape(v) or []] for v in node.inputs
        ]
        found = refusal(facts, node, shapes, subject.target.release)
        if found and subject.is_on_cpu(node) is not False:
            yield (
                selection,
                Problem(
                    f"{node} {'crashes' if found.crashes else 'fails'} if {selection.node} selects nothing",
                    node,
                    because=f"its kernel does not take {found.what}",
                    advice=_ADVICE,
                    fixed_in=f"1.{found.fixed_in}" if found.fixed_in else None,
                    cause=(selection, 1),
                ),
            )


RULE = Rule(
    "SHP008",
    "too-few-selected",
    Severity.WARNING,
    __doc__,
    check,
    fixers=(allow_empty.FIXER, follow_size.FIXER),
    vagueness=2,
)
