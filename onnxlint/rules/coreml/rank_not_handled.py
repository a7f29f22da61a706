from collections.abc import Iterator

from onnxlint.fixers import rewrite_for_provider
from onnxlint.fixers.equivalents.ranks import matmul_of_vector
from onnxlint.fixers.forms import Form
from onnxlint.model.graph import Node
from onnxlint.rules import Problem, Subject
from onnxlint.rules.coreml.reported import rule, taken
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The provider takes a node at a rank that users report Core ML to fail on.
    """,
    why="""
    - InstanceNormalization at rank 5 in an MLProgram does not compile: "x has invalid rank 5".
    - MatMul with one vector in an MLProgram fails to run before 1.19, which leaves it on the CPU.
    - Flatten with an axis other than 1 gives the wrong shape in a NeuralNetwork before 1.16.
    """,
    fix_safety="""
    Safe. `fix` runs the InstanceNormalization at rank 4, or as ReduceMean and arithmetic where its sizes are
    dynamic. It gives the MatMul a matrix for its vector, and writes the Flatten as a Reshape. There is no
    repair where the sizes that a form needs do not follow from the model's inputs.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    minor, view = subject.target.release.minor, subject.plan.view

    def rank(node: Node, position: int = 0) -> int:
        return len(view.facts.types.shape(node.input(position)) or ())

    def problem(
        node: Node, original: Node | None, what: str, report: str, form: Form, fixed_in: str | None = None
    ) -> Problem:
        repair = rewrite_for_provider.rewritten(subject.facts, original, form) if original else None
        return Problem(
            f"{view.label(node)} {what}",
            original,
            because=f"users report {report}",
            repair=repair,
            fixed_in=fixed_in,
            cause=what,
        )

    for node, original in taken(subject, "InstanceNormalization", ml_program=True):
        if rank(node) == 5:
            yield problem(
                node,
                original,
                "has rank 5, and may not compile",
                '"x has invalid rank 5, expected [3, 4]"',
                rewrite_for_provider.norm_at_rank_4,
            )
    for node, original in taken(subject, "MatMul", ml_program=True):
        if (rank(node) == 1) != (rank(node, 1) == 1):
            yield problem(
                node,
                original,
                "multiplies a vector, and may fail to run",
                "that Core ML's matmul is broken for one 1-D operand",
                matmul_of_vector,
                "1.19",
            )
    for node, original in taken(subject, "Flatten", ml_program=False):
        if minor < 16 and node.attribute("axis", 1) != 1:
            yield problem(
                node,
                original,
                "may give the wrong shape",
                "that its axis is ignored",
                rewrite_for_provider.flatten_as_reshape,
                "1.16",
            )


RULE = rule("CML009", "rank-not-handled", EXPLANATION, check, rewrite_for_provider.FIXER)
