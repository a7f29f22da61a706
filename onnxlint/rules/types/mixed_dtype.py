from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.facts.dtypes import type_name
from onnxlint.facts.provenance import describe_type_source, type_source
from onnxlint.facts.types import TypeConflict
from onnxlint.findings import Severity
from onnxlint.fixers import insert_casts
from onnxlint.fixers.correct_annotations import TYPED_BY_ATTRIBUTE
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import listing, quote

EXPLANATION = explain(
    finds="""
    Operands that must have the same element type do not.

    The finding says where each operand got its type. Nodes in subgraphs and local functions are checked too,
    those of a function once for each call. If ONNX Runtime gives this error and the rule finds nothing, the
    graph is well typed: see TYP002, and run `onnxlint doctor --import MODULE`.
    """,
    why="""
    Min, Clip, Add, Concat, Where and many other ops bind several inputs to one type parameter. ONNX has no
    implicit conversion, so ONNX Runtime refuses to load the model: "Type parameter (T) of Optype (Min) bound
    to different types". The usual sources are a Python number that the exporter stored as int64 or double, a
    size taken from Shape, and a float16 conversion that missed a constant or a subgraph.
    """,
    fix_safety="""
    `fix` brings the operands to one type, with a Cast or by retyping a constant, as numpy and PyTorch would
    promote. That is safe where every conversion is lossless. Any other repair needs `--unsafe-fixes`, and its
    summary names what may be lost.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    widener = insert_casts.widener_for(facts, subject.target.release)
    for conflict in facts.types.conflicts:
        if conflict.parameter is None or _is_left_over_cast(conflict):
            continue
        repair = insert_casts.unify(facts, conflict, subject.target.release, widener)
        if conflict.presumed and repair is None:
            continue  # it goes away with the conflict before it
        by_type = {operand.dtype: operand.value for operand in reversed(conflict.operands)}
        values = [operand.value for operand in conflict.operands if by_type[operand.dtype] is operand.value]
        names = dict.fromkeys(operand.dtype for operand in conflict.operands)
        yield Problem(
            f"{conflict.node} mixes {listing(names)}, so the model does not load",
            conflict.node,
            because="; ".join(
                f"{quote(v.name)} is {describe_type_source(facts, v)}" for v in dict.fromkeys(values)
            ),
            repair=repair,
            cause=_cause(facts, conflict),
        )


def _is_left_over_cast(conflict: TypeConflict) -> bool:
    """TYP005 names that cause."""
    names = {operand.dtype for operand in conflict.operands}
    return any(
        value.producer
        and value.producer.is_op(*TYPED_BY_ATTRIBUTE)
        and type_name(value.declared) in names - {name}
        for value, name, _ in conflict.operands
    )


def _cause(facts: Facts, conflict: TypeConflict) -> object:
    """Constants that one conversion missed count as one cause, and so does one value that many nodes read."""
    sources = [(operand.dtype, type_source(facts, operand.value)) for operand in conflict.operands]
    if constants := frozenset(name for name, source in sources if facts.constants.tensor(source) is not None):
        return constants, frozenset(name for name, _ in sources)
    return frozenset(sources)


RULE = Rule(
    "TYP001", "mixed-dtype", Severity.ERROR, EXPLANATION, check, fixers=(insert_casts.FIXER,), effect="load"
)
