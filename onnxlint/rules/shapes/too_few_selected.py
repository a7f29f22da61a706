from collections.abc import Iterator
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.facts.demands import is_conditional
from onnxlint.facts.empty_operands import OPS, refusal, reshape_fails
from onnxlint.facts.formulas import COUNTING_OPS
from onnxlint.facts.needs import POOLS
from onnxlint.facts.selections import Selection
from onnxlint.findings import Severity
from onnxlint.fixers import Repair, allow_empty, follow_size
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.shapes.wording import shortage

EXPLANATION = explain(
    finds="""
    The run fails when a node selects nothing, or less than a later node takes.
    """,
    why="""
    A detector that was traced on a busy image meets an empty one. NonZero, Compress or NonMaxSuppression then
    give a tensor with a size of 0, which most kernels pass on, but not all:

    - Reshape reads a size of 0 as "copy this axis" unless it has `allowzero`, and cannot work out a -1 beside
      it.
    - TopK with a constant k, a constant index, ArgMax and a convolution need something to work on.
    - Some kernels refuse an empty tensor or crash on it, mostly in old releases.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` lets a Reshape take an empty tensor, limits the k of a TopK to the number of
    candidates, and lets a Split into one part pass on its whole input. That is unsafe, since the model then
    gives a result where it failed, and that may not be the one that was meant.

    Where there is no repair, put the later nodes in an If on the count, or append a row that is always there.
    """,
)

_ADVICE = "run it only if enough is selected, in an If, or append rows that are always there"


@dataclass(frozen=True)
class _Shortage:
    node: Node
    selection: Selection
    because: str
    repair: Repair | None = None
    least: int = 1
    outcome: str = "fails"
    fixed_in: str | None = None


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if not facts.nodes_of(*COUNTING_OPS, "ReduceSum"):
        return
    baked = {found.selection for found in facts.selections.limits if found.limit.kind == "fixed"}
    found = [*_too_few(facts), *_reshapes(subject), *_refusals(subject)]
    order = {node: position for position, node in enumerate(facts.nodes)} if found else {}
    # The finding for a selection is that of the first node that needs the most.
    for each in sorted(found, key=lambda each: (-each.least, order[each.node])):
        if each.selection not in baked:
            amount = "nothing" if each.least == 1 else f"fewer than {each.least}"
            yield Problem(
                f"{each.node} {each.outcome} if {each.selection} {amount}",
                each.node,
                because=each.because,
                advice=None if each.repair else _ADVICE,
                repair=each.repair,
                fixed_in=each.fixed_in,
                cause=each.selection,
            )


def _too_few(facts: Facts) -> Iterator[_Shortage]:
    for found in facts.selections.limits:
        if found.limit.kind != "at_least":
            continue
        for limit in found.limit.at_each_node():
            node = limit.demand.node
            outcome = "has no whole window" if node.is_op(*POOLS) else "fails"
            repair = follow_size.whole(limit.demand) or follow_size.limit_k(facts, node)
            yield _Shortage(node, found.selection, shortage(facts, limit), repair, limit.size, outcome)


def _emptied(facts: Facts, *op_types: str) -> Iterator[tuple[Node, Selection]]:
    """The nodes with an operand whose size follows a selection that can be empty."""
    for node in facts.nodes_of(*op_types):
        if not node.domain and not is_conditional(node):
            shapes = (facts.demands.formulas.shape(value) or [] for value in node.inputs)
            selection = facts.selections.deciding([size for shape in shapes for size in shape])
            if selection and selection.can_be_empty:
                yield node, selection


def _reshapes(subject: Subject) -> Iterator[_Shortage]:
    facts, is_optimized = subject.facts, subject.target.session.opt_level != "disable"
    for node, selection in _emptied(facts, "Reshape"):
        empty = facts.selections.at(selection, 0)
        if fault := reshape_fails(facts, node, empty, is_optimized=is_optimized):
            yield _Shortage(node, selection, fault, allow_empty.reshape(facts, node, empty))


def _refusals(subject: Subject) -> Iterator[_Shortage]:
    facts = subject.facts
    for node, selection in _emptied(facts, *OPS):
        found = refusal(facts, node, facts.selections.at(selection, 0), subject.target.release)
        if found and subject.is_on_cpu(node) is not False:
            yield _Shortage(
                node,
                selection,
                f"its kernel does not take {found.what}",
                outcome="crashes" if found.crashes else "fails",
                fixed_in=f"1.{found.fixed_in}" if found.fixed_in else None,
            )


RULE = Rule(
    "SHP008",
    "too-few-selected",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(allow_empty.FIXER, follow_size.FIXER),
    vagueness=2,
)
