from collections.abc import Iterator

from onnxlint.facts.contracts.breaches import breaches
from onnxlint.findings import Severity
from onnxlint.fixers import cast_around, explicit_attributes, rewrite_for_kernel
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels import faults

EXPLANATION = explain(
    finds="""
    The CPU kernel of an op exists, and rejects these attributes, ranks or types.

    Examples: Conv with both SAME padding and dilation, a pool whose padding is not smaller than its kernel, a
    linear Resize that scales the channels, a recurrent op with `layout=1` or doubles, a zero point for each
    row of a MatMulInteger.
    """,
    why="""
    The session fails to load, fails every run or crashes. Where that depends on a dynamic size or on the
    machine, it is a warning that names the condition.
    """,
    fix_safety="""
    `fix` computes the same in a form that the kernel takes, such as a Pad before the pool or Transposes
    around the recurrent op. Most are safe. It needs `--unsafe-fixes` where the node contradicts itself and
    one reading must be chosen, where doubles become floats, where an integer result may round the other way,
    where an infinity may become NaN, and where a StringNormalizer gets the C locale. Some nodes have no such
    form.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    refused = list(faults.problems(subject, *faults.REFUSALS))
    # Where a node also breaks an operand contract, that rule reports it, with the repair from here.
    breaking = {node for node, *_ in breaches(subject.facts, subject.target.release)} if refused else set()
    return (problem for problem in refused if problem.node not in breaking)


RULE = Rule(
    "KRN004",
    "kernel-limit",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(rewrite_for_kernel.FIXER, explicit_attributes.FIXER, cast_around.FIXER),
    vagueness=1,
)
