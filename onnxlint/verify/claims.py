"""What a repair says about itself, for real sessions to refute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Bound:
    """How far an unsafe repair may move the results of its nodes, when they get the original's inputs.

    The two parts add up, and rounding comes on top. `Bound()` allows rounding alone.
    """

    absolute: float = 0.0
    relative: float = 0.0
    """Times the largest finite magnitude in the original's tensor."""


@dataclass(frozen=True)
class HardCase:
    """Inputs on which a rewrite is likely to go wrong. They are tried beside the usual ones."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    """By the name of an input dim."""
    values: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By the name of an input, or of a tensor that the rewritten nodes read. They repeat to fill it."""


@dataclass(frozen=True)
class Witness:
    """Inputs that show the fault. The repaired model must run on them and give finite outputs."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    """By the name of an input dim."""
    fills: Mapping[str, float] = field(default_factory=dict)
    """By the name of an input, the value of all its elements."""


@dataclass(frozen=True)
class Claim:
    """An applied repair. It holds names and no nodes, which would keep each round's graph alive."""

    summary: str
    is_safe: bool = True
    tensors: frozenset[str] = frozenset()
    """The results of the nodes that it changed; none for a change to the whole model."""
    enclosing: frozenset[str] = frozenset()
    """The results of the control flow and the calls around those nodes."""
    bound: Bound | None = None
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    hard_cases: Sequence[HardCase] = ()
    witness: Witness | None = None
    baseline: Mapping[str, int] = field(default_factory=dict)
    cures_non_finite: bool = False
    leaves_provider: bool = False

    @property
    def is_limited(self) -> bool:
        """Whether it is safe, or else names its nodes and how far it may move their results."""
        return self.is_safe or bool(self.tensors and self.bound)
