"""What a check reports. Plain data, shared by the rules, the API and the reporters."""

from dataclasses import dataclass
from enum import StrEnum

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

    @property
    def fingerprint(self) -> str:
        """Baselines store it, so it leaves out what a re-export or a new wording changes."""
        return f"{self.code}/{self.severity}/{self.op_type or ''}".rstrip("/")
