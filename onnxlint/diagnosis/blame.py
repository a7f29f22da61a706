"""Whether a run that fails on made-up inputs is the model's fault, or may be that of the inputs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from onnxlint.diagnosis.coverage import Branch, Gap, sizes_of
from onnxlint.diagnosis.experiment import Experiment
from onnxlint.diagnosis.locate import failing_nodes
from onnxlint.diagnosis.wording import named_node
from onnxlint.facts import Facts
from onnxlint.facts.dependence import SIZED_BY_OPERANDS, upstream
from onnxlint.model.dims import InputDim, describe_dims, input_dims
from onnxlint.model.graph import Node, Value
from onnxlint.runtime.session import FailedRun
from onnxlint.target import Target
from onnxlint.text import listing

Blame = Literal["model", "sizes", "inputs"]
"""No input avoids the failure; other sizes may; other values may."""

_UNSUPPORTED = re.compile(
    r"(?i)not (yet |currently )?(support|implement)|unsupported|only support|supports only"
)
# Kernels check indices, sizes, flags and text. Of other numbers, only these ops refuse any.
_PLAIN_DATA = ("float", "double", "float16", "bfloat16", "int8", "uint8", "int4", "uint4")
_CHECK_THEIR_DATA = ("OneHotEncoder", "Dropout", "Multinomial", "RoiAlign", "MaxRoiPool")
_NEED_A_LARGE_INPUT = re.compile(r"Conv|Pool|STFT|TopK|Pad|Slice|Gather|Reduce|ArgM")


@dataclass(frozen=True)
class RunFailure:
    """Of the model as it is written, with optimizations off."""

    node: Node | None
    run: FailedRun
    is_certain: bool = False
    """Whether no input avoids it."""
    condition: str | None = None
    """When it happens, where that is known."""
    is_capacity: bool = False
    """Whether the model runs at several other sizes, and may not be meant for this one."""


def failure_of_every_run(experiment: Experiment, target: Target) -> RunFailure | None:
    """For a model that loads on the target, and takes none of the made-up inputs there."""
    runs = experiment.observe(target).session.failed_runs
    if experiment.unoptimized and experiment.unoptimized[1].result.failed_runs:
        target, runs = experiment.unoptimized[0], experiment.unoptimized[1].result.failed_runs
    if not runs:
        return None
    facts, node = experiment.facts, _common_node(experiment, target, runs)
    if node is None:
        return RunFailure(named_node(facts, runs[0].message), runs[0])
    verdict = blame(facts, node, runs)
    if any(owner.subgraphs for owner in node.scope.owners):
        condition = f"whenever the {node.scope.path} runs" if verdict == "model" else None
        return RunFailure(node, runs[0], condition=condition)
    if verdict == "sizes":
        return RunFailure(node, runs[0], condition=_sizes_tried(facts, node, runs))
    return RunFailure(node, runs[0], is_certain=verdict == "model")


def failures_of_some_runs(experiment: Experiment) -> list[RunFailure]:
    """For a model that runs: the branches and sizes at which it does not."""
    if experiment.unoptimized is None:
        return []
    target, runs = experiment.unoptimized
    found = []
    for gap in runs.gaps:
        node = _common_node(experiment, target, gap.failed_runs) if gap.failed_runs else None
        if node and (condition := _condition(experiment, gap, node)):
            found.append(RunFailure(node, gap.failed_runs[0], condition=condition))
    return found or list(_at_one_size(experiment, runs.result.failed_runs))


def _at_one_size(experiment: Experiment, runs: Sequence[FailedRun]) -> Iterator[RunFailure]:
    for run in runs:
        node = named_node(experiment.facts, run.message)
        if node is None or blame(experiment.facts, node, [run]) != "sizes":
            continue
        sizes = {dim: sizes_of(dim, [run.feeds])[0] for dim in _dims_behind(experiment.facts, node)}
        new = [
            f"{dim} is {size}" for dim, size in sizes.items() if size not in sizes_of(dim, experiment.feeds)
        ]
        if new:
            yield RunFailure(node, run, condition=f"when {listing(new)}", is_capacity=True)
            return


def _condition(experiment: Experiment, gap: Gap, node: Node) -> str | None:
    verdict = blame(experiment.facts, node, gap.failed_runs)
    if isinstance(gap.about, Branch):
        is_inside = node in gap.about.node.subgraphs[gap.about.role].walk()
        return f"when {gap.about}" if is_inside and verdict == "model" else None
    refused = sizes_of(gap.about, [run.feeds for run in gap.failed_runs])
    if verdict == "inputs" or len(refused) < 2:
        return None
    [accepted] = sizes_of(gap.about, experiment.feeds)
    return f"when {gap.about} is {listing(map(str, refused), last='or')}; it runs at {accepted}"


def _common_node(experiment: Experiment, target: Target, runs: Sequence[FailedRun]) -> Node | None:
    """The node at which all these runs fail."""
    if all(run.status == "crash" for run in runs):
        nodes = failing_nodes(experiment, target, runs[0].feeds)
        return nodes[-1] if nodes else None
    named = {named_node(experiment.facts, run.message) for run in runs}
    return named.pop() if len(named) == 1 else None


def blame(facts: Facts, node: Node, runs: Sequence[FailedRun]) -> Blame:
    """All these runs have failed at the node."""
    if any(map(_is_guessed, _inputs_behind(facts, node))):
        return "inputs"
    is_same_text = len({run.message for run in runs}) == 1
    if is_same_text and _UNSUPPORTED.search(runs[0].message) and node.op_type not in SIZED_BY_OPERANDS:
        return "model"
    if any(_may_be_refused(facts, node, operand) for operand in node.reads()):
        return "inputs"
    dims = _dims_behind(facts, node)
    if not dims:
        return "model"
    sets = [run.feeds for run in runs]
    were_varied = all(len(sizes_of(dim, sets)) > 1 for dim in dims)
    if is_same_text and were_varied and all(_has_fixed_features(facts, value) for value in node.reads()):
        return "model"
    return "sizes"


def _inputs_behind(facts: Facts, node: Node) -> list[Value]:
    return [value for value in upstream(node.reads()) if value in facts.dependence.fed]


def _is_guessed(value: Value) -> bool:
    """The rank of this input, or the length of this sequence, was made up."""
    return value.declared is None or not value.declared.tensor_type.HasField("shape")


def _may_be_refused(facts: Facts, node: Node, operand: Value) -> bool:
    if operand in facts.dependence.sized_by_values:
        return True
    if operand not in facts.dependence.on_values:
        return False
    is_setting = operand in node.inputs[SIZED_BY_OPERANDS.get(node.op_type, len(node.inputs)) :]
    return is_setting or node.op_type in _CHECK_THEIR_DATA or facts.types.dtype(operand) not in _PLAIN_DATA


def _dims_behind(facts: Facts, node: Node) -> list[InputDim]:
    """The dynamic input dims that may change the operands' shapes, or the sizes that they hold."""
    varying = [value for value in node.reads() if not _is_alike_at_all_sizes(facts, value)]
    names = {value.name for value in upstream(varying)}
    dims = input_dims(facts.model.proto.graph)
    return [dim for dim in dims if any(name in names for name, _ in dim.axes)]


def _is_alike_at_all_sizes(facts: Facts, value: Value) -> bool:
    if facts.shapes.static(value) is None:
        return False
    return value in facts.dependence.on_values or facts.flow.is_constant(value)


def _has_fixed_features(facts: Facts, value: Value) -> bool:
    """Only its batch and length vary. Weights fix the last axis, and the channels of an image."""
    if _is_alike_at_all_sizes(facts, value):
        return True
    shape = facts.shapes.of(value)
    if not shape or value not in facts.dependence.on_values:
        return False
    features = (shape[-1], shape[1]) if len(shape) > 3 else (shape[-1],)
    return all(isinstance(size, int) for size in features)


def _sizes_tried(facts: Facts, node: Node, runs: Sequence[FailedRun]) -> str | None:
    """None where the sizes may just have been too small, or in no fitting relation between two inputs."""
    dims = _dims_behind(facts, node)
    if _NEED_A_LARGE_INPUT.search(node.op_type) or len({dim.axes[0][0] for dim in dims}) > 1:
        return None
    sets = [run.feeds for run in runs]
    sizes = {size for dim in dims for size in sizes_of(dim, sets)}
    return (
        f"at every size that was tried for {describe_dims(dims)}: {listing(map(str, sorted(sizes)), limit=8)}"
    )
