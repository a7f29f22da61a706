from collections.abc import Iterator

from onnxlint.facts.types import loop_layout
from onnxlint.findings import Severity
from onnxlint.fixers import restructure
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural, quote

EXPLANATION = explain(
    finds="""
    A branch or loop body returns an outer tensor directly, or has the wrong number of inputs or outputs.
    """,
    why="""
    Removing Identity nodes causes the first: a subgraph must make each of its outputs itself. ONNX Runtime
    refuses to load the model.
    """,
    fix_safety="""
    Safe. `fix` returns an outer tensor through an Identity. A wrong number of inputs or outputs has no
    repair.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for node in subject.facts.nodes_of("If", "Loop", "Scan"):
        for role, scope in node.subgraphs.items():
            for position, value in enumerate(scope.outputs):
                if value.scope is not scope:
                    yield Problem(
                        f"the {role} of {node} returns the outer tensor {quote(value.name)}, so the "
                        "model does not load",
                        node,
                        value.name,
                        repair=restructure.return_a_copy(scope, position),
                        cause="outer",
                    )
            results = len(node.outputs) + (0 if node.op_type == "If" else loop_layout(node).first_result)
            if len(scope.outputs) != results:
                yield Problem(
                    f"the {role} of {node} has {plural(len(scope.outputs), 'output')}, not "
                    f"{results}, so the model does not load",
                    node,
                )
            fed = [value for value in scope.inputs if value.initializer is None]
            given = 0 if node.op_type == "If" else len(node.inputs) - loop_layout(node).skipped
            if given not in (len(fed), len(scope.inputs)):
                yield Problem(
                    f"the {role} of {node} has {plural(len(fed), 'input')}, not {given}, so the "
                    "model does not load",
                    node,
                )


RULE = Rule(
    "STR004",
    "subgraph-interface",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(restructure.FIXER,),
    is_universal=True,
    effect="load",
)
