"""Why a dim is dynamic: which input dim it follows, or which op makes it depend on the data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from onnxlint.model.dims import InputDim
from onnxlint.model.graph import Node, Value
from onnxlint.text import quote

if TYPE_CHECKING:
    from onnxlint.facts import Facts
    from onnxlint.facts.shapes import Dim

SELECTING_OPS = ("NonZero", "NonMaxSuppression", "Compress")
"""Ops that keep some of their input, and may keep nothing."""
_SIZED_BY_DATA = (*SELECTING_OPS, "Unique", "Loop", "If", "StringSplit", "ImageDecoder", "SequenceAt")
# The inputs whose values, rather than shapes, decide the size of the output.
_SIZE_INPUTS = {
    "Reshape": (1,),
    "Expand": (1,),
    "Tile": (1,),
    "Pad": (1,),
    "TopK": (1,),
    "Split": (1,),
    "OneHot": (1,),
    "Squeeze": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
    "CenterCropPad": (1,),
    "ConstantOfShape": (0,),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}


@dataclass(frozen=True)
class DataDependent:
    node: Node

    def __str__(self) -> str:
        return f"the data-dependent size of {self.node}"


@dataclass(frozen=True)
class UnknownRank:
    input_name: str

    def __str__(self) -> str:
        return f"the undeclared shape of input {quote(self.input_name)}"


Origin = InputDim | DataDependent | UnknownRank
Origins = dict[Origin, None]  # an ordered set


class DimOrigins:
    """One pass in graph order, so that long chains need no recursion."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._of_new_size: dict[tuple[Node, int], Origins] = {}
        self._of_rank: dict[Value, Origins] = {}
        self._of_content: dict[Value, Origins | None] = {}
        for value in facts.graph.inputs:
            if facts.shapes.of(value) is None:
                self._of_rank[value] = {UnknownRank(value.name): None}
        for node in facts.graph.nodes:
            self._visit(node)

    def of_dim(self, dim: Dim | str) -> list[Origin]:
        found: Origins = {}
        for source in self._facts.shapes.sources(dim):
            if isinstance(source, InputDim):
                found[source] = None
            else:
                found |= self._of_new_size.get((source.node, source.axis), {DataDependent(source.node): None})
        return list(found)

    def of_value(self, value: Value | None) -> list[Origin]:
        """The origins of all its dynamic dims."""
        if value is None:
            return []
        shape = self._facts.shapes.of(value)
        if shape is None:
            return list(self._of_rank.get(value.argument or value, {}))
        return list(dict.fromkeys(origin for dim in shape for origin in self.of_dim(dim)))

    def of_content(self, value: Value | None) -> list[Origin] | None:
        """For a value that is computed from shapes and constants alone, their origins; None for data."""
        while value and value.argument:
            value = value.argument
        shapes = self._facts.shapes
        if (
            value is None
            or shapes.array(value) is not None
            or self._facts.constants.tensor(value) is not None
        ):
            return []
        if (elements := shapes.elements(value)) is not None:
            return list(dict.fromkeys(origin for element in elements for origin in self.of_dim(element)))
        found = self._of_content.get(value)
        return None if found is None else list(found)

    def _visit(self, node: Node) -> None:
        for inner in filter(None, (*node.subgraphs.values(), node.body)):
            for inner_node in inner.nodes:
                self._visit(inner_node)
        content = self._content(node)
        for position, output in enumerate(node.outputs):
            if output is None:
                continue
            self._of_content[output] = content
            shape = self._facts.shapes.of(output)
            if shape is None:
                inner_results = node.body.outputs[position : position + 1] if node.body else None
                self._of_rank[output] = (
                    _union(map(self.of_value, inner_results)) if inner_results else self._explain(node, None)
                )
            for axis, dim in enumerate(shape or ()):
                if any(getattr(source, "node", None) is node for source in self._facts.shapes.sources(dim)):
                    self._of_new_size.setdefault((node, axis), self._explain(node, axis))

    def _content(self, node: Node) -> Origins | None:
        if node.is_op("Shape", "Size"):
            return dict.fromkeys(self.of_value(node.input(0)))
        parts = [self.of_content(value) for value in node.reads()]
        return (
            None
            if None in parts or node.op_type.startswith("Random")
            else _union(part or [] for part in parts)
        )

    def _explain(self, node: Node, axis: int | None) -> Origins:
        """The origins of a size that appears at this node."""
        itself: Origins = {DataDependent(node): None}
        deciding = [node.input(at) for at in _SIZE_INPUTS.get(node.op_type, ())]
        if node.is_op(*_SIZED_BY_DATA):
            deciding = [node.input(0)] if node.is_op("If") else [*node.reads()]
        contents = [self.of_content(value) for value in deciding]
        if None in contents:
            return itself
        found = _union(content or [] for content in contents)
        rank = len(self._facts.shapes.of(node.output()) or ())
        for value in node.reads():
            shape = self._facts.shapes.of(value)
            if shape and axis is not None and axis < len(shape) == rank and not node.is_op("Reshape"):
                found |= dict.fromkeys(self.of_dim(shape[axis]))
            else:
                found |= dict.fromkeys(self.of_value(value))
        return found or _union(map(self.of_value, node.reads())) or itself


def _union(groups: Iterable[list[Origin]]) -> Origins:
    return dict.fromkeys(origin for group in groups for origin in group)
