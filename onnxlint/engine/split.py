"""`split`: cut a model into stages, prove that the chain equals it, and write them with a manifest."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from onnx import ValueInfoProto

from onnxlint.engine.backing import as_run_here
from onnxlint.engine.job import Job, label, user_feeds
from onnxlint.errors import UsageError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.fixers.pin_dims import pin, with_inputs_fixed
from onnxlint.model.dims import fed_inputs
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.model.save import draft, require_apart, write_whole
from onnxlint.placement.stages import body_and_tail, constant_nodes, cut_at_tensors
from onnxlint.providers.support import support_of
from onnxlint.reports import SplitReport, SplitStage
from onnxlint.store.manifest import MANIFEST, Manifest, StageEntry, require_replaceable
from onnxlint.text import quote
from onnxlint.verify.chains import Link, chain_trials, judge_of
from onnxlint.verify.extract import extract


def split_model(job: Job, original: Model, folder: Path, at: Sequence[str] = ()) -> SplitReport:
    settings = job.settings(original)
    if len(settings.targets) > 1:
        raise UsageError("split takes one provider and one release at a time")
    [target], facts = settings.targets, Facts(pin(original, settings.pins))
    require_foldable(facts)
    support = support_of(target) if target.provider.is_predicted else None
    if at:
        stage_of = cut_at_tensors(facts, at)
    else:
        stage_of = body_and_tail(facts, support.plan(job.runtimes, facts, target) if support else None)
    models = _stage_models(facts, stage_of)
    stem = original.path.stem if original.path else "model"
    names = [f"stage{number + 1}" for number in range(len(models))] if at else ["body", "tail"]
    stages = []
    for name, model in zip(names, models, strict=True):
        on, graph = target.on_cpu() if name == "tail" else target, model.proto.graph
        placement = (
            support.plan(job.runtimes, Facts(model), on).placement if support and on == target else None
        )
        inputs = tuple(info.name for info in fed_inputs(graph))
        outputs = tuple(info.name for info in graph.output)
        stages.append(
            SplitStage(folder / f"{stem}.{name}.onnx", inputs, outputs, len(graph.node), on, placement)
        )
    require_apart([folder / MANIFEST, *(stage.model for stage in stages)], original, settings.inputs)
    require_replaceable(folder / MANIFEST)
    control = with_inputs_fixed(original, settings.pins)
    judge = judge_of(job.runtimes, control, facts, target, user_feeds(facts.model, settings))
    with ExitStack() as stack:
        drafts = [
            stack.enter_context(draft(model, stage.model, original))
            for model, stage in zip(models, stages, strict=True)
        ]
        files = [each.path for each in drafts]
        links = [Link(*parts) for parts in zip(stages, models, files, strict=True)]
        trials = chain_trials(judge, links)
        report = SplitReport(label(original), tuple(stages), as_run_here(trials))
        if target.stand_in:
            job.notify(target.stand_in)
        if any(trial.status == "failed" for trial in trials):
            return replace(report, failure="the chain does not equal the original")
        for each in drafts:
            each.publish()
            if each.note:
                job.notify(each.note)
    write_whole(folder / MANIFEST, _manifest(facts, stages).dumps().encode())
    return replace(report, manifest=folder / MANIFEST)


def _stage_models(facts: Facts, stage_of: dict[Node, int]) -> list[Model]:
    models, constants, numbers = [], constant_nodes(facts), sorted(set(stage_of.values()))
    for number in numbers:
        own = {node for node, stage in stage_of.items() if stage == number}
        passed = [
            value for value in facts.graph.outputs if value.producer not in stage_of and number == numbers[-1]
        ]
        outputs = [
            v
            for n in facts.graph.nodes
            if n in own
            for v in n.outputs
            if v and (v.is_output or not own.issuperset(v.readers))
        ]
        own |= {value.producer for value in passed if value.producer}
        for node in reversed(facts.graph.nodes):
            own |= (
                {v.producer for v in node.reads() if v.producer and v.producer in constants}
                if node in own
                else set()
            )
        model = extract(facts, [node for node in facts.graph.nodes if node in own], {}, outputs + passed)
        for info in (*model.proto.graph.input, *model.proto.graph.output):
            _complete(facts, facts.graph.values[info.name], info)
        model.proto.graph.name, model.proto.doc_string = (
            facts.model.proto.graph.name,
            facts.model.proto.doc_string,
        )
        model.proto.metadata_props.extend(facts.model.proto.metadata_props)
        models.append(model)
    return models


def _complete(facts: Facts, value: Value, info: ValueInfoProto) -> None:
    """A tensor at a cut is declared with all that is known of its shape."""
    if facts.types.dtype(value) is None:
        raise UsageError(f"the type of {quote(value.name)} is not known, so the model cannot be cut there")
    dims = facts.shapes.of(value)
    if value.producer and not value.is_output and dims is not None and info.type.HasField("tensor_type"):
        shape = info.type.tensor_type.shape
        shape.ClearField("dim")
        for size in dims:
            named = facts.shapes.input_symbols.get(str(size))
            shape.dim.add(dim_value=size) if isinstance(size, int) else shape.dim.add(
                dim_param=named.name if named and named.is_named else None
            )


def _manifest(facts: Facts, stages: list[SplitStage]) -> Manifest:
    graph = facts.model.proto.graph
    entries = [
        StageEntry(s.model.name, s.inputs, s.outputs, s.target.provider_name, dict(s.target.options))
        for s in stages
    ]
    return Manifest(
        tuple(info.name for info in fed_inputs(graph)),
        tuple(info.name for info in graph.output),
        tuple(entries),
    )
