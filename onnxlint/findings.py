"""What a check reports. Plain data, shared by the rules, the API and the reporters."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from onnxlint.target import Target


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"

    @property
    def rank(self) -> int:
        """0 for the gravest."""
        return list(Severity).index(self)

    def reaches(self, threshold: "Severity") -> bool:
        return self.rank <= threshold.rank


class Evidence(StrEnum):
    OBSERVED = "observed"
    """A real session showed it just now."""
    PREDICTED = "predicted"
    """It follows from onnxlint's model of the target."""
    REPORTED = "reported"
    """Users report it in public; it cannot be confirmed here."""


class Safety(StrEnum):
    SAFE = "safe"
    UNSAFE = "unsafe"


@dataclass(frozen=True)
class Fix:
    """What `onnxlint fix` would do about a finding."""

    safety: Safety
    summary: str
    flags: tuple[str, ...] = ()
    """Arguments that `fix` needs besides the target, such as `--dim batch=N`."""


class Place(NamedTuple):
    """Where a finding is, with what lets a baseline know it again under another name."""

    name: str
    """Of the node or tensor. For a finding about a whole file, what it is about."""
    tensor: str = ""
    kind: str = ""
    """The op type, or 'input' or 'tensor'."""
    number: int = 0
    among: int = 0
    """It is the `number`th of `among` of its kind in the model."""
    types: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """The element types that the node reads, and the inputs of the model that it reads."""


class Extent(NamedTuple):
    """How bad a finding is, where that varies. More is worse."""

    what: str
    amount: float


PARTITIONS = "partitions"
COMPUTE_LEFT = "percent of the compute on the CPU"


@dataclass(frozen=True)
class Finding:
    code: str
    name: str
    severity: Severity
    message: str
    evidence: Evidence
    node: str | None = None
    tensor: str | None = None
    scope: str | None = None
    """The subgraphs and functions around the node; None in the main graph."""
    line: int | None = None
    column: int | None = None
    because: str | None = None
    advice: str | None = None
    fixed_in: str | None = None
    """The first ONNX Runtime release without the problem."""
    count: int = 1
    """How many places share this cause; `node` is the first."""
    fix: Fix | None = None
    targets: tuple[Target, ...] = ()
    op_type: str | None = None
    """Of `node`."""
    extent: Extent | None = field(default=None, repr=False)
    places: tuple[Place, ...] = field(default=(), repr=False, compare=False)
    identity: str = field(default="", repr=False, compare=False)
    """Tells it from the file's other findings of the rule, whichever those are."""
    detail: str | None = None
    """ONNX Runtime's own words, for what a session showed."""
    cell: int | None = None
    """In a notebook, from 1 among its cells of every kind; `line` then counts within the cell."""
    file_line: int | None = None
    """In a notebook, the line of its JSON text."""

    @property
    def fingerprint(self) -> str:
        """Its kind, without what a re-export or a new wording changes."""
        return f"{self.code}/{self.severity}/{self.op_type or ''}".rstrip("/")
