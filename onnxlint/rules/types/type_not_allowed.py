from collections.abc import Iterator
from functools import partial

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.kernels import binding_of
from onnxlint.facts.provenance import describe_type_source
from onnxlint.facts.schemas import Signature, find_signature, signature_of
from onnxlint.facts.violations import forbidden_types
from onnxlint.findings import Safety, Severity
from onnxlint.fixers import Repair, cast_around, cast_operand, convert_opset, fit_operands, widen_integer_op
from onnxlint.model.graph import Node
from onnxlint.ort.kernels import Binding, runs_on_cpu
from onnxlint.releases import Release, first_after
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    An operand has a type that the op does not allow at the model's opset.
    """,
    why="""
    Clip takes integers only from opset 12, CumSum never takes bool, and the scales of a Resize stay float in
    a float16 model. ONNX Runtime refuses to load it: "Type 'tensor(int64)' of input parameter (x) of operator
    (Clip) is invalid".
    """,
    fix_safety="""
    The repair is a lossless Cast, else a later opset, else a narrowing Cast. A quantized op on integers that
    it does not take is spelled out in other ops. A repair that may lose or round values needs
    `--unsafe-fixes`, and so does a conversion that is right only for some inputs. The others are safe.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts, release = subject.facts, subject.target.release
    mixed = {conflict.node for conflict in facts.types.conflicts}
    conversions: dict[object, Repair | None] = {}
    for node in facts.nodes:
        signature = signature_of(node, release)
        if signature is None or node in mixed or not (found := forbidden_types(node, signature, facts.types)):
            continue
        value, name, formal = found[0]
        cause = (node.op_type, formal.name, name)
        repair = fit_operands.without_contrib_op(facts, node) if name == "uint8" else None
        repair = repair or cast_around.retype(facts, node, partial(_runs, node, signature, release=release))
        if repair is None or repair.safety is Safety.UNSAFE:
            if cause not in conversions:
                conversions[cause] = _conversion(facts, node, release)
            repair = conversions[cause] or repair
        repair = repair or widen_integer_op.spell_out(facts, node) or cast_operand.to_wanted(facts, node)
        allowed = [kind for kind in dtypes.BY_WIDTH if kind in signature.allowed(formal.type)]
        takes = listing(allowed or sorted(signature.allowed(formal.type)), limit=8, last="or")
        yield Problem(
            f"{node} does not take {name} as its {quote(formal.name)}, so the model does not load",
            node,
            because=f"at opset {node.opset or 1} it takes {takes}; "
            f"{quote(value.name)} is {describe_type_source(facts, value)}",
            repair=repair,
            fixed_in=first_after(release, lambda other: _is_allowed(facts, node, signature_of(node, other))),  # noqa: B023
            cause=cause,
        )


def _is_allowed(facts: Facts, node: Node, signature: Signature | None) -> bool:
    return signature is not None and not forbidden_types(node, signature, facts.types)


def _runs(node: Node, signature: Signature, bound: Binding, release: Release) -> bool:
    return signature.is_function or runs_on_cpu(node.domain, node.op_type, signature.since, bound, release)


def _conversion(facts: Facts, node: Node, release: Release) -> Repair | None:
    def accepts(opset: int) -> bool:
        signature = find_signature(node.domain, node.op_type, opset)
        if signature is None or not _is_allowed(facts, node, signature):
            return False
        return runs_on_cpu(node.domain, node.op_type, signature.since, binding_of(node, facts.types), release)

    return convert_opset.for_node(facts, node, release, accepts)


RULE = Rule(
    "TYP004",
    "type-not-allowed",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(
        cast_around.FIXER,
        cast_operand.FIXER,
        convert_opset.FIXER,
        fit_operands.FIXER,
        widen_integer_op.FIXER,
    ),
    effect="load",
)
