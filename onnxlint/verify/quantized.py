"""A second look at a quantized model whose parts differ on the CPU.

Two of ONNX Runtime's rewrites rename the integer tensors: int8 to uint8, and channels last. One part then
spans many roundings, each of which may be a step off. So the parts of an equal model with names are compared.
"""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.model.tensors import Array, as_unsigned
from onnxlint.ort.integer_products import LAYOUTS
from onnxlint.runtime.optimized import save_optimized
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds, run_session
from onnxlint.target import Target
from onnxlint.verify.compare import compare
from onnxlint.verify.divergence import Divergence, all_values, compare_parts, first_divergence, run_parts
from onnxlint.verify.merged_pairs import MERGER

_CHANNELS_LAST = "NhwcTransformer"
_FUSER = "QDQSelectorActionTransformer"


@dataclass(frozen=True)
class SecondLook:
    runtimes: Runtimes
    control: Target
    feeds: Feeds
    tolerance: float

    def divergence(self, model: Model, target: Target) -> Divergence | None:
        """None where it shows nothing more."""
        if not target.is_cpu or target.session.opt_level not in ("extended", "all"):
            return None
        facts = Facts(model)
        quantizers = facts.nodes_of("QuantizeLinear", "DynamicQuantizeLinear")
        if not quantizers:
            return None
        has_int8 = any(facts.types.dtype(node.output()) == "int8" for node in quantizers)
        with_names = target.without([_CHANNELS_LAST])
        with tempfile.TemporaryDirectory(prefix="onnxlint-") as scratch:
            equal = self._as_uint8(model, target, Path(scratch, "uint8.onnx")) if has_int8 else model
            if equal is None or not self._agree((model, target), (equal, with_names)):
                return None
            equal_facts = facts if equal is model else Facts(equal)
            found = self._by_parts(equal_facts, with_names)
        return found and _in_own_names(found, facts, equal_facts)

    def _as_uint8(self, model: Model, target: Target, path: Path) -> Model | None:
        """The graph just before the integer ops are made, if that is still right."""
        unfused = target.at_level("extended").without([_FUSER])
        if not save_optimized(self.runtimes, model, unfused, path).ok:
            return None
        saved = read_model(path)
        if self._agree((model, self.control), (saved, self.control)):
            return saved
        found = first_divergence(self.runtimes, model, self.control, unfused, self.feeds, self.tolerance)
        return saved if found and found.tensor is None else None

    def _agree(self, *runs: tuple[Model, Target]) -> bool:
        one, other = (run_session(self.runtimes, model, target, [self.feeds]) for model, target in runs)
        if not (one.ok and other.ok):
            return False
        return compare(one.outputs, other.outputs, free="nothing").is_within(self.tolerance)

    def _by_parts(self, facts: Facts, target: Target) -> Divergence | None:
        """What only saturation makes wrong is set apart, since that is the processor's doing."""
        wanted = all_values(self.runtimes, facts.model, self.control, self.feeds)
        parts = run_parts(self.runtimes, facts.model, target, self.feeds, wanted) if wanted else None
        if wanted is None or parts is None:
            return None
        if parts.has_merged_pairs:
            return self._by_parts(facts, target.without([MERGER]))
        found = compare_parts(facts, parts, self.feeds | wanted, self.tolerance, may_round=False)
        if found is None or found.tensor is None:
            return found
        exact = run_parts(self.runtimes, facts.model, target, self.feeds, wanted, _make_weights_unsigned)
        if exact is None or not exact.got.keys() >= parts.got.keys():
            return found
        left = compare_parts(facts, exact, self.feeds | wanted, self.tolerance, may_round=False)
        if left and left.tensor:
            return left
        losses = {name: _loss(got, exact.got[name]) for name, got in parts.got.items()}
        return Divergence(None, saturated={name: loss for name, loss in losses.items() if loss > 0})


def _make_weights_unsigned(model: Model) -> None:
    """Their kernels do not saturate. `session.x64quantprecision` does the same, but fails on some models."""
    facts, editor = Facts(model), Editor(model)
    for node in facts.nodes_of(*LAYOUTS):
        layout = LAYOUTS[node.op_type]
        weights = facts.constants.array(node.input(layout.weights), math.inf)
        zero: Array | None = np.zeros((), np.int8)
        if node.input(layout.zero):
            zero = facts.constants.array(node.input(layout.zero), math.inf)
        if weights is None or zero is None or weights.dtype != np.int8:
            continue
        for position, numbers in ((layout.weights, weights), (layout.zero, zero)):
            editor.set_input(node, position, editor.constant(node, as_unsigned(numbers), "unsigned"))
    editor.finish()


def _loss(got: Array, exact: Array) -> float:
    """Against the spread of the values, which no zero point changes."""
    if np.array_equal(got, exact):
        return 0.0
    right = np.asarray(exact, np.float64)
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(got - right))) / (right.std() or np.abs(right).max() or 1))


def _in_own_names(found: Divergence, written: Facts, equal: Facts) -> Divergence:
    own = _own_names(written, equal)
    return replace(
        found,
        tensor=found.tensor and own.get(found.tensor, found.tensor),
        kept=frozenset(own.get(name, name) for name in found.kept),
        saturated={own.get(name, name): loss for name, loss in found.saturated.items()},
    )


def _own_names(written: Facts, equal: Facts) -> Mapping[str, str]:
    """Of the integer tensors. What is dequantized from them has kept its name."""
    names = {}
    for node in written.nodes_of("DequantizeLinear"):
        value = equal.graph.values.get(node.proto.output[0])
        if value and value.producer and value.producer.op_type == "DequantizeLinear":
            names[value.producer.proto.input[0]] = node.proto.input[0]
    return names
