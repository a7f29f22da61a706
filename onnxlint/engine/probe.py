"""`probe`: real sessions over releases, providers and optimization levels, and the cause of each failure."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from onnxlint.diagnosis.bench import Bench
from onnxlint.diagnosis.bisect import diagnose
from onnxlint.engine.job import Job, label, user_feeds
from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.model.dims import with_pins
from onnxlint.model.model import Model
from onnxlint.reports import Cell, Diagnosis, ProbeReport
from onnxlint.runtime.optimized import save_optimized
from onnxlint.runtime.session import why_unavailable
from onnxlint.runtime.stored import failure_to_open
from onnxlint.target import OptLevel, Target
from onnxlint.text import quote


def probe_model(job: Job, model: Model, save_as: Path | None = None) -> ProbeReport:
    settings = job.settings(model)
    pinned = with_pins(model, settings.pins)
    targets, levels = settings.targets, get_args(OptLevel)
    newest_first = sorted(targets, key=lambda target: target.release, reverse=True)
    bench = Bench(job.runtimes, Facts(pinned), newest_first, user_feeds(pinned, settings))
    cells: list[Cell] = []
    diagnoses: list[Diagnosis] = []
    for target in targets:
        row = [target.at_level(level) for level in levels[: levels.index(target.session.opt_level) + 1]]
        if reason := why_unavailable(job.runtimes, target):
            cells += [Cell(each, "unavailable", reason) for each in row]
            continue
        if refused := failure_to_open(job.runtimes, model, target):
            cells += [Cell(each, "load", str(refused)) for each in row]
            diagnoses.append(Diagnosis(target, "load", str(refused)))
            continue
        seen = {each: bench.observe(each) for each in row}
        cells += [
            Cell(t, s.verdict, str(s), s.difference.largest if s.difference else None)
            for t, s in seen.items()
        ]
        if failing := next((each for each in reversed(row) if not seen[each].ok), None):
            diagnoses += filter(
                None, [diagnose(bench, failing, diagnoses[-1].optimizers if diagnoses else ())]
            )
    if all(cell.verdict == "unavailable" for cell in cells):
        raise SetupError(f"{cells[0].target} cannot be run: {cells[0].detail}")
    value = bench.facts.graph.values.get(bench.not_a_number or "")
    return ProbeReport(
        label(model),
        tuple(cells),
        tuple(diagnoses),
        control=bench.control.target if bench.control else None,
        has_real_inputs=bench.has_real_inputs,
        first_nan=str(value.producer or f"input {quote(value.name)}") if value else None,
        saved=tuple(save_optimized_graphs(job, pinned, targets, save_as)) if save_as else (),
    )


def save_optimized_graphs(job: Job, model: Model, targets: Sequence[Target], path: Path) -> list[Path]:
    """With several targets, each file has its release and provider in its name."""
    saved = []
    for target in targets:
        if reason := why_unavailable(job.runtimes, target):
            job.notify(f"{target} was not run, and saved no optimized graph: {reason}")
            continue
        output = path.with_stem(f"{path.stem}-{target.release}-{target.ep}") if targets[1:] else path
        result = save_optimized(job.runtimes, model, target, output)
        saved += [output] * result.ok
        job.notify(f"wrote {output}" if result.ok else f"{target} saved no optimized graph: {result}")
    return saved
