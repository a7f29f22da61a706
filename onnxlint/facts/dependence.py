"""Which tensors depend on the numbers that a caller feeds, and not only on their sizes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnxlint.model.graph import Node, Value

if TYPE_CHECKING:
    from onnxlint.facts import Facts

# Ops whose operands set the size of the result, each with the position of the first such operand.
SIZED_BY_OPERANDS = {
    **dict.fromkeys(("NonZero", "NonMaxSuppression", "Unique", "ConstantOfShape", "Range", "If", "Loop"), 0),
    **dict.fromkeys(("StringSplit", "StringNormalizer", "Tokenizer", "ImageDecoder", "MelWeightMatrix"), 0),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "BeamSearch", "GreedySearch"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Slice", "TopK", "Tile", "Pad", "Resize", "Upsample", "Split"), 1),
    **dict.fromkeys(("Compress", "OneHot", "Squeeze", "Unsqueeze", "SplitToSequence", "SequenceAt"), 1),
    **dict.fromkeys(("DFT", "STFT", "CenterCropPad", "Col2Im", "AffineGrid"), 1),
    "MaxUnpool": 2,
}


class Dependence:
    """It errs towards dependence: a result depends on all that its node reads."""

    def __init__(self, facts: Facts) -> None:
        self.fed = [value for value in facts.graph.inputs if value.initializer is None]
        self.on_values: set[Value] = set(self.fed)
        """Tensors whose elements depend on the numbers that are fed."""
        self.sized_by_values: set[Value] = set()
        """Tensors whose shape does."""
        for scope in facts.graph.scopes():
            if scope.owner:
                for value in scope.inputs:
                    self._enter(value, scope.owner)
            for node in scope.nodes:
                self._pass_through(node)

    def _enter(self, value: Value, owner: Node) -> None:
        is_carried = owner.body is None  # by a loop, which may change it in any way
        if is_carried or value.argument in self.on_values:
            self.on_values.add(value)
        if is_carried or value.argument in self.sized_by_values:
            self.sized_by_values.add(value)

    def _pass_through(self, node: Node) -> None:
        results = [value for value in node.outputs if value]
        if self._sizes_by_values(node):
            self.sized_by_values.update(results)
            self.on_values.update(results)
        elif not node.is_op("Shape", "Size") and not self.on_values.isdisjoint(node.reads()):
            self.on_values.update(results)

    def _sizes_by_values(self, node: Node) -> bool:
        if not self.sized_by_values.isdisjoint(node.reads()):
            return True
        if node.body:
            return any(inner.op_type in SIZED_BY_OPERANDS for inner in node.body.walk())
        first = 1 if node.op_type.startswith("Reduce") else SIZED_BY_OPERANDS.get(node.op_type)
        return first is not None and not self.on_values.isdisjoint(node.inputs[first:])


def upstream(values: list[Value]) -> list[Value]:
    """These values and all that they are computed from."""
    found = dict.fromkeys(values)
    waiting = list(found)
    while waiting:
        value = waiting.pop()
        maker = value.scope.owner if value.is_input else value.producer
        for source in maker.reads() if maker else ():
            if source not in found:
                found[source] = None
                waiting.append(source)
    return list(found)
