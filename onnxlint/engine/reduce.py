"""`reduce`: the smallest model that still fails in the same way, with a script that shows it."""

import io
from pathlib import Path

import numpy as np

from onnxlint.diagnosis import reproduction
from onnxlint.diagnosis.bisect import diagnose
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.diagnosis.shrink import Shrinker
from onnxlint.engine.job import Job, label, user_feeds
from onnxlint.errors import SetupError, UsageError
from onnxlint.facts import Facts
from onnxlint.model import tensors
from onnxlint.model.dims import with_pins
from onnxlint.model.model import Model
from onnxlint.model.save import require_apart, serialize, write_whole
from onnxlint.reports import ReduceReport
from onnxlint.runtime.availability import why_unavailable
from onnxlint.verify.compare import tolerance_when_optimized


def reduce_model(job: Job, model: Model, output: Path, *, random_weights: bool = False) -> ReduceReport:
    settings = job.settings(model)
    if len(settings.targets) > 1:
        raise UsageError("reduce takes one provider and one release at a time")
    script = output.with_name(f"{output.stem}_repro.py")
    inputs_file = output.with_name(f"{output.stem}_inputs.npz")
    require_apart([output, script, inputs_file], model, settings.inputs)
    [target], facts = settings.targets, Facts(with_pins(model, settings.pins))
    if reason := why_unavailable(job.runtimes, target):
        raise SetupError(f"reduce needs real sessions, and {target} cannot be run: {reason}")
    experiment = Experiment(job.runtimes, facts, [target], user_feeds(facts.model, settings))
    diagnosis = diagnose(experiment, target)
    if diagnosis is None:
        hint = (
            ""
            if experiment.has_real_inputs
            else "; if it fails on some inputs only, give those with --inputs"
        )
        raise UsageError(f"the model does not fail on {target}, so there is nothing to reduce{hint}")
    shrinker = Shrinker(experiment, target, diagnosis.optimizers)
    shrinker.shrink()
    replaced, kept = shrinker.randomize_weights() if random_weights else ([], [])
    small, seen = shrinker.model, shrinker.observation
    inputs = inputs_file if seen.session.loaded else None
    feeds = shrinker.feeds_for(small)
    if inputs:
        archive = io.BytesIO()
        np.savez(
            archive, *(np.asarray(v, str) if np.asarray(v).dtype == object else v for v in feeds.values())
        )
        write_whole(inputs, archive.getvalue())
    tolerance = tolerance_when_optimized(Facts(small), target) if seen.verdict == "differs" else None
    text = reproduction.script(
        target, str(seen), output.name, inputs.name if inputs else None, list(feeds), tolerance
    )
    write_whole(script, text.encode())
    write_whole(output, serialize(tensors.whole(small, with_external=True).proto))
    counts = [_count_nodes(facts), _count_nodes(Facts(small))]
    return ReduceReport(
        label(model),
        target,
        str(seen),
        diagnosis.optimizers,
        counts[0],
        counts[1],
        output,
        script,
        inputs,
        tuple(replaced),
        tuple(kept),
    )


def _count_nodes(facts: Facts) -> int:
    return sum(not node.is_op("Constant") for node in facts.nodes)
