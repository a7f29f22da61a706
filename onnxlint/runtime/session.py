"""Create and run one real session, and say how it ended."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from onnxlint.errors import SetupError
from onnxlint.model.model import Model
from onnxlint.model.read import TEXT_FORMATS, read_model
from onnxlint.runtime.error_text import tidy
from onnxlint.runtime.instrument import is_random
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.setup import CPU_NAME
from onnxlint.runtime.staging import stage, stage_in_memory, write_copy
from onnxlint.runtime.worker import Answer, Status
from onnxlint.target import Target

Feeds = dict[str, Any]
Outputs = dict[str, Any]


@dataclass(frozen=True)
class FailedRun:
    """A set of inputs on which a run failed."""

    feeds: Feeds
    message: str
    status: Status = "error"


@dataclass(frozen=True)
class SessionResult:
    status: Status
    stage: Literal["load", "run"]
    """How far the session got."""
    message: str = ""
    outputs: list[Outputs] = field(default_factory=list)
    feeds: list[Feeds] = field(default_factory=list)
    """The sets of inputs that ran, one for each of `outputs`."""
    on_cpu: frozenset[tuple[str, str]] = frozenset()
    """Where the placement was asked for, the name and op of each node on the CPU."""
    uses_provider: bool | None = None
    """None where that was not asked, or the build does not tell."""
    failed_runs: list[FailedRun] = field(default_factory=list)
    """The sets of inputs that were passed over."""
    why_not_started: str | None = None
    """Where the session went on without the provider."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def loaded(self) -> bool:
        return self.stage == "run"

    def __str__(self) -> str:
        if self.ok:
            return "runs"
        subject = "session creation" if self.stage == "load" else "the run"
        verb = {"error": "fails", "crash": "crashes", "hang": "hangs"}[self.status]
        return f"{subject} {verb}: {self.message}"


def run_session(
    runtimes: Runtimes,
    model: Model | Path,
    target: Target,
    feeds: Sequence[Feeds] = (),
    *,
    config: Mapping[str, str] | None = None,
    save_as: Path | None = None,
    enough: int | None = None,
    may_fall_back: bool = False,
) -> SessionResult:
    """Load `model` on exactly this target and run it once for each set of inputs.

    With `enough`, the sets are candidates: those that fail are passed over until that many have run.
    """
    if isinstance(model, Path) and model.suffix.lower() in TEXT_FORMATS:
        model = read_model(model)  # ONNX Runtime opens only binary files
    runtimes.progress(f"running a session on {target}")
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        source, staging = _staged(model, target, Path(scratch))
        settings = _settings(source, target, staging | dict(config or {}), save_as)
        answer = runtimes.ask(target, "session", feeds=list(feeds), enough=enough, **settings)
    setup = target.provider.session_setup(target)
    if answer.results and setup.name not in answer.results[0]["providers"]:
        cause = tidy(answer.results[0]["why"]) or "the session fell back to the CPU"
        return SessionResult("error", "load", f"{setup.name} did not start: {cause}", why_not_started=cause)
    result = _result(answer, feeds)
    if not result.loaded and (lacking := target.provider.why_no_device(result.message + answer.log)):
        raise SetupError(lacking)
    if result.uses_provider is False and not may_fall_back:
        message = f"{setup.name} takes none of the nodes; the session fell back to the CPU"
        return SessionResult("error", "load", message, uses_provider=False)
    skipped_some = any(ran is not fed for ran, fed in zip(result.feeds, feeds, strict=False))
    if result.ok and skipped_some and isinstance(model, Model) and is_random(model):
        # The runs that failed drew numbers too, which a session that skips them would not.
        return run_session(runtimes, model, target, result.feeds, config=config)
    return result


def _staged(model: Model | Path, target: Target, scratch: Path) -> tuple[str | bytes, dict[str, str]]:
    return (str(model.absolute()), {}) if isinstance(model, Path) else stage(model, target, scratch)


def time_session(runtimes: Runtimes, model: Model, target: Target, feeds: Feeds) -> float | None:
    """The median seconds of a run; None if it fails."""
    runtimes.progress(f"timing a session on {target}")
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        source, staging = _staged(model, target, Path(scratch))
        answer = runtimes.ask(target, "timing", feed=feeds, **_settings(source, target, staging, None))
    return float(answer.results[0]["seconds"]) if answer.status == "ok" else None


def create_ahead(runtimes: Runtimes, model: Model, target: Target) -> None:
    """Have the worker create the session that `run_session` will ask for, while the caller goes on."""
    if in_memory := stage_in_memory(model, target.release):
        source, config = in_memory
        runtimes.send_ahead(target, "create_ahead", **_settings(source, target, config, None))


def _settings(
    source: str | bytes, target: Target, config: dict[str, str], save_as: Path | None
) -> dict[str, Any]:
    setup = target.provider.session_setup(target)
    providers = [(setup.name, dict(setup.options))]
    if not setup.is_on_cpu:
        providers.append((CPU_NAME, {}))
    return {
        "model": source,
        "providers": providers,
        "level": target.session.opt_level,
        "disabled_optimizers": target.session.disabled_optimizers,
        "libraries": [str(path) for path in target.session.custom_op_libraries],
        "config": {**setup.config, **config},
        "save_as": save_as and str(save_as.absolute()),
        "placement": not setup.is_on_cpu,
        "placement_from_log": setup.reads_placement_from_log,
        "plugin": asdict(setup.library) if setup.library else None,
    }


def run_reference(
    runtimes: Runtimes, model: Model, feeds: Sequence[Feeds], *, enough: int | None = None
) -> SessionResult:
    """Run the model on onnx's own reference implementation."""
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        path = write_copy(model, Path(scratch))
        return _result(
            runtimes.ask_here("reference", model=str(path), feeds=list(feeds), enough=enough), feeds
        )


def _result(answer: Answer, feeds: Sequence[Feeds]) -> SessionResult:
    tried = answer.results[1:]
    runs = [run for run in tried if "outputs" in run]
    failed_runs = [FailedRun(feeds[run["feed"]], tidy(run["refused"])) for run in tried if "refused" in run]
    outputs, fed = [run["outputs"] for run in runs], [feeds[run["feed"]] for run in runs]
    created = answer.results[0] if answer.results else {}
    on_cpu = frozenset((name, op_type) for name, op_type in created.get("on_cpu", ()))
    stage: Literal["load", "run"] = "run" if answer.results else "load"
    if answer.status in ("crash", "hang") and answer.results and len(tried) < len(feeds):
        failed_runs.append(FailedRun(feeds[len(tried)], answer.detail, answer.status))
    uses_provider = created.get("uses_provider")
    return SessionResult(
        answer.status, stage, tidy(answer.detail), outputs, fed, on_cpu, uses_provider, failed_runs
    )
