from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, declare_rank, explicit_attributes, split_partition
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.providers.plan import Failure
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The CoreML provider takes a node and then cannot build it, so session creation fails.

    - An output of a partition has a rank that ONNX Runtime cannot infer: "Unable to get shape for output". A
      Squeeze without axes on a dynamic input does this, and so does a GroupNormalization. So does a declared
      shape of another rank than the inferred one: ONNX Runtime then drops both.
    - With MLProgram, a Shape has a `start` or `end` outside the rank. ONNX clamps those; the provider throws.
    - An integer constant does not fit: an MLProgram stores it as int32, and a NeuralNetwork as float.
    - With MLProgram, a Gemm or PRelu has int64 weights, which the provider reads as float16.
    """,
    why="""
    The provider has claimed the node by then, so ONNX Runtime does not give it to the CPU, and there is no
    session.
    """,
    fix_safety="""
    Safe. `fix` declares the rank where the graph proves it, and brings the `start` and `end` of a Shape
    inside the rank. Otherwise it keeps the node on the CPU, with nodes that change no value. That takes opset
    9 or later.
    """,
)

_KINDS = (
    CoreMLFailure.OUTPUT_RANK_UNKNOWN,
    CoreMLFailure.SHAPE_AXIS_OUT_OF_RANGE,
    CoreMLFailure.INTEGER_DOES_NOT_FIT,
    CoreMLFailure.INTEGER_WEIGHTS,
)


def check(subject: Subject) -> Iterator[Problem]:
    view = subject.plan.view
    for failure in subject.plan.failures:
        if failure.kind in _KINDS and failure.node:
            yield Problem(
                f"{view.label(failure.node)} makes session creation fail",
                view.original(failure.node),
                failure.value.name if failure.value else None,
                because=failure.message,
                repair=_repair(subject, failure),
                cause=(failure.kind.value, failure.node.op_type),
            )


def _repair(subject: Subject, failure: Failure) -> Repair | None:
    facts, view = subject.facts, subject.plan.view
    node = view.original(failure.node) if failure.node else None
    if node is None:
        return None
    value = view.original_value(failure.value) if failure.value else None
    direct = None
    if failure.kind == CoreMLFailure.OUTPUT_RANK_UNKNOWN and value:
        direct = declare_rank.declare(facts, value)
    if failure.kind == CoreMLFailure.SHAPE_AXIS_OUT_OF_RANGE:
        direct = explicit_attributes.clamp_shape_range(facts, node)
    return direct or split_partition.keep_on_cpu(facts, node)


RULE = Rule(
    "CML004",
    "partition-cannot-be-built",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(declare_rank.FIXER, explicit_attributes.FIXER, split_partition.FIXER),
    eps=("coreml",),
    effect="load",
)
