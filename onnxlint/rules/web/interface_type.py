from collections.abc import Iterator

from onnxlint.facts import Facts, dtypes
from onnxlint.findings import Severity
from onnxlint.fixers import return_tensors
from onnxlint.model.graph import Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.web.builds import is_web
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    An input or output is a sequence, a map or of another type that JavaScript cannot hand over.

    The usual one is the ZipMap with which scikit-learn's classifiers return their probabilities.
    """,
    why="""
    The session is created, and every run fails with "Reading data from non-tensor typed value is not
    supported".
    """,
    fix_safety="""
    It changes the outputs, so it needs `--unsafe-fixes`. A ZipMap gives way to its tensor of scores, and a
    SequenceConstruct to one output for each element. Other types have no repair.
    """,
)

_IN_JAVASCRIPT = (*dtypes.INTEGERS, "float", "float16", "double", "bool", "string", "int4", "uint4")


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    inputs = [value for value in facts.graph.inputs if value.initializer is None]
    for role, verb, values in (("input", "given", inputs), ("output", "read", facts.graph.outputs)):
        for value in values:
            dtype = facts.types.dtype(value) or _container(facts, value)
            is_optional_tensor = dtype and dtype.startswith("optional") and "seq" not in dtype
            if dtype is None or dtype in _IN_JAVASCRIPT or is_optional_tensor:
                continue
            yield Problem(
                f"{role} {quote(value.name)} cannot be {verb} in JavaScript, so every run fails",
                value.producer,
                value.name,
                because=f"onnxruntime-web has no value for the type {dtype}",
                repair=return_tensors.instead_of(facts, value) if role == "output" else None,
            )


def _container(facts: Facts, value: Value) -> str | None:
    proto = facts.types.of(value) or value.declared
    if proto and proto.HasField("sequence_type") and proto.sequence_type.elem_type.HasField("map_type"):
        return "seq(map)"
    return "map" if proto and proto.HasField("map_type") else None


RULE = Rule(
    "WEB007",
    "web-interface-type",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(return_tensors.FIXER,),
    for_providers=is_web,
    vagueness=2,
    effect="run",
)
