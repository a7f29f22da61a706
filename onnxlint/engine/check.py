"""`check`: the findings in a model or a Python file."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from onnxlint.config.options import flags_to_repeat
from onnxlint.config.settings import Settings
from onnxlint.engine.backing import backing, start_sessions
from onnxlint.engine.files import is_script
from onnxlint.engine.job import Job, label, user_samples
from onnxlint.engine.lint import Linter, to_findings
from onnxlint.engine.partitions import give_caveats
from onnxlint.engine.probe import save_optimized_graphs
from onnxlint.engine.scripts import check_script
from onnxlint.entry_points import plugin_files
from onnxlint.errors import ModelError, UsageError
from onnxlint.fixers import pin_dims
from onnxlint.model import tensors
from onnxlint.model.dims import Pins
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.read import read_model
from onnxlint.reports import CheckReport
from onnxlint.runtime.session import Feeds
from onnxlint.store.cache import Checked
from onnxlint.target import Target


def check_model(job: Job, model: Model, *, probe: bool = False, save_as: Path | None = None) -> CheckReport:
    settings = job.settings(model)
    pinned = pin_dims.assuming(model, settings.pins)
    if save_as:
        save_optimized_graphs(job, pinned, settings.targets, save_as)
    skipped: dict[Target, str] = {}
    if probe:
        linter = Linter(pinned, settings, job.runtimes, probe=True, samples=user_samples(pinned, settings))
    elif settings.static:
        linter = Linter(pinned, settings, job.runtimes)
    else:
        linter = Linter(pinned, settings, job.runtimes, samples=_fitting_samples(job, pinned, settings))
        skipped = start_sessions(job, linter)
    report = report_on(job, linter)
    return replace(report, backing=tuple(backing(linter, t, skipped.get(t)) for t in settings.targets))


def _fitting_samples(job: Job, model: Model, settings: Settings) -> list[Feeds] | None:
    try:
        return user_samples(model, settings)
    except UsageError as error:
        if "inputs" in job.options:
            raise
        # Settings serve many models, and a hook must not fail on those that the inputs are not for.
        job.notify(
            f"{label(model)} is run on made-up inputs, since those of the settings do not fit: {error}"
        )
        return None


def check_file(job: Job, path: Path, *, probe: bool, save_as: Path | None) -> Checked:
    job.held_notices, job.is_repeatable = [], True
    if is_script(path):
        report, files = check_script(job, path), []
    else:
        model = read_model(path)
        report, locations = check_model(job, model, probe=probe, save_as=save_as), _locations(model)
        files = [(model.folder / location).absolute() for location in locations]
        if isinstance(inputs := job.settings(model).inputs, Path):
            files.append(inputs)
            if inputs.is_dir():
                job.is_repeatable = False  # its files may come and go
        if any(tensors.names_outside(model, location) for location in locations):
            job.is_repeatable = False  # the cache would have to read that file
    # What another interpreter answers may change unseen.
    is_repeatable = job.is_repeatable and not any(
        t.python or t.provider.depends_on_environment for t in report.targets
    )
    libraries = [library for target in report.targets for library in target.session.custom_op_libraries]
    return Checked(report, job.held_notices, [*files, *libraries, *plugin_files()] if is_repeatable else None)


def _locations(model: Model) -> list[str]:
    locations = set()
    for tensor in filter(tensors.is_external, all_tensors(model.proto)):
        with suppress(ModelError):  # STR005 reports it, from the model alone
            if (found := tensors.reference(tensor)) and "\0" not in found.location:
                locations.add(found.location)
    return sorted(locations)


def report_on(job: Job, linter: Linter) -> CheckReport:
    settings = linter.settings
    findings = to_findings(linter.find(), settings, linter.facts)
    placements = {}
    for target in settings.targets:
        if plan := linter.subject(target).plan_if_made:
            give_caveats(job, plan)
            placements[target] = plan.placement
    return CheckReport(
        label(linter.facts.model),
        findings,
        settings.targets,
        settings.fail_on,
        _pin_flags(job.pins_for(linter.facts.model)),
        placements,
        flags=flags_to_repeat(job.options),
        has_configured_targets=job.resolver.has_targets,
    )


def _pin_flags(pins: Pins) -> tuple[str, ...]:
    dims = [("--dim", f"{name}={size}") for name, size in pins.dims.items()]
    shapes = [("--shape", f"{name}={'x'.join(map(str, shape))}") for name, shape in pins.shapes.items()]
    values = [("--value", f"{name}={text}") for name, text in pins.values.items()]
    return tuple(part for flag in (*dims, *shapes, *values) for part in flag)
