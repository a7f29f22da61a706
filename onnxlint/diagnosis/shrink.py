"""Shrink a failing model for as long as it fails in the same way."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx.inliner
from onnx import GraphProto

from onnxlint.diagnosis.experiment import Experiment, Observation
from onnxlint.diagnosis.wording import named_node
from onnxlint.facts import Facts, dtypes
from onnxlint.model import tensors
from onnxlint.model.branches import hoist
from onnxlint.model.dims import fed_inputs
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.tensors import Array, overwrite
from onnxlint.runtime.inputs import NoInputs, candidate_feeds
from onnxlint.runtime.session import Feeds
from onnxlint.target import Target
from onnxlint.text import plural
from onnxlint.verify.divergence import all_values
from onnxlint.verify.extract import extract

_SMALLEST_WEIGHT = 8  # fewer numbers are settings, such as scales and bounds


class Shrinker:
    def __init__(self, experiment: Experiment, target: Target, optimizers: Sequence[str]) -> None:
        """`optimizers` cure the failure, and must go on doing so."""
        self._runtimes, self._target, self._optimizers = experiment.runtimes, target, optimizers
        self.model, self.observation = experiment.model, experiment.observe(target)
        self._kind, self._is_control_fine = _kind(self.observation), experiment.control is not None
        self._values: dict[str, Array] = next(
            (feeds for feeds in experiment.feeds if self._fails(self.model, feeds)), {}
        )
        if self.observation.session.loaded:
            self._values = self._values | self._values_before_failure(target.on_cpu().at_level("disable"))

    def feeds_for(self, model: Model) -> Feeds:
        names = [info.name for info in fed_inputs(model.proto.graph)]
        made_up: Feeds = {}
        if not self._values.keys() >= set(names):
            with suppress(NoInputs):
                made_up = candidate_feeds(Facts(model))[0]
        return {
            name: value for name in names if (value := self._values.get(name, made_up.get(name))) is not None
        }

    def shrink(self) -> None:
        self._remove_nodes()
        while flat := next((model for model in _flattened(self.model) if self._fails(model)), None):
            self.model = flat
            if self.observation.session.loaded:
                control = self._target.on_cpu().at_level("disable")
                self._values = self._values | self._values_before_failure(control)
            self._remove_nodes()
        self._fails(self.model)

    def randomize_weights(self) -> tuple[list[str], list[str]]:
        """The weights that were replaced, and those that the failure needs as they are."""
        replaced: list[str] = []
        kept: list[str] = []
        for number, tensor in enumerate(all_tensors(self.model.proto)):
            name = dtypes.name_of(tensor.data_type)
            array = (
                tensors.to_array(self.model, tensor) if math.prod(tensor.dims) >= _SMALLEST_WEIGHT else None
            )
            if array is None or name not in (*dtypes.FLOATS, "int8", "uint8"):
                continue
            finite = array[np.isfinite(array)].astype(float)
            noise = np.random.default_rng(number).uniform(
                finite.min(initial=0), finite.max(initial=0), array.shape
            )
            trial = self.model.copy()
            overwrite(list(all_tensors(trial.proto))[number], dtypes.convert(noise, name))
            if survives := self._fails(trial):
                self.model = trial
            (replaced if survives else kept).append(tensor.name)
        return replaced, kept

    def _values_before_failure(self, control: Target) -> dict[str, Array]:
        feeds = self.feeds_for(self.model)
        if values := all_values(self._runtimes, self.model, control, feeds):
            return values
        facts = Facts(self.model)
        failing = named_node(facts, self.observation.session.message)
        if failing is None:
            return {}
        outermost = [*failing.scope.owners, failing][0]
        before = extract(
            facts,
            [n for n in facts.graph.nodes[: facts.graph.nodes.index(outermost)] if not n.is_op("Constant")],
            {},
        )
        return all_values(self._runtimes, before, control, self.feeds_for(before)) or {}

    def _remove_nodes(self) -> None:
        """Drop runs of nodes, halving their length down to single ones."""
        facts = Facts(self.model)
        nodes = [node for node in facts.graph.nodes if not node.is_op("Constant")]
        length = max(len(nodes) // 2, 1)
        self._try(facts, nodes)
        while length:
            count, end = len(nodes), len(nodes)
            while end > 0:
                rest = nodes[: max(end - length, 0)] + nodes[end:]
                nodes = rest if rest and self._try(facts, rest) else nodes
                end -= length
            length = min(length // 2, len(nodes)) if length > 1 else int(len(nodes) < count)

    def _try(self, facts: Facts, nodes: list[Node]) -> bool:
        self._runtimes.progress(f"reducing: trying {plural(len(nodes), 'node')}")
        if fails := self._fails(model := extract(facts, nodes, self._values)):
            self.model = model
        return fails

    def _fails(self, model: Model, feeds: Feeds | None = None) -> bool:
        experiment = Experiment(
            self._runtimes, Facts(model), [self._target], self.feeds_for(model) if feeds is None else feeds
        )
        seen = experiment.observe(self._target)
        if _kind(seen) != self._kind or (self._is_control_fine and experiment.control is None):
            return False
        if self._optimizers and not experiment.observe(self._target.without(self._optimizers)).ok:
            return False
        self.observation = seen
        return True


def _kind(seen: Observation) -> tuple[str, str]:
    """Without the numbers and the lists of names, which change as the model shrinks."""
    message = re.sub(r"In Node, .*? , Error|\d+", "", seen.session.message)
    return seen.verdict, re.sub(
        r"^.*Graph attribute inferencing failed: |^.*Status Message: |_inlfunc_\w*?_|__\w*", "", message
    )


def _flattened(model: Model) -> Iterator[Model]:
    """The model with its functions inlined, or with one branch in place of an If."""
    if model.proto.functions:
        with suppress(RuntimeError, ValueError, onnx.checker.ValidationError):
            inlined = onnx.inliner.inline_local_functions(model.proto)
            if not inlined.functions:
                yield replace(model, proto=inlined)
    for number, node in enumerate(Facts(model).graph.nodes):
        for role in node.subgraphs if node.is_op("If") and isinstance(node.scope.proto, GraphProto) else ():
            copy = Facts(model.copy())
            editor = Editor(copy.model)
            hoist(editor, copy.graph.nodes[number], role, {other.proto.name for other in copy.graph.nodes})
            editor.finish()
            yield copy.model
