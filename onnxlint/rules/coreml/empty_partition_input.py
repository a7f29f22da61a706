from collections.abc import Iterator

from onnxlint.facts.emptiness import why_empty
from onnxlint.facts.origins import DataDependent
from onnxlint.findings import Severity
from onnxlint.fixers import Witness, split_partition
from onnxlint.model.dims import InputDim
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    An input of a CoreML partition can have no elements at run time, and that run fails.
    """,
    why="""
    The provider checks each dynamic input before it predicts: "has a dynamic shape but the runtime shape has
    zero elements". It happens after NonMaxSuppression, NonZero or Compress when nothing is selected, as on an
    image with no objects, and with a cache that starts out empty.
    """,
    fix_safety="""
    Safe. `fix` keeps the nodes that work on such a tensor on the CPU, with nodes that change no value. That
    takes opset 9 or later. `RequireStaticInputShapes=1` keeps them there too, along with every other node
    that sees a dynamic size.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    view = subject.plan.view
    for partition in subject.plan.partitions:
        # What the partition makes of an empty input must leave it too, or that becomes the next input.
        empty = {
            v: why_empty(view.facts, v) for v in partition.inputs if None in (view.facts.types.shape(v) or ())
        }
        for reader in partition.nodes:
            value = next((value for value in reader.reads() if empty.get(value)), None)
            if value is None or (origin := empty[value]) is None:
                continue
            empty |= {output: why_empty(view.facts, output) for output in reader.outputs if output}
            if isinstance(origin, DataDependent):
                when, cause, witness = f"{view.label(origin.node)} selects nothing", origin.node.op_type, None
            else:
                assert isinstance(origin, InputDim)
                when, cause, witness = f"{origin} is 0", "cache", Witness(sizes={origin.name: 0})
            node = view.original(reader)
            yield Problem(
                f"the run fails when {when}",
                node,
                value.name,
                because=f"{quote(value.name)} is then empty, and {view.label(reader)} reads it on CoreML",
                repair=split_partition.keep_on_cpu(subject.facts, node, witness) if node else None,
                cause=cause,
            )


RULE = Rule(
    "CML006",
    "empty-partition-input",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(split_partition.FIXER,),
    eps=("coreml",),
)
