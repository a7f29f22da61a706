from collections.abc import Iterator

from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import quote

EXPLANATION = explain(
    finds="""
    A rotary embedding is asked for a position beyond the end of its cosine and sine caches.

    The positions are constants, or follow from a length that is static or pinned.
    """,
    why="""
    Before 1.25 ONNX Runtime mostly reads past the cache and gives wrong values; from then on the run fails.
    """,
    fix_safety="""
    There is no fixer. Export the model with a cache for the longest sequence.
    """,
)

_MOST_POSITIONS = 2**20


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node in facts.nodes_of("RotaryEmbedding", "GroupQueryAttention"):
        if node.op_type == "GroupQueryAttention" and not node.attribute("do_rotary", 0):
            continue
        cache = _cosine_cache(node)
        shape = facts.shapes.of(cache) or ()
        if cache is None or len(shape) != 2 or not isinstance(rows := shape[0], int):
            continue
        if (last := max(_positions(facts, node), default=0)) >= rows:
            yield Problem(
                f"{node} reads position {last} of a cache with {rows} rows",
                node,
                because=f"{quote(cache.name)} is {facts.shapes.describe(cache)}, so the run fails "
                "or gives wrong values",
                cause=(rows, last),
            )


def _cosine_cache(node: Node) -> Value | None:
    if node.op_type == "GroupQueryAttention":
        return node.input(7)
    return node.input(2 if node.domain else 1)


def _positions(facts: Facts, node: Node) -> Iterator[int]:
    """Positions that every run uses."""

    def largest(position: int) -> list[int]:
        array = facts.flow.constant(node.input(position), _MOST_POSITIONS)
        return [] if array is None or not array.size else [int(array.max())]

    data = facts.shapes.of(node.input(0)) or ()
    length = data[-2] if len(data) > 2 and isinstance(data[-2], int) else 1
    if node.op_type == "GroupQueryAttention":
        yield from (
            largest(9) if node.input(9) else [length - 1, *largest(5), *(total - 1 for total in largest(6))]
        )
    elif not node.domain:
        yield from largest(3)
    else:
        is_offset = facts.shapes.static(node.input(1)) in ((), (1,))
        for position in largest(1):
            yield position + length - 1 if is_offset else position
        yield length - 1


RULE = Rule(
    "ATT002", "position-past-cache", Severity.ERROR, EXPLANATION, check, is_universal=True, vagueness=2
)
