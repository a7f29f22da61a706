from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts.emptiness import why_empty
from onnxlint.facts.origins import Origin
from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node, Value
from onnxlint.providers.plan import Plan
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.coreml.wording import describe_origin
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, plural, quote

EXPLANATION = explain(
    finds="""
    A tensor with a dynamic dim is an input of a CoreML partition.
    """,
    why="""
    ONNX Runtime hands the dim to Core ML as unbounded. Many such models work, but users report that Apple's
    side then fails to compile ("unbounded dimension"), fails to predict (error code -1) or aborts. None of
    that can be confirmed without a Mac.
    """,
    fix_safety="""
    `fix` pins the dim to the size that you give with `--dim`, and never picks a size itself. That is safe if
    your sizes are fixed. `RequireStaticInputShapes=1` keeps the nodes that see the dim on the CPU instead.

    A size that depends on the data, such as the end of a Slice that an input gives, cannot be pinned: export
    it as a constant, or mask instead of trimming.
    """,
)

_RISK = "users report that Core ML then fails to compile or to predict"
_OPTION = "--ep-option RequireStaticInputShapes=1 keeps the nodes that see a dynamic size on the CPU"


class _Entry(NamedTuple):
    """Where a dynamic size enters a partition."""

    partition: int
    reader: Node
    value: Value
    origin: Origin


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    from_inputs, from_data = [], []
    for entry in _entries(plan):
        if isinstance(entry.origin, InputDim):
            from_inputs.append(entry)
        elif entry.origin != why_empty(plan.view.facts, entry.value):  # that is CML006
            from_data.append(entry)
    if from_inputs:
        yield _problem(plan, from_inputs, "dynamic")
    if from_data:
        yield _problem(plan, from_data, "known only at run time")


def _entries(plan: Plan) -> Iterator[_Entry]:
    facts = plan.view.facts
    for number, partition in enumerate(plan.partitions):
        first_reader = {value: node for node in reversed(partition.nodes) for value in node.reads()}
        for value in partition.inputs:
            if None in (facts.types.shape(value) or ()):
                for origin in facts.origins.of_value(value):
                    yield _Entry(number, first_reader[value], value, origin)


def _problem(plan: Plan, entries: list[_Entry], state: str) -> Problem:
    origins = dict.fromkeys(entry.origin for entry in entries)
    dims = [origin for origin in origins if isinstance(origin, InputDim)]
    what = describe_dims(dims) or listing(describe_origin(plan, origin) for origin in origins)
    verbs = f"are {state} and reach" if len(origins) > 1 else f"is {state} and reaches"
    partitions = {entry.partition for entry in entries}
    reader, value = entries[0].reader, entries[0].value
    tensor = f"{quote(value.name)} {plan.view.facts.shapes.describe(value)}"
    return Problem(
        f"{what} {verbs} {plural(len(partitions), 'CoreML partition')}",
        plan.view.original(reader),
        value.name,
        because=f"{plan.view.label(reader)} takes in {tensor}; {_RISK}",
        advice=_OPTION,
        repair=pin_dims.fewest_pins(plan.view.written, dims) if dims else None,
    )


RULE = Rule(
    "CML001",
    "dynamic-dim-in-partition",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(pin_dims.FIXER,),
    evidence=Evidence.REPORTED,
    eps=("coreml",),
)
