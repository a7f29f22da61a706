"""Find the first tensor that a target computes differently from the control.

Exposing tensors would stop the very fusions under suspicion, so the optimized graph is saved first and
exposed afterwards. Each part of it gets the control's own values as inputs, so that no difference
builds up: rounding that later nodes amplify is told apart from a node that is wrong.
"""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.model.tensors import Array
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.optimized import save_optimized
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, Outputs, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import Difference, compare, is_numeric
from onnxlint.verify.cuts import run_cut
from onnxlint.verify.merged_pairs import MERGER, are_merged_well
from onnxlint.verify.running import Runner
from onnxlint.verify.ties import is_flipped_tie

_ROUNDING_OPS = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul")


@dataclass(frozen=True)
class Divergence:
    tensor: str | None
    """None where every part agrees."""
    difference: Difference | None = None
    kept: frozenset[str] = frozenset()
    """The tensors that the target still computes; it has optimized the others away."""
    ties: tuple[str, ...] = ()
    """Where every part agrees: the tensors in which half precision has flipped a near tie."""
    saturated: Mapping[str, float] = field(default_factory=dict)
    """Where every other part agrees: the share that each tensor loses to saturated integer sums."""


@dataclass(frozen=True)
class Parts:
    """What each part of the graph made of the control's values, on the target."""

    got: Outputs
    kept: frozenset[str]
    has_merged_pairs: bool


def all_values(runtimes: Runtimes, model: Model, target: Target, feeds: Feeds) -> dict[str, Array] | None:
    """Every tensor of the main graph that numpy can hold, in the order of the nodes."""
    facts = Facts(model)
    names = []
    for node in facts.graph.nodes:
        if node.is_op("Constant"):
            continue
        for value in filter(None, node.outputs):
            if not (value.readers or value.is_output):
                continue
            dtype = facts.types.dtype(value) or ""
            if dtypes.carrier(dtype) == dtype:
                names.append(value.name)
    result = run_session(runtimes, exposing(model, names), target, [feeds])
    if not result.ok:
        return None
    outputs = result.outputs[0]
    return {name: outputs[name] for name in names if isinstance(outputs[name], np.ndarray)}


def first_non_finite(runtimes: Runtimes, model: Model, target: Target, feeds: Feeds) -> str | None:
    """The first input or tensor that holds a NaN."""
    computed = all_values(runtimes, model, target, feeds) or {}
    for name, array in {**feeds, **computed}.items():
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and np.isnan(array).any():
            return name
    return None


def first_divergence(
    runtimes: Runtimes, model: Model, control: Target, target: Target, feeds: Feeds, tolerance: float
) -> Divergence | None:
    """None where the experiment itself fails, or does not show the fault."""
    wanted = all_values(runtimes, model, control, feeds)
    if wanted is None:
        return None
    parts = run_parts(runtimes, model, target, feeds, wanted)
    if parts is None:
        return None
    if parts.has_merged_pairs:
        unmerged = target.without([MERGER])
        return first_divergence(runtimes, model, control, unmerged, feeds, tolerance) or Divergence(None)
    return compare_parts(Facts(model), parts, feeds | wanted, tolerance, may_round=not target.is_cpu)


def run_parts(
    runtimes: Runtimes,
    model: Model,
    target: Target,
    feeds: Feeds,
    wanted: dict[str, Array],
    edit: Callable[[Model], None] | None = None,
) -> Parts | None:
    """`edit` changes the optimized graph before it runs."""
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        if target.is_cpu:
            path = Path(scratch, "optimized.onnx")
            if not save_optimized(runtimes, model, target, path).ok:
                return None
            optimized = read_model(path)
            if edit:
                edit(optimized)
            runner = Runner(runtimes, target.at_level("disable"))
        else:  # a provider's compiled partitions cannot be saved
            optimized = model
            runner = Runner(runtimes, target)
        kept = frozenset(name for node in optimized.proto.graph.node for name in node.output)
        given = {name: array for name, array in wanted.items() if name in kept and is_numeric(array)}
        runs = run_cut(runner, optimized, [feeds], [given])
        if runs is None:
            return None
        may_merge = MERGER not in target.session.disabled_optimizers
        has_merged_pairs = may_merge and are_merged_well(Facts(model), Facts(optimized), wanted, runs[0])
    return Parts({name: runs[0][name] for name in given}, kept, has_merged_pairs)


def compare_parts(
    facts: Facts, parts: Parts, control: Feeds, tolerance: float, *, may_round: bool
) -> Divergence | None:
    """`may_round` says whether the target may compute in half precision."""
    quantized = {node.output[0] for node in facts.model.proto.graph.node if node.op_type in _ROUNDING_OPS}
    has_difference = False
    ties = []
    for name, got in parts.got.items():
        difference = compare([{name: got}], [{name: control[name]}], free="not finite")
        if difference.largest:
            has_difference = True
        is_last_bit = name in quantized and difference.mismatch is None and difference.largest <= 1
        if difference.is_within(tolerance) or is_last_bit:
            continue
        if not (may_round and is_flipped_tie(facts, name, np.asarray(got), control)):
            return Divergence(name, difference, parts.kept)
        ties.append(name)
    return Divergence(None, ties=tuple(ties)) if has_difference else None
