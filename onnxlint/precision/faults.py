"""Find the first tensor whose rounding to float16 spoils the outputs."""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.counting import counted_values
from onnxlint.facts.half import LARGEST, LAST_WHOLE_NUMBER, SMALLEST, SMALLEST_NORMAL, HalfNodes
from onnxlint.facts.ranges import Range
from onnxlint.model.graph import Node, Value
from onnxlint.runtime.session import Feeds
from onnxlint.runtime.true_half import SUMMING_OPS
from onnxlint.text import quote
from onnxlint.verify.drift import Drift, first_jump
from onnxlint.verify.half_runs import HalfRuns, NotRun, magnitude

HARMFUL = 0.03
"""A drift that a sound model of many layers stays below."""

_TINY = 16 * SMALLEST_NORMAL
# Audio is far smaller than the made-up inputs, and raw pixels are far larger.
_PLAUSIBLE_SCALES = (1 / 32, 100)


class Loss(Enum):
    OVERFLOW = auto()
    UNDERFLOW = auto()
    WHOLE_NUMBERS = auto()
    SUM = auto()
    DIGITS = auto()


LIMITS = {
    Loss.OVERFLOW: "float16 ends at 65504",
    Loss.UNDERFLOW: "float16 loses digits below 6.1e-5 and has nothing below 6e-8",
    Loss.WHOLE_NUMBERS: "float16 holds every whole number only up to 2048",
    Loss.SUM: "the provider adds up in float16, which ends at 65504, before it divides or takes the root",
    Loss.DIGITS: "later nodes amplify the rounding to about 3 digits",
}


@dataclass(frozen=True)
class Fault:
    node: Node
    value: Value
    """A result of the node, or an operand that it is the first to round."""
    loss: Loss
    range: Range | None
    drift: Drift
    """With all nodes in float16."""

    @property
    def what(self) -> str:
        subject = str(self.node)
        if self.value.name not in self.node.proto.output:
            subject = f"{quote(self.value.name)}, which {self.node} reads,"
        return {
            Loss.OVERFLOW: f"{subject} overflows in float16",
            Loss.UNDERFLOW: f"{subject} underflows in float16",
            Loss.WHOLE_NUMBERS: f"{subject} holds positions or counts that are too large for float16",
            Loss.SUM: f"the sum inside {subject} does not fit float16",
            Loss.DIGITS: f"{subject} needs more digits than float16 has",
        }[self.loss]

    @property
    def why(self) -> str:
        limit = LIMITS[self.loss]
        if self.range is None:
            return limit
        low, high = (f"{end:.5g}" for end in self.range)
        span = f"is {low}" if low == high else f"goes from {low} to {high}"
        return f"{quote(self.value.name)} {span}, and {limit}"


def first_fault(runs: HalfRuns, half: HalfNodes, drift: Drift) -> Fault | None:
    """`drift` is that of all of `half`, and harmful. None where it builds up over many nodes.

    It rounds only the first nodes, and bisects for the one with which the outputs go wrong. So an overflow
    that does no harm, as in a mask, is passed over.
    """
    worst = runs.only(drift.sample)

    def error(count: int) -> float:
        return worst.drift(dict(islice(half.items(), count))).error if count else 0.0

    position, is_sudden = first_jump(error, len(half), HARMFUL)
    if not is_sudden:
        return None
    fault = _described(worst, half, list(half)[position], drift)
    return None if drift.is_discrete and fault.loss is Loss.DIGITS else fault


def _described(runs: HalfRuns, half: HalfNodes, node: Node, drift: Drift) -> Fault:
    operands = [value for value in half[node].read(node) if _is_rounded_on_reading(runs, half, value)]
    values = [*operands, *half[node].made(node)] or half[node].read(node)
    ranges = runs.ranges(values)
    losses = {value: loss_of(runs.facts, value, ranges.get(value)) for value in values}
    for loss in (Loss.OVERFLOW, Loss.WHOLE_NUMBERS, Loss.UNDERFLOW):
        for value in values:
            if losses[value] is loss:
                return Fault(node, value, loss, ranges[value], drift)
    value = values[-1]
    is_sum = runs.arithmetic.sums_in_half and node.is_op(*SUMMING_OPS)
    return Fault(node, value, Loss.SUM if is_sum else Loss.DIGITS, ranges.get(value), drift)


def _is_rounded_on_reading(runs: HalfRuns, half: HalfNodes, value: Value) -> bool:
    is_stored_half = runs.facts.types.dtype(value) == "float16" and runs.facts.constants.tensor(value)
    return value.producer not in half and not is_stored_half


def loss_of(facts: Facts, value: Value, found: Range | None) -> Loss | None:
    size = magnitude(found)
    if size > LARGEST:
        return Loss.OVERFLOW
    if size > LAST_WHOLE_NUMBER and value in counted_values(facts):
        return Loss.WHOLE_NUMBERS
    if found and (0 < size < _TINY or 0 < found.low < 16 * SMALLEST):
        return Loss.UNDERFLOW
    return None


def holds_for_any_inputs(fault: Fault, runs: HalfRuns, half: HalfNodes) -> bool:
    """Whether each made-up sample shows it, and the tensor is as unfit on far smaller and far larger ones."""
    if fault.loss in (Loss.DIGITS, Loss.SUM):
        return False
    each = [runs.only(sample) for sample in range(len(runs.samples))]
    if any(one.drift(half).error <= HARMFUL for one in each):
        return False
    try:
        each += [runs.on([_scaled(runs.samples[0], factor)]) for factor in _PLAUSIBLE_SCALES]
        return all(
            loss_of(runs.facts, fault.value, one.ranges([fault.value]).get(fault.value)) is fault.loss
            for one in each
        )
    except NotRun:
        return False


def _scaled(feeds: Feeds, factor: float) -> Feeds:
    """A few numbers on their own are settings, which may size the work."""
    scaled = dict(feeds)
    for name, value in feeds.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and (value.size > 4 or len(feeds) == 1):
            scaled[name] = value * value.dtype.type(factor)
    return scaled
