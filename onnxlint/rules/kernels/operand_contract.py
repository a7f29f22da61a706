from collections.abc import Iterator

from onnxlint.facts.contracts.breaches import breaches, first_breach, may_not_run
from onnxlint.findings import Severity
from onnxlint.fixers import fit_operands, rewrite_for_kernel
from onnxlint.releases import first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels import faults
from onnxlint.rules.placement import if_on_cpu

EXPLANATION = explain(
    finds="""
    An operand or an attribute does not have the shape or the length that the op's kernel demands.

    Examples: the scales of a DequantizeLinear are for another axis, a bias is for another number of filters,
    the zero points of a MatMulNBits are not packed, a cache has other heads than its attention, an axis is
    past the rank, a constant index is out of range, a tree reads a feature that the input lacks.

    Only sizes that are the same in every run count. In a loop body, or in a branch whose condition the graph
    computes, only constants do. In any branch or body the finding is a warning, unless the model does not
    even load.
    """,
    why="""
    onnx's checker lets most of these pass. The session does not load or fails every run; where a release does
    not check, it reads the wrong elements.
    """,
    fix_safety="""
    `fix` tries small changes until the operands fit: an operand loses or gains dims of size 1, is regrouped,
    transposed or repeated, or an attribute gets the value that the weights imply. That is safe where the
    change keeps every element and its order. Whatever picks among readings, such as another axis, needs
    `--unsafe-fixes`.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, release = subject.facts, subject.target.release
    for node, terms, breach in breaches(facts, release):
        outcome = "so the model does not run" if breach.is_checked else "so its results are wrong"
        is_conditional = may_not_run(node) and node not in facts.types.errors
        if is_conditional:
            outcome = "so it fails whenever it is reached"
        problem = Problem(
            f"{node} cannot work on its operands, {outcome}",
            node,
            because=breach.why,
            repair=faults.repair_of(subject, node) or fit_operands.repair(facts, node, terms, release),
            fixed_in=first_after(release, lambda other: first_breach(terms, other) is None),  # noqa: B023
            severity=Severity.WARNING if is_conditional else None,
            cause=(node.op_type, breach.clause, breach.name),
        )
        # The standard binds every provider. For a contrib op, each kernel sets its own terms.
        if node.domain == "com.microsoft" or breach.clause.is_cpu_limit:
            yield from if_on_cpu(subject, problem)
        else:
            yield problem


RULE = Rule(
    "KRN005",
    "operand-contract",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(fit_operands.FIXER, rewrite_for_kernel.FIXER),
    vagueness=1,
)
