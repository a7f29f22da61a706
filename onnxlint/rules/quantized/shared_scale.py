import math
from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.facts.ranges import Range
from onnxlint.findings import Severity
from onnxlint.fixers import skip_quantization
from onnxlint.fixers.quantized import Grid, grid_at
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.text import plural, quote

EXPLANATION = explain(
    finds="""
    A Concat joins values of very different ranges, and one quantization scale then wipes out some of them.

    A YOLO head joins boxes up to 640 with scores up to 1. In 8 bits a step is then 2.5, so every score is 0.
    It is an error where all probabilities become one number. It is a warning where under 16 steps are left
    of them, or under 4 of any other part.
    """,
    why="""
    The model runs, and finds nothing.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` leaves the joined tensor in float, and the copies of it that have the same
    scale. That is unsafe, since the values change. By hand, exclude the Concat from quantization.
    """,
)

_FEWEST_STEPS = 4
_FEWEST_STEPS_OF_A_PROBABILITY = 16
_COPYING_OPS = (*MOVING_OPS, "Identity", "Split", "Concat")
_PROBABILITIES = ("Sigmoid", "Softmax", "HardSigmoid", "QLinearSigmoid", "QLinearSoftmax")


class _Part(NamedTuple):
    """An operand of the Concat, traced back to where it is computed."""

    value: Value
    span: Range
    quantizers: list[Node]
    """On the way from there."""
    is_probability: bool


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node in facts.nodes_of("Concat", "QLinearConcat"):
        is_fused = node.op_type == "QLinearConcat"
        later = [node] if is_fused else _quantizers_after(facts, node.output())
        grid = grid_at(facts, later[0], 0 if is_fused else 1) if later else None
        if grid is None:
            continue
        parts = list(_parts(facts, node))
        harmed = [part for part in parts if _is_harmed(part, grid)]
        # Where all parts are small, the scale is only too large, or the tensor is all but constant.
        if harmed and (
            len(harmed) < len(node.inputs[2::3] if is_fused else node.inputs) or _is_clipped(harmed[0], grid)
        ):
            own = [each for part in parts for each in part.quantizers if not is_fused]
            shared = [each for each in (*own, *later[1:]) if grid_at(facts, each, 1) == grid]
            yield _problem(facts, node, harmed[0], grid, list(dict.fromkeys([later[0], *shared])))


def _problem(facts: Facts, node: Node, part: _Part, grid: Grid, quantizers: list[Node]) -> Problem:
    name, steps = quote(part.value.name), _steps(part.span, grid)
    result = f"leaves {name} only {plural(steps + 1, 'value')}"
    if steps == 0 or _is_clipped(part, grid):
        result = f"turns all of {name} into one number"
    because = f"{name} goes from {part.span.low:.3g} to {part.span.high:.3g}, and "
    if _is_clipped(part, grid):
        because += f"the quantized result only from {grid.span[0]:.3g} to {grid.span[1]:.3g}"
    else:
        because += f"one step of the quantized result is {grid.scale:.3g}"
    return Problem(
        f"{node} has one scale for values of very different ranges, which {result}",
        node,
        because=because,
        repair=skip_quantization.skip(facts, quantizers, keeps_sizes=True),
        severity=Severity.ERROR if steps == 0 and part.is_probability else Severity.WARNING,
    )


def _steps(span: Range, grid: Grid) -> int:
    return round(span.high / grid.scale) - round(span.low / grid.scale)


def _is_clipped(part: _Part, grid: Grid) -> bool:
    """As when the calibration saw only empty results."""
    return (grid.span[1] - grid.span[0]) * 256 < part.span.high - part.span.low


def _is_harmed(part: _Part, grid: Grid) -> bool:
    fewest = _FEWEST_STEPS_OF_A_PROBABILITY if part.is_probability else _FEWEST_STEPS
    is_constant = part.span.high - part.span.low < 1e-6  # a quantizer's stand-in for a tensor of zeros
    return not is_constant and (_steps(part.span, grid) < fewest or _is_clipped(part, grid))


def _quantizers_after(facts: Facts, value: Value | None) -> list[Node]:
    """Of this tensor and its copies, the nearest first."""
    found, pending = [], [value]
    for current in pending:
        for node, position in facts.flow.uses(current):
            if position == 0 and node.op_type in (*_COPYING_OPS, "QuantizeLinear", "DequantizeLinear"):
                if node.op_type == "QuantizeLinear":
                    found.append(node)
                if not node.is_op("Concat") and (found or node.op_type != "DequantizeLinear"):
                    pending += node.outputs
    return found


def _parts(facts: Facts, concat: Node) -> Iterator[_Part]:
    if concat.op_type == "QLinearConcat":
        for at, value in skip_quantization.concat_operands(concat):
            if grid := grid_at(facts, concat, at + 1, value):
                yield _Part(value, Range(*grid.span), [], bool(facts.flow.producer(value, *_PROBABILITIES)))
        return
    for value in filter(None, concat.inputs):
        if not facts.flow.is_constant(value) and (part := _traced(facts, value)):
            yield part


def _traced(facts: Facts, value: Value) -> _Part | None:
    """Its range is what every quantization on the way lets through."""
    low, high, quantizers = -math.inf, math.inf, []
    while (node := facts.flow.producer(value)) and (source := node.input(0)):
        if node.op_type == "DequantizeLinear" and (grid := grid_at(facts, node, 1, source)):
            low, high = max(low, grid.span[0]), min(high, grid.span[1])
        elif node.op_type == "QuantizeLinear":
            quantizers.append(node)
        elif not node.is_op(*MOVING_OPS, "Split"):
            break
        value = source
    is_probability = node is not None and node.op_type in _PROBABILITIES
    if is_probability:
        low, high = max(low, 0), min(high, 1)
    if facts.constants.tensor(value) is not None or not Range(low, high).is_finite:
        return None
    return _Part(value, Range(low, high), quantizers, is_probability)


RULE = Rule(
    "QNT001",
    "shared-scale",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(skip_quantization.FIXER,),
    is_universal=True,
    vagueness=2,
    effect="wrong",
)
