"""`probe`: real sessions over releases, providers and optimization levels, and the cause of each failure."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from onnxlint.diagnosis.bisect import diagnose
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.diagnosis.not_a_number import find_nan
from onnxlint.diagnosis.vote import vote
from onnxlint.engine.job import Job, label, user_feeds
from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.model.dims import with_pins
from onnxlint.model.model import Model
from onnxlint.reports import Cell, Diagnosis, ProbeReport
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.optimized import save_optimized
from onnxlint.runtime.stored import failure_to_open
from onnxlint.target import OptLevel, Target


def probe_model(job: Job, model: Model, save_as: Path | None = None) -> ProbeReport:
    settings = job.settings(model)
    pinned = with_pins(model, settings.pins)
    targets, levels = _as_run(job, settings.targets), get_args(OptLevel)
    newest_first = sorted(targets, key=lambda target: target.release, reverse=True)
    facts, feeds = Facts(pinned), user_feeds(pinned, settings)
    experiment = Experiment(job.runtimes, facts, newest_first, feeds)
    if experiment.why_not_run:
        job.notify(f"the session is only created: {experiment.why_not_run}")
    votes = vote(
        experiment, [target for target in targets if not why_unavailable(job.runtimes, target.on_cpu())]
    )
    if votes and votes.winners:
        experiment = Experiment(job.runtimes, facts, votes.winners[::-1], feeds)
    is_unsettled = votes is not None and not votes.winners
    cells: list[Cell] = []
    diagnoses: list[Diagnosis] = []
    for target in targets:
        row = [target.at_level(level) for level in levels[: levels.index(target.session.opt_level) + 1]]
        if reason := why_unavailable(job.runtimes, target, pinned):
            cells += [Cell(each, "unavailable", reason) for each in row]
            continue
        if refused := failure_to_open(job.runtimes, model, target):
            cells += [Cell(each, "load", str(refused)) for each in row]
            diagnoses.append(Diagnosis(target, "load", str(refused)))
            continue
        judge = Experiment(job.runtimes, facts, [target], feeds) if is_unsettled else experiment
        seen = {each: judge.observe(each) for each in row}
        cells += [
            Cell(t, s.verdict, str(s), s.difference.largest if s.difference else None)
            for t, s in seen.items()
        ]
        if failing := next((each for each in reversed(row) if not seen[each].ok), None):
            diagnoses += filter(
                None, [diagnose(judge, failing, diagnoses[-1].optimizers if diagnoses else ())]
            )
    if all(cell.verdict == "unavailable" for cell in cells):
        raise SetupError(f"{cells[0].target} was not run: {cells[0].detail}")
    nan = find_nan(experiment)
    return ProbeReport(
        label(model),
        tuple(cells),
        tuple(diagnoses),
        control=experiment.control.target if experiment.control else None,
        has_real_inputs=experiment.has_real_inputs,
        first_nan=str(nan) if nan else None,
        saved=tuple(save_optimized_graphs(job, pinned, targets, save_as)) if save_as else (),
        is_nan_a_fault=nan is not None and nan.severity is not Severity.INFO,
        vote=str(votes) if votes and votes.winners else None,
        disagreement=str(votes) if is_unsettled else None,
        not_reached=tuple(experiment.not_reached),
    )


def _as_run(job: Job, wanted: Sequence[Target]) -> list[Target]:
    """Those that can run here do so on this platform, whatever their own."""
    targets = []
    for target in wanted:
        if target.stand_in and not why_unavailable(job.runtimes, target):
            job.notify(target.stand_in)
            targets.append(target.here())
        else:
            targets.append(target)
    return list(dict.fromkeys(targets))


def save_optimized_graphs(job: Job, model: Model, targets: Sequence[Target], path: Path) -> list[Path]:
    """With several targets, each file has its release and provider in its name."""
    saved = []
    for target in targets:
        if reason := why_unavailable(job.runtimes, target):
            job.notify(f"{target} was not run, and saved no optimized graph: {reason}")
            continue
        output = path.with_stem(f"{path.stem}-{target.release}-{target.ep}") if targets[1:] else path
        result = save_optimized(job.runtimes, model, target, output)
        if result.ok:
            saved.append(output)
            job.notify(f"wrote {output}")
        else:
            job.notify(f"{target} saved no optimized graph: {result}")
    return saved
