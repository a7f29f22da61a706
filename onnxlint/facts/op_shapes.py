"""The shapes of one op's outputs, with whole numbers only where they are proven.

A node with dynamic inputs is inferred twice. With the symbols as they are, that gives the expressions.
With an unrelated symbol for each dynamic size, it gives the numbers that hold whatever those sizes are.
Layers repeat, and so do the passes over a model, so answers are kept.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count

import onnx_ir as ir

from onnxlint.facts.inferrer import BROADCASTING_OPS, Answer, Inferrer
from onnxlint.facts.known import Dim, Known, unproven, usual
from onnxlint.model.graph import Node, Value

__all__ = ["BROADCASTING_OPS", "Answer", "OpShapes"]

_MOST_ANSWERS = 4096
_MOST_SCALES = 64
_answers: dict[Hashable, list[Known]] = {}


class OpShapes:
    def __init__(self, inferrer: Inferrer) -> None:
        self._inferrer = inferrer

    def infer(self, node: Node, inputs: Mapping[Value, Known]) -> Answer:
        """`inputs` has all that the node is really given."""
        question = self._question(node, inputs)
        if (kept := _answers.get(question)) is not None:
            return Answer(kept)
        expected = {value: known.as_usual for value, known in inputs.items()}
        answer = self._inferrer.infer(node, expected)
        is_proven = answer.is_confirmed and expected == inputs
        if not is_proven and any(known.is_symbolic for known in inputs.values()):
            pairs = zip(answer.outputs, self._proven(node, inputs), strict=True)
            answer = Answer([self._merged(node, *pair) for pair in pairs], answer.conflict)
        given = {symbol for known in inputs.values() for symbol in known.symbols}
        # A size that is new here is another one at the next such node.
        if answer.conflict is None and all(known.symbols <= given for known in answer.outputs):
            _keep(question, answer.outputs)
        return answer

    def _proven(self, node: Node, inputs: Mapping[Value, Known]) -> list[Known]:
        """Only the ranks and the numbers of the result mean anything."""
        symbols = (ir.SymbolicDim(f"any{number}") for number in count())
        unrelated = {
            value: Known(_masked(known.shape, symbols), known.array, _masked(known.sizes, symbols))
            for value, known in inputs.items()
        }
        question = (self._question(node, unrelated), "proven")
        if (outputs := _answers.get(question)) is None:
            outputs = self._inferrer.infer(node, unrelated).outputs
            _keep(question, outputs)
        return outputs

    def _merged(self, node: Node, expected: Known, proven: Known) -> Known:
        if proven.shape is None or proven.array is not None:
            return proven
        if expected.shape is None or len(expected.shape) != len(proven.shape):
            return self._inferrer.of_shape([dim if isinstance(dim, int) else None for dim in proven.shape])
        shape, elements = tuple(map(_best, expected.shape, proven.shape)), expected.elements
        if elements is None or proven.sizes is None or len(elements) != len(proven.sizes):
            return Known(shape)
        sizes = list(map(_best, elements, proven.sizes))
        if node.is_op("Add", "Sub", "Sum"):
            # Such a difference is how a graph measures what two axes of one name do not share.
            for position, size in enumerate(sizes):
                if not isinstance(size, int) and isinstance(usual(size), int):
                    sizes[position] = self._inferrer.new_size()
        return Known(shape, sizes=tuple(sizes))

    def _question(self, node: Node, inputs: Mapping[Value, Known]) -> Hashable:
        """All that inference looks at, without the names."""
        dtype = self._inferrer.types.dtype
        is_foldable = all(known.array is not None for known in inputs.values())
        operands: list[Hashable] = []
        for value in node.inputs:
            if value and (known := inputs.get(value)):
                content = known.content if is_foldable or not _is_weight(known) else "weight"
                operands.append((dtype(value), known.expressions, content))
            else:
                operands.append(None)
        return (
            node.op_type,
            node.domain,
            node.opset,
            len(node.proto.attribute),
            tuple([attribute.SerializeToString() for attribute in node.attributes.values()]),
            tuple(operands),
            tuple([value and (dtype(value),) for value in node.outputs]),
        )


def _is_weight(known: Known) -> bool:
    """No shape depends on so many floats."""
    return known.array is not None and known.array.size > _MOST_SCALES and known.array.dtype.kind == "f"


def _keep(question: Hashable, outputs: list[Known]) -> None:
    if len(_answers) >= _MOST_ANSWERS:
        _answers.clear()
    _answers[question] = outputs


def _masked(dims: Sequence[Dim] | None, symbols: Iterator[Dim]) -> tuple[Dim, ...] | None:
    if dims is None:
        return None
    return tuple(dim if isinstance(dim, int) else next(symbols) for dim in dims)


def _best(expected: Dim, proven: Dim) -> Dim:
    return proven if isinstance(proven, int) else unproven(expected)
