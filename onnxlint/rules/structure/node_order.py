from collections.abc import Iterator

from onnxlint.findings import Severity
from onnxlint.fixers import restructure
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A node comes before the node that makes its input, or the graph has a cycle.
    """,
    why="""
    ONNX Runtime sorts the main graph itself, so there it is only a note: other tools reject the model. It
    does not load an unsorted subgraph or function, or a cycle.
    """,
    fix_safety="""
    Safe. `fix` sorts the nodes. A cycle has no repair.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    for scope in subject.facts.graph.scopes():
        written = {id(proto): number for number, proto in enumerate(scope.proto.node)}
        if found := _too_early(scope, {node: number for number, node in enumerate(scope.nodes)}):
            yield Problem(
                f"{found[0]} waits for a cycle through {quote(found[1].name)}, so the model does not load",
                found[0],
            )
        elif found := _too_early(scope, {node: written[id(node.proto)] for node in scope.nodes}):
            node, value = found
            is_fatal = scope.owner is not None
            message = f"{node} comes before the node that makes {quote(value.name)}"
            if is_fatal:
                message += ", so the model does not load"
            else:
                message += "; ONNX Runtime accepts that, other tools do not"
            yield Problem(
                message,
                node,
                repair=restructure.sort_nodes(scope),
                severity=None if is_fatal else Severity.INFO,
            )


def _too_early(scope: Scope, places: dict[Node, int]) -> tuple[Node, Value] | None:
    for node in scope.nodes:
        for value in node.reads():
            if (
                value.producer
                and places.get(value.producer, -1) >= places[node]
                and not (value.producer.is_op("Constant") and scope.owner is None)
            ):
                return node, value
    return None


RULE = Rule(
    "STR003",
    "node-order",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(restructure.FIXER,),
    is_universal=True,
    effect="load",
)
