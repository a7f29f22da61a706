"""`check`: the findings in a model or a Python file."""

from pathlib import Path

from onnxlint.config.settings import Settings
from onnxlint.engine.job import Job, label, user_feeds
from onnxlint.engine.lint import Found, Linter, to_findings
from onnxlint.engine.probe import save_optimized_graphs
from onnxlint.model.dims import with_pins
from onnxlint.model.model import Model
from onnxlint.providers import MODELLED
from onnxlint.providers.plan import Plan
from onnxlint.reports import CheckReport
from onnxlint.rules import Context
from onnxlint.source.script import read_script
from onnxlint.target import PROVIDER_TITLES


def check_model(job: Job, model: Model, *, probe: bool = False, save_as: Path | None = None) -> CheckReport:
    settings = job.settings(model)
    pinned = with_pins(model, settings.pins)
    if save_as:
        save_optimized_graphs(job, pinned, settings.targets, save_as)
    feeds = user_feeds(pinned, settings) if probe else None
    return report_on(job, Linter(pinned, settings, job.runtimes, probe=probe, feeds=feeds))


def report_on(job: Job, linter: Linter) -> CheckReport:
    settings = linter.settings
    findings = to_findings(linter.find(), settings)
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
        _pin_flags(settings),
        placements,
    )


def give_caveats(job: Job, plan: Plan) -> None:
    for caveat in MODELLED[plan.target.ep].caveats(plan.target):
        job.notify(caveat)
    if plan.view.approximate:
        path, provider = label(plan.view.written.model), PROVIDER_TITLES[plan.target.ep]
        job.notify(f"{path}: the {provider} prediction is approximate: {plan.view.approximate}")


def check_script(job: Job, path: Path) -> CheckReport:
    settings, script = job.resolver.settings(path), read_script(path)
    found = [
        Found(rule, problem, target)
        for target in settings.targets
        for rule in settings.rules
        if rule.check_script
        for problem in rule.check_script(script, Context(target, job.runtimes))
    ]
    return CheckReport(str(path), to_findings(found, settings), settings.targets, settings.fail_on)


def _pin_flags(settings: Settings) -> tuple[str, ...]:
    dims = [("--dim", f"{name}={size}") for name, size in settings.pins.dims.items()]
    shapes = [
        ("--shape", f"{name}={'x'.join(map(str, shape))}") for name, shape in settings.pins.shapes.items()
    ]
    return tuple(part for flag in (*dims, *shapes) for part in flag)
