"""CoreML takes an ArgMax whose only consumer is outside its partition, and session creation segfaults.

Before ONNX Runtime 1.20 the provider looks up that consumer in the partition to see whether it is a
Cast, and dereferences null (onnxruntime#21227). A dynamic dim often sets this off, by pushing the
consumer to the CPU: the same model then loads with a static batch and crashes with a dynamic one.

Pin the dim, or let `fix` end the partition after the ArgMax, which keeps the model dynamic.
"""

from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import split_partition
from onnxlint.providers.coreml.building import ARGMAX_FIXED_IN
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.coreml.wording import dims_that_refuse, why_outside
from onnxlint.text import for_shell


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for failure in plan.failures:
        if failure.kind != "argmax_consumer_outside" or not failure.node or not failure.value:
            continue
        [consumer], node = failure.value.readers, plan.view.original(failure.node)
        pins = " ".join(for_shell(["--dim", f"{dim.name}=N"]) for dim in dims_that_refuse(plan, consumer))
        yield Problem(
            f"{plan.view.label(failure.node)} crashes session creation (SIGSEGV)",
            node,
            because=f"{why_outside(plan, consumer)}, and it is the ArgMax's only consumer",
            advice=f"if the size is fixed, pinning cures it too: add {pins}" if pins else None,
            repair=split_partition.after_argmax(node) if node and node.is_op("ArgMax") else None,
            fixed_in=f"1.{ARGMAX_FIXED_IN}",
        )


RULE = Rule(
    "CML002",
    "argmax-consumer-outside",
    Severity.ERROR,
    __doc__,
    check,
    fixers=(split_partition.FIXER,),
    eps=("coreml",),
    effect="load",
)
