"""The vocabulary in which `ops` says what the provider takes. Releases are given as minor numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from onnxlint.facts import Facts
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Shape
from onnxlint.model.graph import Node
from onnxlint.providers.coreml.setup import Setup
from onnxlint.providers.plan import Failure
from onnxlint.providers.refusals import Refusal, RefusalKind
from onnxlint.text import quote

Format = Literal["NeuralNetwork", "MLProgram"]
NEURAL_NETWORK: Format = "NeuralNetwork"
ML_PROGRAM: Format = "MLProgram"
NEVER = 10_000


class Unknown(Exception):
    """The answer depends on something that cannot be read."""


class Fails(Exception):
    """The support check itself brings session creation down."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        self.refusal = Refusal(RefusalKind.OPERANDS, failure.message, failure.kind)


@dataclass(frozen=True)
class Candidate:
    """A node that the provider is asked about."""

    node: Node
    facts: Facts
    setup: Setup
    takes: Callable[[Node], bool]

    @property
    def since(self) -> int:
        """The opset in which this version of the op appeared."""
        signature = signature_of(self.node)
        return signature.since if signature else 1

    @property
    def rank(self) -> int:
        return len(self.shape())

    def has(self, position: int) -> bool:
        return self.node.input(position) is not None

    def name(self, position: int = 0) -> str:
        value = self.node.input(position)
        return quote(value.name if value else "")

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.node.attribute(name, default)

    def dtype(self, position: int = 0) -> str | None:
        return self.facts.types.dtype(self.node.input(position))

    def shape(self, position: int = 0) -> Shape:
        """The general conditions come first and refuse inputs of unknown rank."""
        shape = self.facts.types.shape(self.node.input(position))
        if shape is None:
            raise Unknown(f"input {position} is missing")
        return shape

    def is_static(self, position: int = 0) -> bool:
        return None not in self.shape(position)

    def is_constant(self, position: int) -> bool:
        return self.facts.constants.tensor(self.node.input(position)) is not None

    def is_own_initializer(self, position: int) -> bool:
        """Some builders accept an initializer that a caller may override, but none of an outer graph."""
        value = self.node.input(position)
        if value is None or value.scope is not self.node.scope:
            return False
        return value.initializer is not None or self.is_constant(position)

    def values(self, position: int) -> list[Any]:
        value = self.node.input(position)
        tensor = (
            value.initializer
            if value and value.initializer is not None
            else self.facts.constants.tensor(value)
        )
        array = self.facts.constants.read(tensor)
        if array is None:
            raise Unknown(f"the values of {self.name(position)} cannot be read")
        return list(array.ravel().tolist())

    def unless_constant(self, position: int, role: str) -> str | None:
        """The reason to give if an input is present and computed at run time."""
        if self.has(position) and not self.is_constant(position):
            return f"its {role} {self.name(position)} must be constant"
        return None

    def unless_stored(self, position: int, role: str, *, constant_since: int) -> str | None:
        """For a builder that took any initializer of its own graph before it asked for a constant."""
        if self.setup.minor >= constant_since:
            return self.unless_constant(position, role)
        if position >= len(self.node.inputs) or self.is_own_initializer(position):
            return None
        return f"its {role} {self.name(position)} must be an initializer"

    def unless_static(self) -> str | None:
        return None if self.is_static() else f"its input {self.name()} must have a static shape"

    def unless_type(self, *allowed: str, position: int = 0) -> str | None:
        if self.dtype(position) in allowed:
            return None
        found = self.dtype(position) or "of unknown type"
        return f"its input {self.name(position)} is {found}; {self.setup.format} takes {' or '.join(allowed)}"

    def unless_rank(self, *allowed: int) -> str | None:
        if self.rank in allowed:
            return None
        return f"its input has rank {self.rank}; {self.setup.format} takes {' or '.join(map(str, allowed))}"

    def unless_attribute(self, name: str, default: object, *allowed: object) -> str | None:
        value = self.attribute(name, default)
        return None if value in allowed else f"{name}={value} is not supported by {self.setup.format}"


Check = Callable[[Candidate], str | None]
"""Returns why the node is refused, or None."""


@dataclass(frozen=True)
class Condition:
    check: Check
    kind: RefusalKind
    since: int
    before: int
    only: Format | None

    def applies(self, setup: Setup) -> bool:
        return self.since <= setup.minor < self.before and self.only in (None, setup.format)


@dataclass(frozen=True)
class Builder:
    neural_network: int
    """The first release that builds the op in this format."""
    ml_program: int
    min_opset: int
    has_own_types: bool
    """Whether a condition of its own replaces the general one on the first input's type."""
    is_trivial: bool
    """Whether it is too cheap to be worth a partition without other ops."""

    def first_release(self, *, ml_program: bool) -> int:
        return self.ml_program if ml_program else self.neural_network


BUILDERS: dict[str, Builder] = {}
CONDITIONS: dict[str, list[Condition]] = {}
"""By op type, in the order of their definition; those for every op are under ''."""


def builder(
    *op_types: str,
    neural_network: int = NEVER,
    ml_program: int = NEVER,
    min_opset: int = 1,
    has_own_types: bool = False,
    is_trivial: bool = False,
) -> None:
    BUILDERS.update(
        dict.fromkeys(op_types, Builder(neural_network, ml_program, min_opset, has_own_types, is_trivial))
    )


def condition(
    *op_types: str,
    kind: RefusalKind = RefusalKind.OPERANDS,
    since: int = 0,
    before: int = NEVER,
    only: Format | None = None,
) -> Callable[[Check], Check]:
    """Register a check for these ops, or for every op."""

    def register(check: Check) -> Check:
        for op_type in op_types or [""]:
            CONDITIONS.setdefault(op_type, []).append(Condition(check, kind, since, before, only))
        return check

    return register
