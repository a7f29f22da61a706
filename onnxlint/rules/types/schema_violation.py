from collections.abc import Iterator

from onnxlint.facts.schemas import signature_of
from onnxlint.facts.violations import form_errors
from onnxlint.findings import Severity
from onnxlint.fixers import conform_node, fit_operands
from onnxlint.model.graph import Node
from onnxlint.releases import Release, first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing

EXPLANATION = explain(
    finds="""
    A node has attributes or inputs that its op does not have at the model's opset.
    """,
    why="""
    Mostly the opset number was changed and the nodes were not: `axes` is an attribute of ReduceMean up to
    opset 17 and an input from 18. For ONNX Runtime's own ops the release decides, as each adds attributes and
    inputs. The model does not load.
    """,
    fix_safety="""
    `fix` spells the node as the opset asks: a constant operand moves between attributes and inputs, and an
    attribute that says nothing new goes. That is safe. A MatMulNBits or GatherBlockQuantized is written in
    standard ops, which needs `--unsafe-fixes` for an `accuracy_level` above 1.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, release = subject.facts, subject.target.release
    for node in facts.nodes:
        signature = signature_of(node, release)
        if signature is None or node.is_op("Constant") or not (errors := form_errors(node, signature)):
            continue
        where = f"at opset {node.opset}" if signature.schema else "in this release"
        yield Problem(
            f"{node} does not fit its schema, so the model does not load",
            node,
            because=f"{where}, {node.op_type} {listing(errors)}",
            repair=conform_node.respell(facts, node, signature)
            or fit_operands.without_contrib_op(facts, node),
            fixed_in=first_after(release, lambda other: _fits(node, other)),  # noqa: B023
            cause=(node.op_type, *errors),
        )


def _fits(node: Node, release: Release) -> bool:
    signature = signature_of(node, release)
    return signature is not None and not form_errors(node, signature)


RULE = Rule(
    "TYP006",
    "schema-violation",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(conform_node.FIXER, fit_operands.FIXER),
    effect="load",
)
