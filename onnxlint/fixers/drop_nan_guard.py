"""The fixer drop-nan-guard."""

from functools import partial

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.ranges import Range, Ranges
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Drop the `Where(IsNaN(p), 0, p)` that PyTorch's exporter puts after the Softmax of each attention layer.

CoreML has no IsNaN, so every layer ends a partition. The guard is for rows that a mask fills with minus
infinity, and it stays wherever a mask can hold that. Without it, scores that overflow give NaN and not 0,
so it needs `--unsafe-fixes`.

Precondition: what is added to the scores is finite for masks of 0 and 1, which is checked, and the scores
themselves do not overflow, which is not.
"""
FIXER = BuiltInFixer("drop-nan-guard", _EXPLANATION)

_PRODUCTS = ("MatMul", "Einsum", "Gemm", "FusedMatMul")


def drop_idle(facts: Facts) -> Repair | None:
    ranges = Ranges(facts, assume=partial(_ordinary, facts))
    guards = [node for node in facts.nodes_of("Where") if _is_idle_guard(facts, ranges, node)]

    def apply(editor: Editor) -> None:
        for node in guards:
            editor.replace(node, "Identity", [node.proto.input[2]])

    summary = f"drop {plural(len(guards), 'NaN guard')} after Softmax, if no score overflows"
    return Repair(FIXER, summary, apply, guards, Safety.UNSAFE, bound=Bound()) if guards else None


def _is_idle_guard(facts: Facts, ranges: Ranges, node: Node) -> bool:
    flow = facts.flow
    test, softmax = flow.producer(node.input(0), "IsNaN"), flow.producer(node.input(2), "Softmax")
    if test is None or softmax is None or flow.producer(test.input(0)) is not softmax:
        return False
    if node.domain or test.domain or softmax.domain:
        return False
    fill = flow.constant(node.input(1))
    # A fill with more elements or dims could widen the result.
    is_number = fill is not None and fill.size == 1 and fill.ndim <= 1
    return is_number and not node.scope.is_in_function and ranges.of(softmax.input(0)).is_finite


def _ordinary(facts: Facts, value: Value) -> Range | None:
    """Small scores, and masks of 0 and 1, so that an infinity can only come from how the graph masks."""
    if value.producer and value.producer.op_type in _PRODUCTS:
        return Range(-1, 1)
    is_integer = facts.types.dtype(value) in dtypes.INTEGERS
    return Range(0, 1) if is_integer and facts.constants.tensor(value) is None else None
