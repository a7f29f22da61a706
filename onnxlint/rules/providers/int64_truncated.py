from collections.abc import Iterator

from onnxlint.facts import dtypes
from onnxlint.findings import Severity
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    OpenVINO and QNN compute int64 as int32, so larger values come out wrong with no error.

    It is a warning where a constant is out of that range and takes part in the arithmetic or reaches an
    output. Otherwise it is one note, since indices and sizes mostly fit. The end of a Slice is fine, and on
    OpenVINO so is the bound of a Min.
    """,
    why="""
    OpenVINO turns a large constant into the largest int32, and QNN keeps its low half.
    """,
    fix_safety="""
    There is no fixer. Hashes, timestamps and 64-bit ids belong in a stage on the CPU.
    """,
)

_CARRYING = (
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Sum",
    "Concat",
    "Where",
    "Equal",
    "Cast",
    "MatMul",
    "Pow",
    "BitwiseAnd",
    "BitwiseXor",
)
_MOST_READ = 2**22


def check(subject: Subject) -> Iterator[Problem]:
    facts, title = subject.facts, subject.target.provider.title
    has_warned = False
    # OpenVINO turns a large constant into the largest int32, and QNN keeps its low half.
    limiting = ("Min", "Mod") if subject.target.ep == "qnn" else ()
    for node in facts.nodes_of(*_CARRYING, *limiting, "Gather"):
        if all(map(facts.flow.is_constant, node.reads())) or _only_bounds(subject, node):
            continue
        operands = node.inputs[:1] if node.op_type == "Gather" else node.inputs
        for value in operands:
            array = facts.flow.constant(value, _MOST_READ) if facts.types.dtype(value) == "int64" else None
            is_taken = node.op_type != "Gather" or subject.target.ep == "openvino"
            if value and array is not None and is_taken and not dtypes.holds_exactly(array, "int32"):
                has_warned = True
                yield Problem(
                    f"{node} gives wrong values on {title}, which truncates int64 to int32",
                    node,
                    value.name,
                    because=f"constant {quote(value.name)} holds {max(array.ravel().tolist(), key=abs)}",
                    cause=value,
                )
    inputs = [
        value
        for value in facts.graph.inputs
        if facts.types.dtype(value) == "int64" and value.initializer is None and value.readers
    ]
    if inputs and not has_warned:
        names = listing(quote(value.name) for value in inputs)
        message = f"{title} truncates int64 to int32, so the values of {names} must stay within 2^31"
        yield Problem(message, tensor=inputs[0].name, severity=Severity.INFO)


def _only_bounds(subject: Subject, node: Node) -> bool:
    uses = subject.facts.flow.uses(node.output())
    return bool(uses) and all(use.node.is_op("Slice") and use.position for use in uses)


RULE = Rule(
    "EP005", "int64-truncated", Severity.WARNING, EXPLANATION, check, eps=("openvino", "qnn"), vagueness=2
)
