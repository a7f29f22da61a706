from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.demands import is_conditional
from onnxlint.facts.foresight import with_shape
from onnxlint.facts.rank_faults import rank_fault
from onnxlint.facts.shapes import Dim, SymbolicShape
from onnxlint.findings import Severity
from onnxlint.fixers import name_axes
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A Squeeze has no axes, so it also drops a dynamic dim that happens to be 1, and a later node then fails.

    The rule follows the first eight such nodes of a model.
    """,
    why="""
    `x.squeeze()` after a global pool drops the batch when there is one sample, and `mask.nonzero().squeeze()`
    gives a scalar when one element is selected. The nodes after it were traced for the other rank.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` gives the Squeeze the axes whose size is always 1. That is unsafe, since the
    rank of its result changes where a dynamic size is 1. By hand, name the axes: `x.squeeze(-1)`.
    """,
)

_MOST_TRIED = 8  # each has the rest of the graph inferred again


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    squeezes = [node for node in facts.nodes_of("Squeeze") if _has_no_axes(node) and not is_conditional(node)]
    dynamic = [node for node in squeezes if facts.shapes.known(node.input(0)).is_symbolic]
    for node in dynamic[:_MOST_TRIED]:
        if problem := _problem(facts, node):
            yield problem


def _has_no_axes(node: Node) -> bool:
    return not node.domain and node.input(1) is None and "axes" not in node.attributes


def _problem(facts: Facts, squeeze: Node) -> Problem | None:
    data = facts.shapes.expected(squeeze.input(0)) or ()
    usual = tuple(size for size in data if size != 1)
    conditions = {size: text for size in usual if (text := _when_one(facts, size))}
    # A graph that fails at the usual rank is meant for a size of 1.
    if not conditions or _first_fault(facts, squeeze, usual):
        return None
    for dropped, condition in conditions.items():
        if found := _first_fault(facts, squeeze, tuple(size for size in usual if size != dropped)):
            node, fault = found
            shape = facts.shapes.describe(squeeze.input(0))
            return Problem(
                f"{squeeze} drops one more axis if {condition}, and then {node} fails",
                squeeze,
                because=f"with no axes it drops every size of 1 in {shape}; {fault}",
                repair=name_axes.name(squeeze, [axis for axis, size in enumerate(data) if size == 1]),
            )
    return None


def _when_one(facts: Facts, size: Dim) -> str | None:
    if isinstance(size, int):
        return None
    formula = facts.demands.formulas.of_dim(size)
    if dim := facts.shapes.input_symbols.get(str(formula)):
        return f"{dim} is 1"
    selection = facts.selections.deciding([formula])
    return f"{selection} exactly one" if selection and selection.symbol == formula else None


def _first_fault(facts: Facts, squeeze: Node, shape: SymbolicShape) -> tuple[Node, str] | None:
    shapes, reached = with_shape(facts, squeeze, shape)
    # Unlike inference, the kernel of Gemm takes a vector.
    conflicts = {each.node: each.message for each in shapes.conflicts if not each.node.is_op("Gemm")}
    for node in reached:
        if not is_conditional(node) and (fault := rank_fault(node, shapes) or conflicts.get(node)):
            return node, fault
    return None


RULE = Rule(
    "SHP010",
    "squeeze-drops-dim",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(name_axes.FIXER,),
    is_universal=True,
    vagueness=2,
)
