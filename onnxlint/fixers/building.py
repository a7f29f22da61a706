"""Write nodes beside an existing one, in the spelling of its opset."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto

from onnxlint.facts import dtypes
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array


class Builder:
    """Each method returns the name of the value that it made."""

    def __init__(self, editor: Editor, node: Node) -> None:
        self.editor, self.node = editor, node
        self.opset = node.scope.opsets.get("", 0)
        self._made: dict[str, NodeProto] = {}
        self._added: list[NodeProto] = []

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def ops(self, op_type: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """A node with several outputs."""
        names = [self.editor.fresh_name(f"{self.node.name}/{op_type.lower()}") for _ in range(count)]
        attributes = {name: value for name, value in attributes.items() if value is not None}
        self.editor.add(self.node, op_type, inputs, self.node.name, outputs=names, **attributes)
        self._added.append(self.editor.last_added(self.node.scope))
        self._made[names[0]] = self._added[-1]
        return names

    def constant(self, values: Any, dtype: str | None = None) -> str:
        array = np.asarray(values) if dtype is None else dtypes.convert(np.asarray(values), dtype)
        return self.editor.constant(self.node, array, f"{self.node.name}/constant")

    def ints(self, values: Sequence[int] | int) -> str:
        return self.constant(np.array(values, np.int64))

    def cast(self, name: str, dtype: str) -> str:
        return self.op("Cast", name, to=dtypes.number_of(dtype))

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", name, self.ints(shape))

    def squeeze(self, name: str, axes: Sequence[int]) -> str:
        return self.with_axes("Squeeze", name, axes, since=13)

    def unsqueeze(self, name: str, axes: Sequence[int]) -> str:
        return self.with_axes("Unsqueeze", name, axes, since=13)

    def reduce(self, op_type: str, name: str, axes: Sequence[int], keepdims: int = 1) -> str:
        return self.with_axes(
            op_type, name, axes, since=13 if op_type == "ReduceSum" else 18, keepdims=keepdims
        )

    def with_axes(self, op_type: str, name: str, axes: Sequence[int], since: int, **attributes: Any) -> str:
        if self.opset < since:
            return self.op(op_type, name, axes=list(axes), **attributes)
        return self.op(op_type, name, self.ints(axes), **attributes)

    def split(self, name: str, axis: int, sizes: Sequence[int]) -> list[str]:
        if self.opset < 13:
            return self.ops("Split", len(sizes), name, axis=axis, split=list(sizes))
        return self.ops("Split", len(sizes), name, self.ints(sizes), axis=axis)

    def slice(self, name: str, axis: int, start: int, end: int, step: int = 1) -> str:
        if self.opset < 10 and step == 1:
            return self.op("Slice", name, starts=[start], ends=[end], axes=[axis])
        return self.op("Slice", name, *(self.ints([number]) for number in (start, end, axis, step)))

    def pad(self, name: str, pads: Sequence[int], fill: Array) -> str:
        if self.opset < 11:
            return self.op("Pad", name, pads=list(pads), value=float(fill))
        return self.op("Pad", name, self.ints(pads), self.constant(fill))

    def clip(self, name: str, dtype: str, low: float | None, high: float | None) -> str:
        if self.opset < 11:
            return self.op(
                "Clip", name, **{k: float(v) for k, v in (("min", low), ("max", high)) if v is not None}
            )
        bounds = ["" if bound is None else self.constant(bound, dtype) for bound in (low, high)]
        return self.op("Clip", name, *bounds[: 1 if high is None else 2])

    def after(self, position: int, make: Callable[[str], str]) -> None:
        """Pass an output of the node through more nodes before its readers get it."""
        name = self.node.proto.output[position]
        self._take_name(make(self.editor.rename_output(self.node, position, f"{name}/inner")), name)

    def instead(self, *results: str) -> None:
        """Remove the node. These values take the names of its outputs."""
        renamed: dict[str, str] = {}
        for result, name in zip(results, list(self.node.proto.output), strict=False):
            if result and name:
                renamed[result] = self._take_name(renamed.get(result, result), name)
        self.editor.remove(self.node)

    def _take_name(self, result: str, name: str) -> str:
        """Returns the name that `result` has afterwards."""
        if result not in self._made:
            self._made.pop(self.op("Identity", result)).output[0] = name
            return result
        self._made.pop(result).output[0] = name
        for proto in self._added:
            proto.input[:] = [name if each == result else each for each in proto.input]
        return name
