from collections.abc import Iterator

from onnx import GraphProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.provenance import describe_type_source
from onnxlint.facts.types import shape_of
from onnxlint.findings import Severity
from onnxlint.fixers import correct_annotations
from onnxlint.model.graph import Scope, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A tensor is declared with another type than it has.
    """,
    why="""
    Float16 conversion and hand edits leave these behind: a Cast that still goes to float, an output or a
    `value_info` with the old type, an input that no longer matches its initializer. ONNX Runtime refuses to
    load the model. It ignores the annotation of a constant, an input or a value inside a function, so a stale
    one there is only a note.
    """,
    fix_safety="""
    `fix` corrects the annotation, or keeps the declared type by a Cast where an output or the readers expect
    it. That is safe where the Cast loses nothing. Otherwise it needs `--unsafe-fixes`, as does declaring an
    input as its initializer is.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for scope in facts.graph.scopes():
        for value in scope.values.values():
            if value.is_input and value.initializer is not None:
                yield from _default(value)
            elif value.declared is not None:
                yield from _annotated(facts, value)
        yield from _outer_annotations(facts, scope)


def _annotated(facts: Facts, value: Value) -> Iterator[Problem]:
    declared, actual = dtypes.type_name(value.declared), facts.types.certain_dtype(value)
    node = value.producer
    if declared is None or actual is None or actual == declared:
        return
    if node and node.body and facts.flow.source(value) is value:
        return
    message = f"{quote(value.name)} is declared as {declared} but is {actual}"
    if node is None or node.is_op("Constant") or value.scope.is_in_function:
        yield Problem(
            f"{message}; ONNX Runtime ignores that", node, value.name, severity=Severity.INFO, cause="ignored"
        )
        return
    yield Problem(
        f"{message}, so the model does not load",
        node,
        value.name,
        because=f"it is {describe_type_source(facts, value)}",
        repair=correct_annotations.correct_type(facts, value, declared, actual),
        cause=(declared, actual, node.is_op("Cast")),
    )


def _default(value: Value) -> Iterator[Problem]:
    tensor = value.initializer
    assert tensor is not None
    declared, actual = dtypes.type_name(value.declared), dtypes.name_of(tensor.data_type)
    shape = shape_of(value.declared)
    if declared not in (None, actual):
        difference = f"{declared} but its initializer is {actual}"
    elif shape is not None and (
        len(shape) != len(tensor.dims)
        or any(a not in (None, b) for a, b in zip(shape, tensor.dims, strict=True))
    ):
        difference = f"{list(shape)} but its initializer is {list(tensor.dims)}"
    else:
        return
    yield Problem(
        f"input {quote(value.name)} is declared as {difference}, so the model does not load",
        tensor=value.name,
        repair=correct_annotations.declare_like_default(value),
        cause=(declared, actual),
    )


def _outer_annotations(facts: Facts, scope: Scope) -> Iterator[Problem]:
    if scope.owner is None or not isinstance(scope.proto, GraphProto):
        return
    outer = {value.name: value for value in scope.owner.captures}
    for info in scope.proto.value_info:
        if info.name in scope.values:
            continue
        declared, actual = dtypes.type_name(info.type), facts.types.certain_dtype(outer.get(info.name))
        if declared and actual and declared != actual:
            yield Problem(
                f"{scope.path} declares {quote(info.name)} as {declared} but it is {actual}, so the "
                "model does not load",
                scope.owner,
                info.name,
                repair=correct_annotations.forget_in(scope, info.name),
            )


RULE = Rule(
    "TYP005",
    "stale-type-annotation",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(correct_annotations.FIXER,),
    is_universal=True,
    effect="load",
)
