"""One node on its way from one version of its op to the next, and the register of such steps."""

from collections.abc import Callable
from dataclasses import dataclass

from onnxlint.facts import Facts
from onnxlint.fixers.spelling import Spelling
from onnxlint.model.graph import Node


@dataclass(frozen=True)
class Step:
    facts: Facts
    node: Node
    spelling: Spelling
    opset: int
    """Where the conversion ends."""
    source: int

    @property
    def is_upward(self) -> bool:
        return self.opset > self.source

    def rank(self, position: int) -> int | None:
        shape = self.facts.shapes.of(self.node.input(position))
        return None if shape is None else len(shape)


Change = Callable[[Step], None]
CHANGES: dict[tuple[str, int], Change] = {}


def at(version: int, *op_types: str) -> Callable[[Change], Change]:
    def register(change: Change) -> Change:
        CHANGES.update({(op_type, version): change for op_type in op_types})
        return change

    return register
