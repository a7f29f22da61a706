"""Copies that the optimizer does not look through, for tensors of any type, and constants in place of nodes.

They belong to the fixer block-fusion, and each gives its reader the very values that it had.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import find_signature
from onnxlint.fixers import Repair, block_fusion
from onnxlint.fixers.building import Builder
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.ort.kernels import matches_kernel
from onnxlint.releases import Release
from onnxlint.text import quote

_MOST_DEQUANTIZED = 16  # more are weights, which the file is meant to keep quantized


@dataclass(frozen=True)
class Barrier:
    means: str
    """To follow "by"."""
    copy: Callable[[Builder, str], str]
    ops: tuple[str, ...]
    """Those that need a kernel for the tensor's type."""
    types: tuple[str, ...] = ()
    """The types that it is for; none means all."""

    def fits(self, dtype: str | None, opset: int, release: Release) -> bool:
        if dtype is None or not dtypes.is_element_type(dtype) or (self.types and dtype not in self.types):
            return False
        return all(_has_kernel(op_type, dtype, opset, release) for op_type in self.ops)


def _has_kernel(op_type: str, dtype: str, opset: int, release: Release) -> bool:
    signature = find_signature("", op_type, opset)
    if signature is None:
        return False
    parameter = signature.inputs[0].type
    is_allowed = dtype in signature.allowed(parameter)
    return is_allowed and matches_kernel("", op_type, signature.since, {parameter: dtype}, release)


def _through_sequence(build: Builder, name: str) -> str:
    return build.op("SequenceAt", build.op("SequenceConstruct", name), build.ints(0))


MAX = Barrier("Max", lambda build, name: build.op("Max", name, name), ("Max",))
AND = Barrier("And", lambda build, name: build.op("And", name, name), ("And",), ("bool",))
RESHAPE = Barrier(
    "Reshape", lambda build, name: build.op("Reshape", name, build.op("Shape", name)), ("Reshape", "Shape")
)
SEQUENCE = Barrier("way of a sequence", _through_sequence, ("SequenceConstruct",))
"""No optimizer folds a sequence or moves a node across one, so this hides a constant too."""
SHAPELESS = Barrier(
    "Reshape to a hidden shape",
    lambda build, name: build.op("Reshape", name, _through_sequence(build, build.op("Shape", name))),
    ("Reshape", "Shape", "SequenceConstruct"),
)
"""Inference knows no size behind it."""


def before(barrier: Barrier, node: Node, position: int) -> Repair:
    name = node.proto.input[position]

    def apply(editor: Editor) -> None:
        editor.set_input(node, position, barrier.copy(Builder(editor, node), name))

    summary = f"copy {quote(name)} by {barrier.means} on its way to {node}"
    return Repair(block_fusion.FIXER, summary, apply, [node])


def after(barrier: Barrier, node: Node, position: int) -> Repair:
    def apply(editor: Editor) -> None:
        build = Builder(editor, node)
        build.after(position, lambda result: barrier.copy(build, result))

    summary = f"copy {quote(node.proto.output[position])} by {barrier.means} on its way out of {node}"
    return Repair(block_fusion.FIXER, summary, apply, [node])


def fold_operand(facts: Facts, node: Node, position: int) -> Repair | None:
    """For a small operand that is the same in every run, and is computed or comes from an outer graph."""
    value = node.input(position)
    if value is None or (value.scope is node.scope and facts.constants.tensor(value) is not None):
        return None
    array = _proven_values(facts, value)
    if array is None:
        return None
    summary = f"give {node} a constant of its own for {quote(value.name)}"
    return block_fusion.with_constants(node, {position: array}, summary)


def _proven_values(facts: Facts, value: Value) -> Array | None:
    dtype, maker = facts.types.dtype(value), value.producer
    if dtype not in dtypes.BY_WIDTH:
        return None
    if maker and maker.is_op("DequantizeLinear") and dtype == "float":
        array = block_fusion.dequantized(facts, maker)
        return array if array is not None and array.size <= _MOST_DEQUANTIZED else None
    array = facts.flow.constant(value)
    return None if array is None else dtypes.convert(np.asarray(array), dtype)
