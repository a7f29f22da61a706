"""What an equivalent form is written against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnxlint.facts import Facts
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array


class NotHere(Exception):
    """The form does not apply to this node."""


def require(condition: object) -> None:
    if not condition:
        raise NotHere


class Site(Builder):
    """A node to replace. Asking for what is not known ends the attempt."""

    def __init__(self, facts: Facts, editor: Editor, node: Node) -> None:
        super().__init__(editor, node)
        self.facts = facts
        self.inputs = list(node.proto.input)
        self.x = self.inputs[0] if self.inputs else ""
        self.dtype = facts.types.dtype(node.input(0)) or "float"

    def get(self, name: str, default: Any = None) -> Any:
        return self.node.attribute(name, default)

    def has(self, position: int) -> bool:
        return self.node.input(position) is not None

    def dims(self, position: int = 0) -> list[int | None]:
        shape = self.facts.types.shape(self.node.input(position))
        if shape is None:
            raise NotHere
        return list(shape)

    @property
    def rank(self) -> int:
        return len(self.dims())

    def shape(self, position: int = 0) -> list[int]:
        return _static(self.dims(position))

    def result_shape(self, position: int = 0) -> list[int]:
        return _static(self.facts.types.shape(self.node.output(position)))

    def axis(self, default: int = 0) -> int:
        require(self.rank)
        return int(self.get("axis", default) % self.rank)

    def array(self, position: int) -> Array:
        array = self.facts.constants.array(self.node.input(position))
        if array is None:
            raise NotHere
        return array

    def listed(self, name: str, position: int, default: Sequence[int] | None = None) -> list[int]:
        """An operand that is an attribute in some opsets and an input in others."""
        given = self.array(position).ravel().tolist() if self.has(position) else self.get(name, default)
        require(given is not None)
        return list(given)

    def is_constant(self, position: int) -> bool:
        return self.facts.constants.tensor(self.node.input(position)) is not None

    def number(self, value: float) -> str:
        return self.constant(value, self.dtype)

    def scaled(self, name: str, factor: float) -> str:
        return name if factor == 1 else self.op("Mul", name, self.number(factor))

    def shifted(self, name: str, offset: float) -> str:
        return self.op("Add", name, self.number(offset))

    def same_op(self, *inputs: str, op_type: str | None = None, **changes: Any) -> str:
        """The node's own op and attributes on other inputs. A change to None drops the attribute."""
        attributes = {name: self.get(name) for name in self.node.attributes} | changes
        return self.op(op_type or self.node.op_type, *inputs, **attributes)


def _static(shape: Sequence[int | None] | None) -> list[int]:
    require(shape is not None and all(shape))
    return [size or 0 for size in shape or ()]


Make = Callable[[Site], str | Sequence[str]]


@dataclass(frozen=True)
class Equivalent:
    make: Make
    """Adds the nodes, and returns the names of the results. Its docstring completes "OP as ..."."""
    is_exact: bool
    looks_back: tuple[str, ...]
    """Ops before the node that the form may read past."""


FORMS: dict[str, list[Equivalent]] = {}
"""By op type, in the order in which they are tried."""


def form(*op_types: str, is_exact: bool = True, looks_back: tuple[str, ...] = ()) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        for op_type in op_types:
            FORMS.setdefault(op_type, []).append(Equivalent(make, is_exact, looks_back))
        return make

    return register
