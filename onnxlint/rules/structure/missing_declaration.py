from collections.abc import Iterator

from onnx import GraphProto

from onnxlint.findings import Severity
from onnxlint.fixers import restructure
from onnxlint.model.dims import fed_inputs
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    The model leaves out something that it must declare: its IR version, an opset, or the type of an input.
    """,
    why="""
    Models that are put together by hand do. ONNX Runtime refuses to load them.
    """,
    fix_safety="""
    Safe. `fix` sets the IR version that the opsets need, and imports the domain of a local function. Declare
    a missing opset or type by hand.
    """,
)

_FAILS = ", so the model does not load"


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    proto = facts.model.proto
    if not proto.HasField("ir_version"):
        yield Problem(f"the IR version is missing{_FAILS}", repair=restructure.set_ir_version())
    if not proto.opset_import:
        yield Problem(f"no opset is imported{_FAILS}")
    for node in facts.nodes:
        if node.body and node.domain not in node.scope.opsets:
            message = f"the domain {quote(node.domain)} of {node} is not imported{_FAILS}"
            yield Problem(message, node, repair=restructure.import_domain(node.domain), cause=node.domain)
    for info in fed_inputs(proto.graph):
        if not info.type.WhichOneof("value"):
            yield Problem(f"input {quote(info.name)} has no type{_FAILS}", tensor=info.name)
    graphs = [scope.proto for scope in facts.graph.scopes() if isinstance(scope.proto, GraphProto)]
    for graph in graphs:
        for info in (*graph.input, *graph.output, *graph.value_info):
            tensor_type = info.type.tensor_type
            if tensor_type.HasField("elem_type") and not tensor_type.elem_type:
                yield Problem(
                    f"{quote(info.name)} is declared with no element type{_FAILS}",
                    tensor=info.name,
                    cause="undefined",
                )


RULE = Rule(
    "STR006",
    "missing-declaration",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(restructure.FIXER,),
    is_universal=True,
    effect="load",
)
