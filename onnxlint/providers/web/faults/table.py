"""One known fault of a WebGPU kernel, and the table that holds the tests for them."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from onnxlint.facts import Facts
from onnxlint.model.graph import Node, Value

Effect = Literal["load", "run", "wrong", "shader"]
"""With `shader`, the shader does not compile. JSEP then only logs that, and leaves zeros."""


class Sometimes(NamedTuple):
    because: str
    condition: str
    """The sizes, values or devices on which it shows."""


class Fault(NamedTuple):
    name: str
    """Of its test. The rule finds the repair by it."""
    effect: Effect
    because: str
    condition: str = ""


Test = Callable[[Facts, Node], str | Sometimes | None]


class FaultTable:
    def __init__(self) -> None:
        self._tests: dict[str, list[tuple[Effect, Test]]] = {}

    def add(self, effect: Effect, *op_types: str) -> Callable[[Test], Test]:
        def register(test: Test) -> Test:
            for op_type in op_types:
                self._tests.setdefault(op_type, []).append((effect, test))
            return test

        return register

    def names(self) -> set[str]:
        return {test.__name__ for tests in self._tests.values() for _, test in tests}

    def of(self, facts: Facts, node: Node) -> Iterator[Fault]:
        for effect, test in self._tests.get(node.op_type, ()):
            if found := test(facts, node):
                because, condition = (found, "") if isinstance(found, str) else found
                yield Fault(test.__name__, effect, because, condition)


JSEP = FaultTable()
NATIVE = FaultTable()


def dims(facts: Facts, node: Node, position: int = 0) -> list[int | None]:
    """Empty where the rank is not known."""
    shape = facts.shapes.of(node.input(position)) or facts.types.shape(node.input(position)) or ()
    return [size if isinstance(size, int) else None for size in shape]


def rank(facts: Facts, node: Node, position: int = 0) -> int:
    return len(dims(facts, node, position))


def is_given(node: Node, position: int) -> bool:
    value = node.input(position)
    return value is not None and not value.is_omitted


def is_read(value: Value | None) -> bool:
    return value is not None and bool(value.uses or value.is_output or value.captured_by)
