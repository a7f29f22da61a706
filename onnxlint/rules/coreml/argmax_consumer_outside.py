from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import split_partition
from onnxlint.providers.coreml.building import ARGMAX_FIXED_IN
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.coreml.wording import dims_that_refuse, why_outside
from onnxlint.rules.explanation import explain
from onnxlint.text import for_shell

EXPLANATION = explain(
    finds="""
    CoreML takes an ArgMax whose only consumer is outside its partition, and session creation segfaults.
    """,
    why="""
    Before ONNX Runtime 1.20 the provider looks up that consumer in the partition to see whether it is a Cast,
    and dereferences null (onnxruntime#21227). A dynamic dim often sets this off, by pushing the consumer to
    the CPU: the same model then loads with a static batch and crashes with a dynamic one.
    """,
    fix_safety="""
    Safe. `fix` ends the partition after the ArgMax with nodes that change no value, which keeps the model
    dynamic. Where a dynamic dim is the cause, pinning it cures the crash too.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    for failure in plan.failures:
        if failure.kind != CoreMLFailure.ARGMAX_CONSUMER_OUTSIDE or not failure.node or not failure.value:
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
    EXPLANATION,
    check,
    fixers=(split_partition.FIXER,),
    eps=("coreml",),
    effect="load",
)
