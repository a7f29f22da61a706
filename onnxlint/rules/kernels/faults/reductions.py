"""Reductions and products."""

import math

from onnxlint.facts import Facts
from onnxlint.facts.emptiness import why_empty
from onnxlint.facts.equations import equation_of
from onnxlint.facts.operands import integers
from onnxlint.facts.origins import DataDependent
from onnxlint.fixers.kernel_forms import arithmetic, einsum
from onnxlint.fixers.spelling import REDUCTIONS
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_CHANGING = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare")
_LONG_SUM = 2**22


def _has_no_axes(facts: Facts, node: Node) -> bool:
    return bool(node.attribute("noop_with_empty_axes")) and integers(facts, node, "", 1) == []


@fault(*REDUCTIONS, run=span(17, 24), repair=arithmetic.elementwise)
@fault("ReduceSum", run=span(fixed=17), repair=arithmetic.elementwise)
def _without_axes(facts: Facts, node: Node) -> str | None:
    if _has_no_axes(facts, node) and not node.input(1) and facts.shapes.of(node.input(0)) != ():
        return "with noop_with_empty_axes=1 the kernel needs an input for the axes, even an empty one"
    return None


@fault(*(op for op in REDUCTIONS if op != "ReduceSum"), wrong=span(fixed=17), repair=arithmetic.elementwise)
def _noop_ignored(facts: Facts, node: Node) -> str | None:
    return "it ignores noop_with_empty_axes=1" if _has_no_axes(facts, node) else None


@fault(*_CHANGING, wrong=span(17, 24), repair=arithmetic.elementwise)
def _copied(facts: Facts, node: Node) -> str | None:
    if _has_no_axes(facts, node) and node.input(1):
        return "with no axes to reduce it copies its input, and leaves out what it does to each element"
    return None


@fault(*REDUCTIONS, "ArgMax", "ArgMin", wrong=span(17, 32), repair=arithmetic.with_axes_from_the_front)
def _negative_axis_of_nothing(facts: Facts, node: Node) -> str | Sometimes | None:
    is_arg = node.op_type.startswith("Arg")
    axes = [node.attribute("axis", 0)] if is_arg else integers(facts, node, "axes", 1)
    if min(axes or [0]) >= 0:
        return None
    because = "on an empty tensor it ignores a negative axis, so its result has the wrong shape"
    if 0 in (facts.shapes.of(node.input(0)) or ()):
        return because
    origin = why_empty(facts, node.input(0))
    return (
        Sometimes(because, f"where {origin.node} selects nothing")
        if isinstance(origin, DataDependent)
        else None
    )


def _reduced_sizes(facts: Facts, node: Node) -> list[object]:
    shape, axes = facts.shapes.of(node.input(0)), integers(facts, node, "axes", 1)
    if shape is None or axes is None or _has_no_axes(facts, node):
        return []
    return [shape[axis] for axis in axes or range(len(shape)) if -len(shape) <= axis < len(shape)]


def _on_an_empty_axis(facts: Facts, node: Node, because: str) -> str | Sometimes | None:
    if 0 in _reduced_sizes(facts, node):
        return because
    shape = facts.shapes.of(node.input(0)) or ()
    if 0 in shape and integers(facts, node, "axes", 1) is None:
        return Sometimes(because, f"where its axes include {shape.index(0)}")
    return None


@fault(*REDUCTIONS, run=span(fixed=17), repair=arithmetic.reduction_of_nothing)
@fault("ReduceMax", run=span(17, 21), repair=arithmetic.reduction_of_nothing)
def _empty_set(facts: Facts, node: Node) -> str | Sometimes | None:
    return _on_an_empty_axis(facts, node, "the kernel does not reduce an axis of size 0")


@fault("ReduceMax", "ReduceMin", run=EVERY_RELEASE, repair=arithmetic.reduction_of_nothing)
def _empty_set_of_bools(facts: Facts, node: Node) -> str | Sometimes | None:
    if facts.types.dtype(node.input(0)) != "bool":
        return None
    return _on_an_empty_axis(facts, node, "the kernel does not reduce an axis of size 0 in bool")


@fault("ReduceSum", "ReduceMean", wrong=EVERY_RELEASE, repair=arithmetic.summed_in_double)
def _long_sum(facts: Facts, node: Node) -> Sometimes | None:
    count = math.prod(size for size in _reduced_sizes(facts, node) if isinstance(size, int))
    if count >= _LONG_SUM and facts.types.dtype(node.input(0)) == "float":
        because = f"it adds {count:,} elements to a float32 total in turn, and their rounding piles up"
        return Sometimes(because, "where the elements are alike")
    return None


@fault("Gemm", run=span(fixed=20), repair=arithmetic.product_of_nothing)
def _empty_product(facts: Facts, node: Node) -> str | None:
    shape = facts.shapes.of(node.input(0)) or ()
    is_empty = len(shape) == 2 and shape[0 if node.attribute("transA") else 1] == 0
    return "the kernel does not take an inner dim of 0" if is_empty else None


@fault("Einsum", run=span(fixed=25), repair=einsum.sum_and_transpose)
def _lone_operand(facts: Facts, node: Node) -> str | None:
    equation = equation_of(facts, node) if len(node.inputs) == 1 else None
    if equation is None:
        return None
    letters = list(dict.fromkeys(equation.operands[0]))
    kept = "".join(letter for letter in letters if letter in equation.result)
    if len(kept) < len(letters) and kept != equation.result:
        return "with one operand, the kernel cannot both sum over axes and reorder the others"
    return None


@fault("Einsum", crash=span(fixed=25))
def _empty_operand(facts: Facts, node: Node) -> str | None:
    is_empty = len(node.inputs) > 1 and any(0 in (facts.shapes.of(value) or ()) for value in node.inputs)
    return "the kernel does not take an empty operand" if is_empty else None


@fault("Einsum", load=EVERY_RELEASE, repair=einsum.spelled_out)
def _ellipses(facts: Facts, node: Node) -> str | None:
    text = node.attribute("equation", "")
    equation = equation_of(facts, node) if "..." in text else None
    if equation and len(set(equation.ellipses)) > 1:
        return "its ellipses stand for different numbers of axes, which ONNX Runtime does not broadcast"
    if equation and any(equation.ellipses) and "->" in text and "..." not in text.partition("->")[2]:
        return "the kernel does not sum over the axes of an ellipsis"
    return None


@fault("Einsum", run=EVERY_RELEASE, repair=einsum.spelled_out)
def _implicit_capitals(facts: Facts, node: Node) -> str | None:
    text = node.attribute("equation", "")
    if "->" not in text and any(letter.isupper() and text.count(letter) == 1 for letter in text):
        return "without '->', the kernel does not take a capital letter for an axis of the result"
    return None
