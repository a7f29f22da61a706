"""Why a provider does not take a node."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnxlint.runtime.session import SessionResult


class RefusalKind(Flag):
    """What `fix` and the reports go by. A refusal that has two cures is of both kinds."""

    OP = auto()
    DTYPE = auto()
    OPSET_TOO_OLD = auto()
    OPSET_TOO_NEW = auto()
    OPSET = OPSET_TOO_OLD | OPSET_TOO_NEW
    DYNAMIC_SHAPE = auto()
    UNKNOWN_RANK = auto()
    HIGH_RANK = auto()
    EXTERNAL_DATA = auto()
    OPERANDS = auto()
    """Any other demand on the node's inputs or attributes."""
    FAULTY_RELEASE = auto()
    """Other releases take the node."""
    IN_SUBGRAPH = auto()
    SMALL_PARTITION = auto()
    """The node itself is fine, and the provider drops its whole partition."""
    BY_DESIGN = auto()
    """The node belongs on the CPU, and splits no partition."""
    KEPT_ON_CPU = auto()
    """`fix` has seen to it that the provider refuses the node."""
    UNEXPLAINED = auto()
    """A real provider left the node, and gives no reasons."""


@dataclass(frozen=True)
class Refusal:
    kind: RefusalKind
    reason: str
    """For the user, as in "its input has rank 6, above 5"."""
    condition: Hashable = None
    """Tells apart the refusals of one kind that are not one cause."""
    is_certain: bool = True


BY_DESIGN = Refusal(
    RefusalKind.BY_DESIGN, "it is shape arithmetic, which ONNX Runtime keeps on the CPU by design"
)


@dataclass(frozen=True)
class Observed:
    """What a real provider said of a model."""

    reasons: Mapping[str, str]
    """By the name of each node that it refuses."""
    session: "SessionResult | None" = None
    """Where it placed the nodes. Without one, the reasons are the whole placement."""
    source: str | None = None
    """What was asked in place of a session."""
