"""What each job returns for one file. Plain data, shared by the API and the reporters."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from onnxlint.findings import Evidence, Finding, Safety, Severity
from onnxlint.target import Target

Outcome = Literal["ok", "error", "crash"]


@dataclass(frozen=True)
class Unreadable:
    """A file on which the job could not be done."""

    path: str
    error: str


@dataclass(frozen=True)
class CheckReport:
    path: str
    findings: tuple[Finding, ...]
    targets: tuple[Target, ...]
    fail_on: Severity = Severity.ERROR
    pins: tuple[str, ...] = ()
    """The `--dim` and `--shape` arguments that were in force."""

    @property
    def ok(self) -> bool:
        """Whether nothing reaches `fail_on`."""
        return not any(finding.severity.reaches(self.fail_on) for finding in self.findings)


@dataclass(frozen=True)
class PlacedNode:
    name: str
    op_type: str
    partition: int | None
    """None on the CPU."""
    reason: str | None
    scope: str | None = None


@dataclass(frozen=True)
class Cause:
    """Why some nodes stay on the CPU, and what it would give to take that away."""

    message: str
    nodes: tuple[str, ...]
    partitions_without: int
    dims: dict[str, int] = field(default_factory=dict)
    """For dynamic dims, the sizes that the what-if pinned them to."""


@dataclass(frozen=True)
class PartitionReport:
    path: str
    target: Target
    outcome: Outcome
    """How session creation ends on ONNX Runtime's side."""
    partitions: int
    nodes: tuple[PlacedNode, ...]
    subgraph_nodes: tuple[PlacedNode, ...] = ()
    causes: tuple[Cause, ...] = ()
    failure: str | None = None
    approximate: str | None = None
    """Why the graph that the provider sees had to be imitated."""
    evidence: Evidence = Evidence.PREDICTED

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"


@dataclass(frozen=True)
class Change:
    fixer: str
    summary: str
    safety: Safety = Safety.SAFE
    code: str | None = None
    """The rule whose finding it repairs."""
    count: int = 1


@dataclass(frozen=True)
class Trial:
    """One step of verification."""

    target: Target
    status: Literal["passed", "failed", "not run"]
    detail: str
    largest_difference: float | None = None


@dataclass(frozen=True)
class Placement:
    """How a model is spread over a provider and the CPU."""

    partitions: int
    nodes_on_provider: int
    nodes: int


@dataclass(frozen=True)
class PlanChange:
    target: Target
    before: Placement
    after: Placement


@dataclass(frozen=True)
class FixReport:
    path: str
    remaining: CheckReport
    """The findings in the repaired model."""
    changes: tuple[Change, ...] = ()
    trials: tuple[Trial, ...] = ()
    plans: tuple[PlanChange, ...] = ()
    notes: tuple[str, ...] = ()
    failure: str | None = None
    """Why there is no result."""
    output: Path | None = None
    diff: str | None = None
    model: Any = field(default=None, repr=False, compare=False)
    """For a model that was given as an object, the result as the same kind of object."""

    @property
    def verified(self) -> bool:
        statuses = {trial.status for trial in self.trials}
        return "passed" in statuses and "failed" not in statuses

    @property
    def ok(self) -> bool:
        return self.failure is None and self.remaining.ok
