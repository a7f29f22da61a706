"""An input of a CoreML partition can have no elements at run time, and that run fails.

The provider checks each dynamic input before it predicts: "has a dynamic shape but the runtime shape
has zero elements". It happens after NonMaxSuppression, NonZero or Compress when nothing is selected,
as on an image with no objects, and with a cache that starts out empty.

`fix` keeps the nodes that work on such a tensor on the CPU. `RequireStaticInputShapes=1` does too,
along with every other node that sees a dynamic size.
"""

from collections.abc import Iterator

from onnxlint.facts.emptiness import why_empty
from onnxlint.facts.origins import DataDependent
from onnxlint.findings import Severity
from onnxlint.fixers import split_partition
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.text import quote


def check(subject: Subject) -> Iterator[Problem]:
    view = subject.plan.view
    for partition in subject.plan.partitions:
        for value in partition.inputs:
            origin = why_empty(view.facts, value) if None in (view.facts.types.shape(value) or ()) else None
            if origin is None:
                continue
            reader = next(node for node in partition.nodes if value in node.inputs)
            is_selection = isinstance(origin, DataDependent)
            when = (
                f"{view.label(origin.node)} selects nothing"
                if isinstance(origin, DataDependent)
                else f"{origin} is 0"
            )
            written = view.original_value(value)
            yield Problem(
                f"the run fails when {when}",
                view.original(reader),
                value.name,
                because=f"{quote(value.name)} is then empty, and {view.label(reader)} reads it on CoreML",
                repair=split_partition.keep_empty_on_cpu(subject.facts, written) if written else None,
                cause=origin if is_selection else "cache",
            )


RULE = Rule(
    "CML006",
    "empty-partition-input",
    Severity.WARNING,
    __doc__,
    check,
    fixers=(split_partition.FIXER,),
    eps=("coreml",),
)
