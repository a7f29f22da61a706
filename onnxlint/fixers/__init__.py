"""Graph rewrites. They know nothing of rules.

A rewrite looks at a model's facts, changes nothing, and returns a `Repair`, or None where it does not apply.
`applying.apply_repairs` is the one step that edits the model.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from onnxlint.facts import Facts
from onnxlint.findings import Safety
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.verify.claims import Bound, Claim, HardCase, Witness

__all__ = [
    "Bound",
    "BuiltInFixer",
    "Fixer",
    "HardCase",
    "ModelRewrite",
    "NodeRewrite",
    "Repair",
    "Witness",
    "safe_if",
]


@dataclass(frozen=True)
class Fixer:
    name: str
    explanation: str | None
    """Markdown; the first paragraph says what it does."""


class BuiltInFixer(Fixer):
    """One of onnxlint's own. An exception in any other is reported as its plugin's fault."""


@dataclass(frozen=True, eq=False)
class Repair:
    fixer: Fixer
    summary: str
    apply: Callable[[Editor], None] | None
    """Edits the model that the nodes belong to. None where it takes `flags` that only the user can give."""
    nodes: Sequence[Node] = ()
    """The nodes that it changes; none for a change to the whole model. Repairs that overlap take turns."""
    safety: Safety = Safety.SAFE
    flags: tuple[str, ...] = ()
    cures_non_finite: bool = False
    """Whether it may change results that were NaN or infinite."""
    is_miscomputed: bool = False
    """Whether the original gives wrong values where the fault applies, and so is no control there."""
    leaves_provider: bool = False
    """Whether it takes nodes off the provider on purpose, so that none may be left there."""
    witness: Witness | None = None
    baseline: Mapping[str, int] = field(default_factory=dict)
    """Sizes of input dims at which the original is right, where it is not at all sizes."""
    part: Hashable = None
    """Where it changes only one part of its nodes, such as one result of an If: repairs of other parts
    need not wait for it."""
    bound: Bound | None = None
    """For an unsafe repair, how far it may move the results of its nodes. None sets no limit."""
    hard_cases: Sequence[HardCase] = ()
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    """Where one bound would be too loose for many nodes: by name, those of the results that move."""
    runs_as_written: bool = False
    """Whether ONNX Runtime computes the faulty model right, so that it is a control despite the error."""

    def claim(self) -> Claim:
        """What verification holds it to."""
        owners = {owner for node in self.nodes for owner in node.scope.owners}
        return Claim(
            self.summary,
            self.safety is Safety.SAFE,
            _results_of(self.nodes),
            _results_of(owners),
            self.bound,
            self.bounds,
            self.hard_cases,
            self.witness,
            self.baseline,
            self.cures_non_finite,
            self.leaves_provider,
        )


NodeRewrite = Callable[[Facts, Node], Repair | None]
ModelRewrite = Callable[[Facts], Repair | None]


def _results_of(nodes: Iterable[Node]) -> frozenset[str]:
    names: set[str] = set()
    for node in nodes:
        names.update(value.name for value in node.outputs if value)
    return frozenset(names)


def safe_if(condition: bool) -> Safety:
    return Safety.SAFE if condition else Safety.UNSAFE
