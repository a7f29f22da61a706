from collections.abc import Callable, Iterator
from enum import StrEnum

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, plain_operands
from onnxlint.model.graph import Node
from onnxlint.providers.coreml.failures import CoreMLFailure
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    A node gives its operands in a form that the CoreML provider does not expect, and no session starts.

    | node | form | with | result |
    |---|---|---|---|
    | Max | a single input | MLProgram, from 1.21 | SIGSEGV |
    | Squeeze | axes that are a scalar, not a list | either format | SIGSEGV |
    | Unsqueeze | the same | MLProgram, from 1.21 | SIGSEGV |
    | Split | sizes left out by an empty name | either format | SIGSEGV |
    | Pad | axes left out by an empty name | either format, from 1.26 | an exception |
    """,
    why="""
    The provider reads the missing part without testing that it is there.
    """,
    fix_safety="""
    Safe. Each node has an equal form that the provider builds, and `fix` writes it: `Max(x)` becomes
    `Max(x, x)`, scalar axes become a list of one, and the empty names at the end of the inputs go.
    """,
)

_REPAIRS: dict[StrEnum, Callable[[Node], Repair]] = {
    CoreMLFailure.SINGLE_OPERAND: plain_operands.repeat_operand,
    CoreMLFailure.SCALAR_AXES: plain_operands.axes_as_list,
    CoreMLFailure.EMPTY_LAST_INPUT: plain_operands.drop_empty_names,
}


def check(subject: Subject) -> Iterator[Problem]:
    view = subject.plan.view
    for failure in subject.plan.failures:
        if failure.kind not in _REPAIRS or failure.node is None:
            continue
        node, repair = view.original(failure.node), None
        if node and node.op_type == failure.node.op_type:
            repair = _REPAIRS[failure.kind](node)
        is_crash = failure.outcome == "crash"
        effect = "crashes session creation (SIGSEGV)" if is_crash else "makes session creation fail"
        yield Problem(
            f"{view.label(failure.node)} {effect}",
            node,
            because=failure.message,
            repair=repair,
            cause=(failure.kind.value, failure.node.op_type),
        )


RULE = Rule(
    "CML014",
    "operands-not-handled",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(plain_operands.FIXER,),
    eps=("coreml",),
    effect="load",
)
