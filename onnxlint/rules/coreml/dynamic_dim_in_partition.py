"""A tensor with a dynamic dim is an input of a CoreML partition.

ONNX Runtime hands the dim to Core ML as unbounded. Many such models work, but users report that
Apple's side then fails to compile ("unbounded dimension"), fails to predict (error code -1) or aborts.
None of that can be confirmed without a Mac.

Pin the dim if your sizes are fixed. `RequireStaticInputShapes=1` keeps the nodes that see it on the
CPU instead. A size that depends on the data, such as the end of a Slice that an input gives, cannot be
pinned: export it as a constant, or mask instead of trimming.
"""

from collections.abc import Iterator

from onnxlint.facts.emptiness import why_empty
from onnxlint.facts.origins import Origin
from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import InputDim, describe_dims
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.coreml.wording import describe_origin
from onnxlint.text import listing, plural, quote

_RISK = "users report that Core ML then fails to compile or to predict"
_OPTION = "--ep-option RequireStaticInputShapes=1 keeps the nodes that see a dynamic size on the CPU"


def check(subject: Subject) -> Iterator[Problem]:
    plan, seen = subject.plan, subject.plan.view.facts
    origins: dict[bool, dict[Origin, None]] = {True: {}, False: {}}
    entries: dict[bool, dict[int, tuple[Node, Value]]] = {True: {}, False: {}}
    for number, partition in enumerate(plan.partitions):
        first_reader = {value: node for node in reversed(partition.nodes) for value in node.reads()}
        for value in (v for v in partition.inputs if None in (seen.types.shape(v) or ())):
            for origin in seen.origins.of_value(value):
                can_be_pinned = isinstance(origin, InputDim)
                if can_be_pinned or origin != why_empty(seen, value):  # that is CML006
                    origins[can_be_pinned][origin] = None
                    entries[can_be_pinned].setdefault(number, (first_reader[value], value))
    for can_be_pinned, found in origins.items():
        if not found:
            continue
        reader, value = next(iter(entries[can_be_pinned].values()))
        dims = [origin for origin in found if isinstance(origin, InputDim)]
        what = describe_dims(dims) or listing(describe_origin(plan, origin) for origin in found)
        state = "dynamic" if can_be_pinned else "known only at run time"
        verbs = ("are", "reach") if len(found) > 1 else ("is", "reaches")
        partitions = plural(len(entries[can_be_pinned]), "CoreML partition")
        tensor = f"{quote(value.name)} {seen.shapes.describe(value)}"
        yield Problem(
            f"{what} {verbs[0]} {state} and {verbs[1]} {partitions}",
            plan.view.original(reader),
            value.name,
            because=f"{plan.view.label(reader)} takes in {tensor}; {_RISK}",
            advice=_OPTION,
            repair=pin_dims.suggestion(dims) if dims else None,
        )


RULE = Rule(
    "CML001",
    "dynamic-dim-in-partition",
    Severity.WARNING,
    __doc__,
    check,
    fixers=(pin_dims.FIXER,),
    evidence=Evidence.REPORTED,
    eps=("coreml",),
)
