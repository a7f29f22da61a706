from collections.abc import Iterator

from onnxlint.facts.formulas import COUNTING_OPS, TOTALLING_OPS
from onnxlint.findings import Severity
from onnxlint.fixers import follow_size
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.shapes.wording import exception, operands

EXPLANATION = explain(
    finds="""
    How much a node selects depends on the data, and a later node works for only one count.

    NonZero, Compress, NonMaxSuppression and Unique select; exporters write `x[mask]` with one of the first
    two. A length that is summed from the data, such as that of predicted durations, counts too. A count that
    may only not exceed some number is a note.
    """,
    why="""
    Tracing records how many boxes or tokens passed a threshold in the example, and writes that number into a
    Split, a Reshape or a constant. The run fails on any input that selects another number.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` takes the size from the tensor. That is unsafe, since it is a guess that the
    constant stood for the count. By hand, export again with the size taken from the tensor. If the count
    really is the same for every input, ignore the rule for that node.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    if not facts.nodes_of(*COUNTING_OPS, *TOTALLING_OPS) or not facts.demands.on_counts:
        return
    for found in facts.selections.limits:
        limit, selection = found.limit, found.selection
        if limit.kind == "at_most":
            condition = f"if {selection} more than {limit.size}"
        elif limit.kind == "fixed" and limit.size:
            counts = f"from {limit.least} to {limit.size}" if limit.least else f"exactly {limit.size}"
            condition = f"unless {selection} {counts}"
        else:
            continue  # a mask is often spread over an axis, so that its count is always a multiple
        for demand in limit.demand.at_each_node():
            because, repair = f"{operands(facts, demand.node)}, and the count depends on the data", None
            if limit.kind == "fixed":
                because += exception(facts, demand)
            if limit.kind == "fixed" and not limit.least:
                baked = facts.selections.at(selection, limit.size)
                repair = follow_size.follow_count(facts, demand, selection.symbol, baked)
            yield Problem(
                f"{demand.node} fails {condition}",
                demand.node,
                because=because,
                repair=repair,
                severity=Severity.INFO if limit.kind == "at_most" else None,
                cause=selection,
            )


RULE = Rule(
    "SHP007",
    "baked-count",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(follow_size.FIXER,),
    is_universal=True,
    vagueness=2,
)
