"""Choose the targets on which a real session backs `check`, and say afterwards how far each one got."""

from collections.abc import Sequence
from dataclasses import replace

from onnxlint.diagnosis.budget import why_not_load
from onnxlint.engine.job import Job
from onnxlint.engine.lint import SESSION_RULES, STOPS_AT_IGNORED, Linter
from onnxlint.errors import ModelError, SetupError
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.platforms import this_platform
from onnxlint.precision.trial import computes_in_half
from onnxlint.releases import NEWEST
from onnxlint.reports import Backing, Trial
from onnxlint.rules import Rule
from onnxlint.rules.numerics import half_fault, half_not_proven
from onnxlint.rules.sessions.relevance import why_failure_says_nothing
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.session import create_ahead
from onnxlint.target import Target
from onnxlint.text import listing, quote

_HALF_RULES = (half_fault.RULE, half_not_proven.RULE)


def start_sessions(job: Job, linter: Linter) -> dict[Target, str]:
    """Have the worker create the first session while the rules run. Returns why a target gets none."""
    settings = linter.settings
    if not (_is_selected(linter, SESSION_RULES) or _needs_half_runs(linter)):
        return {}
    chosen = _oldest_and_newest(settings.targets)
    if reason := _why_data_is_out_of_reach(linter.facts.model) or why_not_load(linter.facts):
        return dict.fromkeys(chosen, reason)
    skipped = {}
    for target in chosen:
        try:
            job.runtimes.build(target.on_cpu())
        except SetupError as error:
            skipped[target] = str(error)
            job.is_repeatable = False  # it may be there next time
    usable = [target for target in chosen if target not in skipped]
    try:
        if usable:
            create_ahead(job.runtimes, measurable(linter.facts.model), usable[0].on_cpu())
    except ModelError as error:
        return dict.fromkeys(chosen, str(error))
    linter.with_sessions = usable
    return skipped


def _is_selected(linter: Linter, rules: Sequence[Rule]) -> bool:
    return any(rule in linter.settings.rules for rule in rules)


def _needs_half_runs(linter: Linter) -> bool:
    targets = linter.settings.targets
    return _is_selected(linter, _HALF_RULES) and any(computes_in_half(linter.facts, t) for t in targets)


def _why_data_is_out_of_reach(model: Model) -> str | None:
    try:
        for location in tensors.data_locations(model):
            if not tensors.file_of(model, location).is_file():
                return f"the external data file {quote(location)} is missing"
    except ModelError as error:
        return str(error)
    return None


def _oldest_and_newest(targets: Sequence[Target]) -> list[Target]:
    """Of each provider and its settings."""
    ranges: dict[Target, list[Target]] = {}
    for target in sorted(targets, key=lambda target: target.release):
        ranges.setdefault(replace(target, release=NEWEST), []).append(target)
    ends = {target for alike in ranges.values() for target in (alike[0], alike[-1])}
    return [target for target in targets if target in ends]


def backing(linter: Linter, target: Target, why_skipped: str | None) -> Backing:
    reached = _how_far(linter, target, why_skipped)
    return reached if reached.level == "rules" else replace(reached, platform=this_platform())


def _how_far(linter: Linter, target: Target, why_skipped: str | None) -> Backing:
    subject = linter.subject(target)
    session = subject.session if subject.has_session else None
    if session is None:
        return Backing(target, "rules", note=why_skipped)
    ep, experiment = subject.probed_target.ep, subject.experiment
    if target in linter.stopped_at_ignored:
        return Backing(target, "loaded", ep, STOPS_AT_IGNORED)
    if reason := why_failure_says_nothing(subject):
        return (
            Backing(target, "loaded", ep, reason) if session.loaded else Backing(target, "rules", note=reason)
        )
    if experiment.why_not_run and session.loaded:
        return Backing(target, "loaded", ep, experiment.why_not_run)
    if not session.loaded or not (session.outputs or experiment.control or experiment.has_real_inputs):
        return Backing(target, "loaded", ep)
    if experiment.control is None and session.ok:
        return Backing(target, "ran", ep, "not with optimizations off, so no values were compared")
    if experiment.not_reached:
        return Backing(target, "ran", ep, f"no run reached {listing(experiment.not_reached)}")
    return Backing(target, "ran", ep)


def as_run_here(trials: Sequence[Trial]) -> tuple[Trial, ...]:
    """A session proves something of this machine only, whatever the target's platform."""
    ran = [
        trial if trial.status == "not run" else replace(trial, target=trial.target.here()) for trial in trials
    ]
    return tuple(dict.fromkeys(ran))


def stand_ins(targets: Sequence[Target]) -> list[str]:
    return list(dict.fromkeys(target.stand_in for target in targets if target.stand_in))
