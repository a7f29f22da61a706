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
from onnxlint.text import quote
from onnxlint.verify.judge import Judge
from onnxlint.verify.running import Control, find_control

_RUNS = 2


@dataclass(frozen=True)
class Link:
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
    target, trials = links[0].stage.target, []
    assert judge.control.target
    plain: list[SessionResult] = []
    for tried in dict.fromkeys([judge.control.target, target.on_cpu(), target]):
        if reason := why_unavailable(judge.runtimes, tried):
            trials.append(Trial(tried, "not run", reason))
            continue
        targets = [link.stage.target if tried == target else tried for link in links]
        try:
            results, outputs = _run_chain(judge, links, targets)
        except _Broken as error:
            return [*trials, Trial(tried, "failed", str(error))]
        difference = max(judge.differences(outputs), key=lambda each: each.badness)
        if difference.is_within(judge.tolerance(tried)):
            detail = f"the chain's outputs match the original's ({difference})"
        elif plain and _each_stage_agrees(judge, links, targets, plain):
            detail = f"each node matches, and later ones amplify their rounding: {difference}"
        elif plain and (noise := judge.noise_like(difference, tried)):
            detail = f"the chain differs ({difference}) like the whole model does on this target ({noise})"
        else:
            detail = f"the chain's outputs differ from the original's ({difference})"
            return [*trials, Trial(tried, "failed", detail, difference.largest)]
        plain = plain or results
        trials.append(Trial(tried, "passed", detail, difference.largest))
    return trials


def _run_chain(
    judge: Judge, links: Sequence[Link], targets: Sequence[Target]
) -> tuple[list[SessionResult], list[Outputs]]:
    """Each stage's runs, and the model's outputs."""
    values, results = [dict(feeds) for feeds in judge.control.result.feeds], []
    for link, target in zip(links, targets, strict=True):
        feeds = [{name: run[name] for name in link.stage.inputs} for run in values]
        results.append(_run_stage(judge.runtimes, link, target, feeds))
        for run, outputs in zip(values, results[-1].outputs, strict=True):
            # A measurable copy returns odd types under other names.
            run.update(outputs | dict(zip(link.stage.outputs, outputs.values(), strict=True)))
    names = judge.control.result.outputs[0]
    return results, [{name: run[name] for name in names} for run in values]


def _run_stage(runtimes: Runtimes, link: Link, target: Target, feeds: Sequence[Feeds]) -> SessionResult:
    model = measurable(link.model)
    result = run_session(runtimes, link.file, target, feeds if model is link.model else ())
    if result.ok and model is not link.model:
        result = run_session(runtimes, model, target, feeds)
    if not result.ok:
        raise _Broken(f"in {quote(link.stage.model.name)}, {result}")
    return result


def _each_stage_agrees(
    judge: Judge, links: Sequence[Link], targets: Sequence[Target], plain: Sequence[SessionResult]
) -> bool:
    """When it gets the inputs that it had in the control's chain."""
    for link, target, own in zip(links, targets, plain, strict=True):
        control = Control(judge.control.target, own)
        stage = replace(judge, facts=Facts(link.model), model=measurable(link.model), control=control)
        if not stage.judge(target, _run_stage(judge.runtimes, link, target, own.feeds).outputs).is_same:
            return False
    return True
