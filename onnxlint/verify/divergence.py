"""Find the first tensor that a target computes differently from the control.

Exposing tensors would stop the very fusions under suspicion, so the optimized graph is saved first and
exposed afterwards. Each part of it gets the control's own values as inputs, so that no difference
builds up: rounding that later nodes amplify is told apart from a node that is wrong.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.model.tensors import Array
from onnxlint.runtime.instrument import exposing
from onnxlint.runtime.optimized import save_optimized
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import Difference, compare
from onnxlint.verify.cuts import run_cut
from onnxlint.verify.merged_pairs import MERGER, are_merged_well
from onnxlint.verify.running import Runner

_ROUNDING_OPS = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul")


@dataclass(frozen=True)
class Divergence:
    tensor: str | None
    """None where every part agrees."""
    difference: Difference | None = None
    kept: frozenset[str] = frozenset()
    """The tensors that the target still computes; it has optimized the others away."""


def all_values(runtimes: Runtimes, model: Model, target: Target, feeds: Feeds) -> dict[str, Array] | None:
    """Every tensor of the main graph that numpy can hold, in the order of the nodes."""
    facts = Facts(model)
    made = [
        v
        for node in facts.graph.nodes
        if not node.is_op("Constant")
        for v in node.outputs
        if v and (v.readers or v.is_output)
    ]
    names = [v.name for v in made if (name := facts.types.dtype(v) or "") == dtypes.carrier(name)]
    result = run_session(runtimes, exposing(model, names), target, [feeds])
    if not result.ok:
        return None
    return {name: array for name in names if isinstance(array := result.outputs[0][name], np.ndarray)}


def first_non_finite(runtimes: Runtimes, model: Model, target: Target, feeds: Feeds) -> str | None:
    arrays = {**feeds, **(all_values(runtimes, model, target, feeds) or {})}
    floats = ((name, a) for name, a in arrays.items() if isinstance(a, np.ndarray) and a.dtype.kind == "f")
    return next((name for name, array in floats if np.isnan(array).any()), None)


def first_divergence(
    runtimes: Runtimes, model: Model, control: Target, target: Target, feeds: Feeds, tolerance: float
) -> Divergence | None:
    """None where the experiment itself fails, or does not show the fault."""
    wanted = all_values(runtimes, model, control, feeds)
    if wanted is None:
        return None
    with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
        path = Path(scratch, "optimized.onnx")
        if target.is_cpu and not save_optimized(runtimes, model, target, path).ok:
            return None
        # A provider's compiled partitions cannot be saved.
        ran, on = (read_model(path), target.at_level("disable")) if target.is_cpu else (model, target)
        made = {name for node in ran.proto.graph.node for name in node.output}
        shared = {
            name: array for name, array in wanted.items() if name in made and array.dtype.kind in "fiub"
        }
        got = run_cut(Runner(runtimes, on), ran, [feeds], [shared])
        if got is None:
            return None
        may_merge = MERGER not in target.session.disabled_optimizers
        if may_merge and are_merged_well(Facts(model), Facts(ran), wanted, got[0]):
            unmerged = target.without([MERGER])
            return first_divergence(runtimes, model, control, unmerged, feeds, tolerance) or Divergence(None)
    rounded = {node.output[0] for node in model.proto.graph.node if node.op_type in _ROUNDING_OPS}
    differences = {
        name: compare([{name: got[0][name]}], [{name: array}], free="not finite")
        for name, array in shared.items()
    }
    for name, difference in differences.items():
        is_last_bit = name in rounded and difference.mismatch is None and difference.largest <= 1
        if not difference.is_within(tolerance) and not is_last_bit:
            return Divergence(name, difference, frozenset(made))
    return Divergence(None) if any(difference.largest for difference in differences.values()) else None
