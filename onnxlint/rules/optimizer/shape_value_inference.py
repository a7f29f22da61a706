from collections.abc import Iterator
from typing import Literal

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use, Value
from onnxlint.releases import Span, span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    ONNX Runtime's shape inference refuses a valid node, as it garbles a value that comes from a Shape.
    """,
    why="""
    From 1.24 it follows the dims of a static Shape through Gather, Cast and arithmetic. Until 1.28 it makes a
    scalar of a 1-D result with one element, which TopK refuses as `k`. And it always takes such a value for
    int64, which a Range or Resize of another type refuses. Turning optimizations off does not help.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node, which inference does not follow the value
    through.
    """,
)

Followed = Literal["dims", "number"] | None
"""How ONNX Runtime holds a value: as a list of dims, as one number, or not at all."""

_MOST_DEPTH = 6


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for node in facts.nodes_of("TopK"):
        k = node.input(1)
        source = facts.flow.source(k)
        if source and _followed(facts, source) == "number":
            because = f"the 1-D {quote(source.name)}, which comes from a Shape, is taken for a scalar"
            yield _bug(Use(node, 1), because, span(24, 28), needs_optimizer=source is not k)
    for node in facts.nodes_of("Range"):
        if facts.types.dtype(node.output()) != "int64":
            followed = [at for at, value in enumerate(node.inputs) if _followed(facts, value)]
            stored = [value for value in node.inputs if facts.constants.tensor(value) is not None]
            if followed and len(followed) + len(stored) == len(node.inputs):
                yield _mistyped(facts, Use(node, followed[0]))
    for node in facts.nodes_of("Resize"):
        if node.opset >= 11 and _followed(facts, node.input(2)):
            yield _mistyped(facts, Use(node, 2))


def _mistyped(facts: Facts, use: Use) -> Bug:
    name, dtype = use.node.proto.input[use.position], facts.types.dtype(use.node.input(use.position))
    return _bug(use, f"the {dtype} {quote(name)}, which comes from a Shape, is taken for int64", span(24))


def _bug(use: Use, because: str, releases: Span, needs_optimizer: bool = False) -> Bug:
    return Bug(
        use.node,
        "load",
        f"in ONNX Runtime's own shape inference, {because}",
        block_fusion.firm_barrier(use),
        (),
        "basic" if needs_optimizer else "disable",
        releases,
        is_on_any_provider=True,
    )


def _followed(facts: Facts, value: Value | None, depth: int = 0) -> Followed:
    node = value.producer if value else None
    if node is None or node.domain or depth > _MOST_DEPTH:
        return None
    if node.is_op("Shape"):
        return "dims" if _is_static(facts, node) else None
    if not node.is_op("Cast", "Gather", "Squeeze", "Unsqueeze", "Add", "Sub", "Mul", "Div"):
        return None
    first = _followed(facts, node.input(0), depth + 1)
    if first is None:
        return None
    if node.is_op("Add", "Sub", "Mul", "Div"):
        return "number" if first == "number" == _followed(facts, node.input(1), depth + 1) else None
    if node.is_op("Unsqueeze"):
        return "dims" if first == "number" else None
    if first != "dims" or any(
        facts.constants.tensor(operand) is None for operand in node.inputs[1:] if operand
    ):
        return None
    if node.is_op("Cast"):
        return "dims" if node.opset >= 13 else None
    return "number" if facts.types.shape(node.output()) in ((), (1,)) else None


def _is_static(facts: Facts, node: Node) -> bool:
    shape = facts.types.shape(node.input(0))
    dims = shape[node.attribute("start", 0) : node.attribute("end")] if shape else ()
    return bool(dims) and None not in dims


RULE = rule("OPT025", "shape-value-inference", EXPLANATION, find)
