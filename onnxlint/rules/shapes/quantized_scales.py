import math
from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.demands import is_conditional
from onnxlint.facts.quantized_values import quantized
from onnxlint.findings import Severity
from onnxlint.fixers import restore_scales
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain

EXPLANATION = explain(
    finds="""
    The scales of a Resize were quantized like data, and now give other sizes or values.
    """,
    why="""
    A quantizer that takes every float tensor also takes the scales. In 8 bits, a scale of 1 beside one of 2
    becomes 0.996, so that the batch and the channels each lose one. A later node then fails, or the outputs
    are short.
    """,
    fix_safety="""
    With `--unsafe-fixes`, `fix` gives the Resize the scales that it had before they were quantized. That is
    unsafe, since the sizes change. By hand, leave the scales out of the quantization, as with
    `nodes_to_exclude`.
    """,
)


def check(subject: Subject) -> Iterator[Problem]:
    facts = subject.facts
    for node in facts.nodes_of("Resize", "Upsample"):
        position = 2 if node.input(2) else 1
        if node.domain or node.input(3) or not facts.flow.producer(node.input(position), "DequantizeLinear"):
            continue
        scales = quantized(node.input(position), facts.shapes.array)
        meant = None if scales is None else restore_scales.meant(scales)
        if scales is None or meant is None or node.scope in facts.shapes.dead:
            continue
        if harm := next(_harms(facts, node, scales.numbers, meant), None):
            yield Problem(
                f"{node} does not resize as it should, since its scales are quantized",
                node,
                because=f"{_text(meant)} became {_text(scales.numbers)}, so {harm}",
                repair=restore_scales.restore(node, position, meant),
                severity=Severity.WARNING if is_conditional(node) else None,
            )


def _harms(facts: Facts, node: Node, scales: Array, meant: Array) -> Iterator[str]:
    shape = facts.shapes.of(node.input(0)) or ()
    axes = node.attribute("axes", range(scales.size))
    sizes = {axis: shape[axis] if -len(shape) <= axis < len(shape) else None for axis in axes}
    for (axis, size), scale, wanted in zip(sizes.items(), scales.flat, meant.flat, strict=False):
        if isinstance(size, int):
            made, due = (math.floor(factor * np.float32(size)) for factor in (scale, wanted))
            if made != due:
                yield f"axis {axis} gets the size {made}, not {due}"
        elif scale < wanted == int(wanted):
            yield f"axis {axis} comes out too short at every size"
    if scales.size > 3 and meant.flat[0] == 1 != scales.flat[0]:
        if node.attribute("mode", "nearest") != "nearest":
            yield "the kernel refuses to interpolate between the samples of the batch"
        elif _rounds_down(node) and scales.flat[1] > meant.flat[1] and sizes.get(1) != 1:
            yield "each channel is read from the one before it"


def _rounds_down(node: Node) -> bool:
    mapping = node.attribute("coordinate_transformation_mode"), node.attribute("nearest_mode")
    return node.opset < 11 or mapping == ("asymmetric", "floor")


def _text(numbers: Array) -> str:
    return f"[{', '.join(f'{number:.4g}' for number in numbers.flat)}]"


RULE = Rule(
    "SHP009",
    "quantized-scales",
    Severity.ERROR,
    EXPLANATION,
    check,
    fixers=(restore_scales.FIXER,),
    is_universal=True,
    vagueness=1,
)
