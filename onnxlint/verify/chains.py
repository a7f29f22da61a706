"""Prove the stages of `split` in real sessions: as a chain, they compute what the whole model does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.model.model import Model
from onnxlint.reports import SplitStage, Trial
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.instrument import measurable
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, Outputs, SessionResult, run_session
from onnxlint.target import Target
from onnxlint.text import listing, quote
from onnxlint.verify.compare import worst_of
from onnxlint.verify.judge import Judge
from onnxlint.verify.running import RAN_ON_CPU, Control, find_control, select

_RUNS = 2


@dataclass(frozen=True)
class Link:
    """One stage of the chain."""

    stage: SplitStage
    model: Model
    file: Path
    """It opens as the stage's own will."""


class _Broken(Exception):
    """A stage does not run."""


def judge_of(runtimes: Runtimes, original: Model, facts: Facts, target: Target, feeds: Feeds | None) -> Judge:
    """With the original as the control. `facts` are those of the pinned model."""
    candidates = candidate_feeds(facts) if feeds is None else [feeds]
    model, cpu = measurable(original), target.on_cpu()
    control = find_control(runtimes, model, [cpu.at_level("disable"), cpu], candidates, _RUNS)
    if not isinstance(control, Control):
        cause = control or why_unavailable(runtimes, cpu)
        raise UsageError(
            f"the original does not run ({cause}); repair it first, or give inputs with --inputs"
        )
    return Judge(runtimes, facts, model, control, has_real_inputs=feeds is not None)


def chain_trials(judge: Judge, links: Sequence[Link]) -> list[Trial]:
    """Stops at the first stage that does not run."""
    assert judge.control.target
    target = links[0].stage.target
    trials: list[Trial] = []
    control_runs: list[SessionResult] = []  # each stage's, in the first chain that passed
    for tried in dict.fromkeys([judge.control.target, target.on_cpu(), target]):
        if reason := why_unavailable(judge.runtimes, tried):
            trials.append(Trial(tried, "not run", reason))
            continue
        targets = [link.stage.target if tried == target else tried for link in links]
        try:
            results, outputs = _run_chain(judge, links, targets)
        except _Broken as error:
            return [*trials, Trial(tried, "failed", str(error))]
        difference = worst_of(judge.differences(outputs))
        if difference.is_within(judge.tolerance(tried)):
            detail = f"the chain's outputs match the original's ({difference})"
        elif control_runs and _each_stage_agrees(judge, links, targets, control_runs):
            detail = f"each node matches, and later ones amplify their rounding: {difference}"
        elif control_runs and (noise := judge.noise_like(difference, tried)):
            detail = f"the chain differs ({difference}) like the whole model does on this target ({noise})"
        else:
            detail = f"the chain's outputs differ from the original's ({difference})"
            return [*trials, Trial(tried, "failed", detail, difference.largest)]
        control_runs = control_runs or results
        passed = Trial(tried, "passed", detail, difference.largest)
        trials.append(_with_fallbacks(passed, links, results))
    return trials


def _with_fallbacks(trial: Trial, links: Sequence[Link], results: Sequence[SessionResult]) -> Trial:
    """Says which stages ran on the CPU because their provider takes no node of them."""
    pairs = zip(links, results, strict=True)
    on_cpu = [quote(link.stage.model.name) for link, result in pairs if result.uses_provider is False]
    if not on_cpu:
        return trial
    if not any(result.uses_provider for result in results):
        return Trial(trial.target, "not run", RAN_ON_CPU)
    detail = f"{trial.detail}; the provider takes no node of {listing(on_cpu)}, which ran on the CPU"
    return replace(trial, detail=detail)


def _run_chain(
    judge: Judge, links: Sequence[Link], targets: Sequence[Target]
) -> tuple[list[SessionResult], list[Outputs]]:
    """Each stage's runs, and the model's outputs."""
    runs = [dict(feeds) for feeds in judge.control.result.feeds]  # each gains the outputs of the stages
    results = []
    for link, target in zip(links, targets, strict=True):
        feeds = [select(run, link.stage.inputs) for run in runs]
        result = _run_stage(judge.runtimes, link, target, feeds)
        results.append(result)
        for run, outputs in zip(runs, result.outputs, strict=True):
            # A measurable copy returns odd types under other names.
            run.update(outputs | dict(zip(link.stage.outputs, outputs.values(), strict=True)))
    names = judge.control.result.outputs[0]
    return results, [select(run, names) for run in runs]


def _run_stage(runtimes: Runtimes, link: Link, target: Target, feeds: Sequence[Feeds]) -> SessionResult:
    model = measurable(link.model)
    result = run_session(
        runtimes, link.file, target, feeds if model is link.model else (), may_fall_back=True
    )
    if result.ok and model is not link.model:
        result = run_session(runtimes, model, target, feeds, may_fall_back=True)
    if not result.ok:
        raise _Broken(f"in {quote(link.stage.model.name)}, {result}")
    return result


def _each_stage_agrees(
    judge: Judge, links: Sequence[Link], targets: Sequence[Target], control_runs: Sequence[SessionResult]
) -> bool:
    """When it gets the inputs that it had in the control's chain."""
    for link, target, control_run in zip(links, targets, control_runs, strict=True):
        control = Control(judge.control.target, control_run)
        stage_judge = replace(judge, facts=Facts(link.model), model=measurable(link.model), control=control)
        result = _run_stage(judge.runtimes, link, target, control_run.feeds)
        if not stage_judge.judge(target, result.outputs).is_same:
            return False
    return True
