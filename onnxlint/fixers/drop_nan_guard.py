"""The fixer drop-nan-guard."""

import math
from functools import partial

from onnx import ModelProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.ranges import Range, Ranges
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.fixers.forms import DryRunEditor
from onnxlint.fixers.preconditions import NotApplicable, attempt, require
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.text import plural

_EXPLANATION = """\
Drop the `Where(IsNaN(p), 0, p)` that PyTorch's exporter puts after the Softmax of each attention layer.

CoreML has no IsNaN, so every layer ends a partition. The guard is for rows that a mask fills with minus
infinity, such as the padding before a prompt. Where a mask can hold that, those rows are found from the mask
alone, and their weights are multiplied by 0. Without the guard, scores that overflow give NaN and not 0, so
it needs `--unsafe-fixes`.

Precondition: the mask is added to the scores or chosen by a Where, which is checked, and the scores
themselves do not overflow, which is not.
"""
FIXER = BuiltInFixer("drop-nan-guard", _EXPLANATION)

_PRODUCTS = ("MatMul", "Einsum", "Gemm", "FusedMatMul")
_MODERATE = Range(-1000, 1000)
_DEEPEST = 12


def drop_idle(facts: Facts) -> Repair | None:
    """The guards after a mask that is finite."""
    ranges = Ranges(facts, assume=partial(_ordinary, facts))
    guards = [guard for guard, softmax in _guards(facts).items() if ranges.of(softmax.input(0)).is_finite]

    def apply(editor: Editor) -> None:
        for node in guards:
            editor.replace(node, "Identity", [node.proto.input[2]])

    summary = f"drop {plural(len(guards), 'NaN guard')} after Softmax, if no score overflows"
    return Repair(FIXER, summary, apply, guards, Safety.UNSAFE, bound=Bound()) if guards else None


def replace_by_mask(facts: Facts) -> Repair | None:
    """The other guards."""
    masks, dry_run = _Masks(facts), DryRunEditor(Model(ModelProto()))
    guards = {}
    for guard, softmax in _guards(facts).items():
        if attempt("replace the guard", guard, partial(masks.guarded, Builder(dry_run, guard), softmax)):
            guards[guard] = softmax

    def apply(editor: Editor) -> None:
        for guard, softmax in guards.items():
            build = Builder(editor, guard)
            build.instead(masks.guarded(build, softmax))

    summary = f"replace {plural(len(guards), 'NaN guard')} by a test of the mask, if no score overflows"
    return Repair(FIXER, summary, apply, list(guards), Safety.UNSAFE, bound=Bound()) if guards else None


def _guards(facts: Facts) -> dict[Node, Node]:
    """Each Where, with its Softmax."""
    flow, found = facts.flow, {}
    for node in facts.nodes_of("Where"):
        test, softmax = flow.producer(node.input(0), "IsNaN"), flow.producer(node.input(2), "Softmax")
        if test is None or softmax is None or flow.producer(test.input(0)) is not softmax:
            continue
        fill = flow.constant(node.input(1))
        # A fill with more elements or dims could widen the result.
        is_number = fill is not None and fill.size == 1 and fill.ndim <= 1
        if is_number and not (node.domain or test.domain or softmax.domain or node.scope.is_in_function):
            found[node] = softmax
    return found


def _ordinary(facts: Facts, value: Value) -> Range | None:
    """Small scores, and masks of 0 and 1, so that an infinity can only come from how the graph masks."""
    if value.producer and value.producer.op_type in _PRODUCTS:
        return Range(-1, 1)
    is_integer = facts.types.dtype(value) in dtypes.INTEGERS
    return Range(0, 1) if is_integer and facts.constants.tensor(value) is None else None


class _Masks:
    """Tells the mask from the scores in what a Softmax reads."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._ranges = Ranges(facts, assume=partial(_ordinary, facts))
        self._after_product: set[Value | None] = set()
        for node in facts.graph.nodes:
            follows = not node.is_op("Shape", "Size") and not self._after_product.isdisjoint(node.reads())
            if follows or node.op_type in _PRODUCTS:
                self._after_product.update(node.outputs)

    def guarded(self, build: Builder, softmax: Node) -> str:
        facts, scores = self._facts, softmax.input(0)
        require(softmax.scope is facts.graph and scores in self._after_product, "scores of the main graph")
        require(facts.flow.scalar(build.node.input(1)) == 0, "a guard that gives 0")
        rank, dtype = len(facts.shapes.of(scores) or ()), facts.types.dtype(scores) or ""
        axis = softmax.attribute("axis", -1 if softmax.opset >= 13 else 1)
        require(axis in (-1, rank - 1) and softmax.opset >= 11, "a Softmax over the last axis, from opset 11")
        mask = self._mask_in(build, scores, _DEEPEST)
        if mask is None:
            raise NotApplicable("a mask")
        hidden, zero = build.constant(-math.inf, dtype), build.constant(0, dtype)
        # For a row of minus infinity, ReduceMax may give the lowest finite number.
        is_seen = build.op("Greater", build.op("Add", mask, build.constant([0], dtype)), hidden)
        sees_a_key = build.reduce("ReduceMax", build.cast(is_seen, dtype), [-1])
        floor = build.op("Where", build.op("Greater", sees_a_key, zero), hidden, zero)
        weights = build.op("Softmax", build.op("Max", softmax.proto.input[0], floor), axis=-1)
        return build.op("Mul", weights, sees_a_key)

    def _mask_in(self, build: Builder, value: Value | None, depth: int) -> str | None:
        """What the value would be if all scores were 0. None where it has only scores."""
        facts, node = self._facts, value.producer if value else None
        if value and value not in self._after_product:
            return value.name
        if _MODERATE.covers(self._ranges.of(value)):
            return None
        if node is None or not depth:
            raise NotApplicable("a mask close to the Softmax")
        dtype = facts.types.dtype(value) or ""
        if node.is_op("Add"):
            terms = [self._mask_in(build, term, depth - 1) for term in node.inputs]
            return build.op("Add", terms[0], terms[1]) if terms[0] and terms[1] else terms[0] or terms[1]
        if node.is_op("Where") and node.input(0) not in self._after_product:
            sides = [
                self._mask_in(build, side, depth - 1) or build.constant(0, dtype) for side in node.inputs[1:]
            ]
            return build.op("Where", node.proto.input[0], *sides)
        require(node.is_op("Identity", "Cast", "Reshape", "Mul", "Div"), "a mask that is added or chosen")
        inner = self._mask_in(build, node.input(0), depth - 1)
        if inner is None or node.is_op("Identity"):
            require(node.input(1) not in self._after_product, "scores that are only scaled")
            return inner
        if node.is_op("Cast"):
            return build.cast(inner, dtype)
        if node.is_op("Mul", "Div"):
            require((facts.flow.scalar(node.input(1)) or 0) > 0, "a constant factor above 0")
            return build.op(node.op_type, inner, node.proto.input[1])
        before, after = facts.shapes.static(node.input(0)), facts.shapes.static(value)
        if not before or not after or 0 in before:
            raise NotApplicable("static shapes that are not empty")
        return build.reshape(build.op("Expand", inner, build.ints(before)), after)
