"""What each job returns for one file. Plain data, shared by the API and the reporters."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from onnxlint.errors import OnnxlintError
from onnxlint.findings import Evidence, Finding, Safety, Severity
from onnxlint.platforms import Platform
from onnxlint.target import OptLevel, Target
from onnxlint.text import listing

CLEAR_SHARE = 0.05
_CLEARLY_SLOWER = 1.15
_TIMER_NOISE = 0.0001  # seconds
Outcome = Literal["ok", "error", "crash"]
Verdict = Literal["ok", "load", "run", "crash", "hang", "differs", "unavailable"]
Level = Literal["rules", "loaded", "ran"]


@dataclass(frozen=True)
class Unreadable:
    """A file on which the job could not be done."""

    path: str
    error: str
    kind: type[OnnxlintError] = OnnxlintError


@dataclass(frozen=True)
class Backing:
    """What stood behind the verdict for one target."""

    target: Target
    level: Level
    """The rules alone; session creation too; runs too."""
    ep: str | None = None
    """The provider of the sessions."""
    note: str | None = None
    """Why it went no further than was asked for, or what the runs did not reach."""
    platform: Platform | None = None
    """Where the sessions ran. If it is not the target's, they only stood in for it."""


@dataclass(frozen=True)
class Skipped:
    """Python source that was not looked at."""

    reason: str
    cell: int | None = None
    """Of a notebook; None for the whole file."""

    def __str__(self) -> str:
        what = "the file" if self.cell is None else f"cell {self.cell}"
        return f"{what} was skipped: {self.reason}"


@dataclass(frozen=True)
class CheckReport:
    path: str
    findings: tuple[Finding, ...]
    targets: tuple[Target, ...]
    fail_on: Severity = Severity.ERROR
    pins: tuple[str, ...] = ()
    """The `--dim` and `--shape` arguments that were in force."""
    placements: dict[Target, Placement] = field(default_factory=dict)
    """For the targets whose provider is predicted."""
    baselined: int = 0
    """How many findings a baseline took out."""
    flags: tuple[str, ...] = ()
    """The other arguments that a suggested command needs to do the same, such as `--config FILE`."""
    has_configured_targets: bool = False
    backing: tuple[Backing, ...] = ()
    """One for each target; none for a Python file."""
    skipped: tuple[Skipped, ...] = ()

    @property
    def is_skipped(self) -> bool:
        """Whether nothing in the file was looked at."""
        return any(part.cell is None for part in self.skipped)

    @property
    def ok(self) -> bool:
        """Whether nothing reaches `fail_on`."""
        return not any(finding.severity.reaches(self.fail_on) for finding in self.findings)


@dataclass(frozen=True)
class Placement:
    """How a model is spread over a provider and the CPU. Compute and bytes are estimates, for one run."""

    partitions: int
    nodes_on_provider: int
    nodes: int
    compute_share: float
    """On the provider, from 0 to 1."""
    boundary_bytes: int
    """Copied into and out of the partitions."""
    compute: int
    peak_bytes: int
    """Of activations."""
    weight_bytes: int
    fallbacks: int = 0
    """For a GPU provider, the nodes on the CPU other than shape arithmetic."""

    @property
    def percent(self) -> int:
        """Of the compute. It is 100 only where next to nothing is left."""
        return 100 if self.compute_share >= 0.9995 else min(round(100 * self.compute_share), 99)

    @property
    def is_whole(self) -> bool:
        """Whether nothing can be better."""
        return self.partitions == 1 and not self.fallbacks and self.compute_share >= 1 - CLEAR_SHARE

    def is_better_than(self, other: Placement) -> bool:
        """Clearly more of the compute on the provider, or else fewer partitions."""
        gain = self.compute_share - other.compute_share
        if abs(gain) > CLEAR_SHARE or not (self.partitions and other.partitions):
            return gain > CLEAR_SHARE
        return (self.partitions, self.fallbacks) < (other.partitions, other.fallbacks)


@dataclass(frozen=True)
class Stage:
    """A partition, or the CPU nodes that run between two."""

    partition: int | None
    nodes: int
    compute_share: float
    input_bytes: int


@dataclass(frozen=True)
class PlacedNode:
    name: str
    op_type: str
    partition: int | None
    """None on the CPU."""
    reason: str | None
    scope: str | None = None
    stage: int = 0
    """Its place in the report's `stages`."""
    compute_share: float = 0
    is_added_by_fix: bool = False
    """Whether it only serves to keep other nodes on the CPU."""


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
    placement: Placement
    stages: tuple[Stage, ...] = ()
    """In an order in which they can run."""
    alternative: str | None = None
    """Another setting of the provider that would do better."""
    subgraph_nodes: tuple[PlacedNode, ...] = ()
    causes: tuple[Cause, ...] = ()
    failure: str | None = None
    approximate: str | None = None
    """Why the graph that the provider sees had to be imitated."""
    evidence: Evidence = Evidence.PREDICTED
    not_run: str | None = None
    """For a prediction, why the provider could not be asked."""
    observed_on: str | None = None
    """What was asked in place of the provider."""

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
    kind: str | None = None
    """The same for changes that differ only in their nodes. None where the summary names none."""


@dataclass(frozen=True)
class Speed:
    """The median seconds of one run on a real provider."""

    target: Target
    before: float | None = None
    """None also where the original does not run there."""
    after: float | None = None
    not_measured: str | None = None
    """Why not."""

    @property
    def is_slower(self) -> bool:
        """By more than such a short measurement is off."""
        if self.before is None or self.after is None:
            return False
        return self.after > _CLEARLY_SLOWER * self.before + _TIMER_NOISE


@dataclass(frozen=True)
class Trial:
    """One step of verification."""

    target: Target
    status: Literal["passed", "failed", "not run"]
    detail: str
    largest_difference: float | None = None


@dataclass(frozen=True)
class PlanChange:
    target: Target
    before: Placement
    after: Placement
    alternative: str | None = None
    evidence: Evidence = Evidence.PREDICTED


@dataclass(frozen=True)
class KeptInFloat32:
    reason: str
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Precision:
    """The result of a conversion to float16, or of a repair of one."""

    half_share: float
    """Of the estimated compute, in nodes with float16 types."""
    casts: int
    kept: tuple[KeptInFloat32, ...]
    has_real_inputs: bool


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
    file_bytes: tuple[int, int] | None = None
    """Before and after, with external data."""
    model: Any = field(default=None, repr=False, compare=False)
    """For a model that was given as an object, the result as the same kind of object."""
    speeds: tuple[Speed, ...] = ()
    """One for each target with a provider other than the CPU."""
    precision: Precision | None = None

    @property
    def verified(self) -> bool:
        statuses = {trial.status for trial in self.trials}
        return "passed" in statuses and "failed" not in statuses

    @property
    def ok(self) -> bool:
        return self.failure is None and self.remaining.ok


@dataclass(frozen=True)
class OutputComparison:
    """Over all samples. A figure is None where it has no meaning, as for NaN or another shape."""

    name: str
    agrees: bool
    error: float
    """What the tolerance limits."""
    largest_difference: float | None
    cosine: float | None
    sqnr: float | None
    """In decibels."""
    top1: float | None
    """The share of rows whose largest element is in the same place; of integers, the share that are equal."""
    mismatch: str | None = None


@dataclass(frozen=True)
class TensorComparison:
    """On the worst sample. The errors are norms of the difference, to that of the reference's tensor."""

    node: str
    op_type: str
    tensor: str
    reference_tensor: str
    error: float
    added: float | None
    """The error when its node gets the reference's own values."""


@dataclass(frozen=True)
class FirstFault:
    tensor: TensorComparison
    is_sudden: bool
    """False where the error builds up over many nodes, and only passes the tolerance here."""
    because: str


@dataclass(frozen=True)
class CompareReport:
    path: str
    reference: str
    target: Target
    ran_on: Target
    is_simulated: bool
    """Whether the target's float16 was simulated on the CPU."""
    tolerance: float
    samples: int
    has_real_inputs: bool
    outputs: tuple[OutputComparison, ...]
    tensors: tuple[TensorComparison, ...] = ()
    """Those that both models have, from the inputs to the outputs."""
    first_fault: FirstFault | None = None
    worst_sample: int = 0
    failure: str | None = None
    """How the model fails, where the reference runs."""
    notes: tuple[str, ...] = ()

    @property
    def ranked(self) -> list[TensorComparison]:
        """By the error that each node adds."""
        return sorted((tensor for tensor in self.tensors if tensor.added), key=lambda t: -(t.added or 0))

    @property
    def ok(self) -> bool:
        return self.failure is None and all(output.agrees for output in self.outputs)


@dataclass(frozen=True)
class Cell:
    """How one real session ended."""

    target: Target
    verdict: Verdict
    detail: str
    largest_difference: float | None = None


@dataclass(frozen=True)
class Diagnosis:
    target: Target
    verdict: Verdict
    detail: str
    node: str | None = None
    """The node that fails, or the first that differs."""
    op_type: str | None = None
    tensor: str | None = None
    optimizers: tuple[str, ...] = ()
    """The fewest that cure it when they are disabled."""
    highest_level: OptLevel | None = None
    """The highest optimization level that works; None if none does."""
    code: str | None = None
    """The line of session code that avoids it."""
    is_repeatable: bool = True
    """False where another session did not fail, or failed in another way. No cause is named then."""
    summary: str = ""
    """What happens, in plain words and with the user's nodes."""

    @property
    def cause(self) -> str:
        if not self.is_repeatable:
            return (
                "sessions with the same settings and inputs do not all do it, as with a race between threads"
            )
        if self.optimizers:
            return f"the optimizer {listing(self.optimizers)} does it: the model works with that disabled"
        return (
            f"it works up to the optimization level {self.highest_level}"
            if self.highest_level
            else "it happens with optimizations off too"
        )


@dataclass(frozen=True)
class ProbeReport:
    path: str
    cells: tuple[Cell, ...]
    diagnoses: tuple[Diagnosis, ...]
    control: Target | None
    """What the outputs are compared with."""
    has_real_inputs: bool
    first_nan: str | None = None
    """Where NaN starts, if the control gives it."""
    saved: tuple[Path, ...] = ()
    is_nan_a_fault: bool = False
    """False where made-up inputs may be to blame for it."""
    vote: str | None = None
    """Where the releases give different values: why the control is the one to believe."""
    disagreement: str | None = None
    """The same where nothing settles it. Each release is then its own control."""
    not_reached: tuple[str, ...] = ()
    """The branches and sizes that no run got to."""

    @property
    def ok(self) -> bool:
        is_fine = all(cell.verdict == "ok" for cell in self.cells)
        return is_fine and not self.is_nan_a_fault and not self.disagreement


@dataclass(frozen=True)
class ReduceReport:
    path: str
    target: Target
    failure: str
    optimizers: tuple[str, ...]
    nodes_before: int
    nodes_after: int
    output: Path
    script: Path
    inputs: Path | None
    randomized: tuple[str, ...] = ()
    kept_weights: tuple[str, ...] = ()
    """Those that the failure needs as they are."""

    @property
    def ok(self) -> bool:
        return True


@dataclass(frozen=True)
class Examination:
    subject: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    advice: str | None = None


@dataclass(frozen=True)
class DoctorReport:
    path: str
    """The environment's interpreter."""
    examinations: tuple[Examination, ...]

    @property
    def ok(self) -> bool:
        return all(item.status != "failed" for item in self.examinations)


@dataclass(frozen=True)
class SplitStage:
    model: Path
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: int
    target: Target
    placement: Placement | None = None


@dataclass(frozen=True)
class SplitReport:
    path: str
    stages: tuple[SplitStage, ...]
    trials: tuple[Trial, ...]
    manifest: Path | None = None
    failure: str | None = None

    @property
    def ok(self) -> bool:
        return self.failure is None
