from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto

from onnxlint.findings import Severity
from onnxlint.fixers import Repair, restructure
from onnxlint.model.graph import Node, Scope, Use, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    Two nodes of one graph share a name, or a tensor is defined twice.
    """,
    why="""
    Merging or editing graphs by hand causes it, and ONNX Runtime refuses to load the model. It accepts two
    initializers with one name and uses the last, so that is only a note.
    """,
    fix_safety="""
    `fix` renames the later nodes, and a tensor of a subgraph that has the name of an outer one. Those are
    safe. A tensor that one graph defines twice gets a new name, and the nodes after it read that one; since
    that is a guess, it needs `--unsafe-fixes`. Two inputs with one name have no repair.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    places = {node: number for number, node in enumerate(subject.facts.nodes)}
    for scope in subject.facts.graph.scopes():
        yield from _nodes(scope)
        yield from _tensors(scope, places)
        if isinstance(scope.proto, GraphProto):
            for name in _repeated([info.name for info in scope.proto.input]):
                yield Problem(f"two inputs are called {quote(name)}, so the model does not load", tensor=name)
            for name in _repeated([tensor.name for tensor in scope.proto.initializer]):
                message = f"two initializers are called {quote(name)}; ONNX Runtime uses the last"
                yield Problem(message, tensor=name, severity=Severity.INFO, cause="initializers")


def _tensors(scope: Scope, places: dict[Node, int]) -> list[Problem]:
    """A name means its latest definition, up to and including the node that defines it again."""
    by_proto = {id(node.proto): node for node in scope.nodes}
    order = {by_proto[id(proto)]: number for number, proto in enumerate(scope.proto.node)}

    def place(use: Use) -> int:
        return order[
            next(node for node in (use.node, *reversed(use.node.scope.owners)) if node.scope is scope)
        ]

    problems, unclaimed = [], dict[str, list[Use]]()
    for node, number in reversed(order.items()):
        for value in filter(None, node.outputs):
            if first := _earlier(value, places):
                if value.name not in unclaimed:
                    unclaimed[value.name] = sorted(scope.values[value.name].uses, key=place)
                uses = unclaimed[value.name]
                start = bisect_right(uses, number, key=place)
                problems.append(
                    _redefined(value, first, restructure.rename_value(value, first, uses[start:]))
                )
                del uses[start:]
    return problems[::-1]


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _nodes(scope: Scope) -> Iterator[Problem]:
    by_name: dict[str, list[Node]] = {}
    for node in scope.nodes:
        if node.proto.name and not node.is_op("Constant"):  # those become initializers
            by_name.setdefault(node.proto.name, []).append(node)
    for name, nodes in by_name.items():
        if len(nodes) > 1:
            yield Problem(
                f"{len(nodes)} nodes are called {quote(name)}, so the model does not load",
                nodes[1],
                repair=restructure.rename_nodes(nodes[1:]),
                cause="nodes",
            )


def _earlier(value: Value, places: dict[Node, int]) -> Value | None:
    scope = value.scope
    if scope.values[value.name] is not value:
        return scope.values[value.name]
    while scope.outer and scope.owner and not _is_stored(value):
        other = scope.outer.values.get(value.name)
        # A subgraph sees only what is defined before the node that holds it.
        if (
            other
            and not other.is_dangling
            and (not other.producer or places[other.producer] < places[scope.owner])
        ):
            return other
        scope = scope.outer
    return None


def _is_stored(value: Value) -> bool:
    return value.initializer is not None or bool(value.producer and value.producer.is_op("Constant"))


def _redefined(value: Value, first: Value, repair: Repair | None) -> Problem:
    message = f"{quote(value.name)} is defined twice"
    if _is_stored(value) and _is_stored(first):
        return Problem(
            f"{message}; ONNX Runtime uses one",
            value.producer,
            value.name,
            severity=Severity.INFO,
            cause="constants",
        )
    other = f"so does {first.producer}" if first.producer else "it is an input or initializer"
    return Problem(
        f"{message}, so the model does not load",
        value.producer,
        value.name,
        because=f"{value.producer} makes it, and {other}",
        repair=repair,
        cause="tensors",
    )


RULE = Rule(
    "STR001",
    "duplicate-name",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(restructure.FIXER,),
    is_universal=True,
    effect="load",
)
