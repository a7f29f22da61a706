from collections.abc import Iterator

from onnxlint.facts.objections import objections, unfit_branch
from onnxlint.findings import Severity
from onnxlint.fixers import take_branch
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    Shape inference refuses a node in a branch of an If, though that branch is not the one that runs.
    """,
    why="""
    PyTorch exports `squeeze` and tests of a rank as an If. Where the sizes are static, or are made so later,
    one branch no longer fits them. ONNX Runtime infers both branches before it looks at the condition, so the
    model does not load.
    """,
    fix_safety="""
    `fix` replaces the If by its other branch. That is safe where the condition follows from constants and
    fixed input sizes, and otherwise needs `--unsafe-fixes`.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node, objection in objections(facts, subject.target.release):
        branch = unfit_branch(facts, node)
        if branch and branch.owner:
            runs = "never runs" if branch in facts.shapes.dead else "is there for other sizes"
            yield Problem(
                f"{node} {runs}, but does not fit its inputs, so the model does not load",
                node,
                because=objection,
                repair=take_branch.without(facts, branch),
                cause=(node.op_type, objection),
            )


RULE = Rule(
    "TYP007",
    "refused-branch",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(take_branch.FIXER,),
    vagueness=1,
    effect="load",
)
