"""The fixer follow-size."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.demands import Demand, Symbols, product_at, symbols_in
from onnxlint.facts.expressions import size_at
from onnxlint.facts.formulas import reshape_target
from onnxlint.facts.shapes import BROADCASTING_OPS
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, BuiltInFixer, Repair, Witness
from onnxlint.fixers.allow_empty import with_numbers
from onnxlint.fixers.building import Builder
from onnxlint.model.dims import InputDim
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node
from onnxlint.model.tensors import Array
from onnxlint.text import quote

_EXPLANATION = """\
Take a size from the tensor, where tracing left a constant.

| node | becomes |
|---|---|
| TopK with a constant k | takes the smaller of k and the number of candidates |
| Split into one part of a constant size | passes on its whole input |
| Reshape with a constant count or length among its sizes | has -1 there |
| Expand or Resize to a constant batch or count | keeps that of its input |
| a constant that repeats along the axis, such as a first state or a class token | is expanded |

Each needs `--unsafe-fixes`: the model then gives a result where it failed, and whether that is the one
that was meant is a guess.

Precondition: the constant stood for the dynamic size. Where that size is the constant, nothing changes.
"""
FIXER = BuiltInFixer("follow-size", _EXPLANATION)

_LARGEST_READ = 2**22
_ODD_SIZE = 101  # for the other dims, so that no product is equal by chance
_RECURRENT = ("LSTM", "GRU", "RNN")


def limit_k(facts: Facts, node: Node) -> Repair | None:
    k, data = facts.shapes.array(node.input(1)), facts.shapes.of(node.input(0))
    if not node.is_op("TopK") or k is None or k.size != 1 or not data:
        return None

    def rewrite(build: Builder) -> None:
        size, limit = _size_of(build, node.proto.input[0], node.attribute("axis", -1)), build.ints([k.item()])
        # Min takes integers only from opset 12.
        fewer = build.op("Where", build.op("Less", size, limit), size, limit)
        build.editor.set_input(node, 1, fewer)

    summary = (
        f"let {node} take fewer than {k.item()} where there are no more, which its readers must allow for"
    )
    return _repair(node, summary, rewrite, k.item())


def follow_dim(facts: Facts, demand: Demand, dim: InputDim, size: int) -> Repair | None:
    """For a demand that holds only where the dim has this size."""
    others = dict.fromkeys(facts.shapes.input_symbols.values(), _ODD_SIZE)
    [symbol] = facts.demands.symbols({dim: size})
    repair = _follow(facts, demand, symbol, facts.demands.symbols({**others, dim: size}))
    if repair is None:
        return None
    return replace(repair, baseline={dim.name: size}, witness=Witness({dim.name: 2 * size + 1}))


def follow_count(facts: Facts, demand: Demand, symbol: str, baked: Symbols) -> Repair | None:
    """For a demand that holds only where the count of a selection has its size in `baked`."""
    return whole(demand) or _follow(facts, demand, symbol, baked)


def _follow(facts: Facts, demand: Demand, symbol: str, baked: Symbols) -> Repair | None:
    if demand.node.is_op("Reshape"):
        return _infer_size(facts, demand.node, symbol, baked)
    return _keep_own_size(facts, demand) or _stretch_constant(facts, demand)


def whole(demand: Demand) -> Repair | None:
    node, size = demand.node, product_at(demand.right, {})
    if not node.is_op("Split") or len(node.outputs) != 1 or size is None:
        return None
    summary = f"let {node} pass on all of its input, if {size} stood for the count"
    return _repair(
        node, summary, lambda build: build.editor.replace(node, "Identity", node.proto.input[:1]), size
    )


def _infer_size(facts: Facts, node: Node, symbol: str, baked: Symbols) -> Repair | None:
    """Put -1 on the axis that covers the same stretch of the flat data as the one that follows `symbol`."""
    source = facts.demands.formulas.shape(node.input(0)) or []
    target = facts.demands.formulas.elements(node.input(1)) or []
    following = [axis for axis, size in enumerate(source) if symbol in symbols_in([size])]
    if len(following) != 1 or -1 in target or None in source + target:
        return None
    have = [size_at(size, baked) or 0 for size in source]
    sizes = [size_at(size, baked) or 0 for size in reshape_target(node, source, target)]
    if 0 in have + sizes or math.prod(have) != math.prod(sizes):
        return None
    before, count = math.prod(have[: following[0]]), have[following[0]]
    covering = [
        axis
        for axis in range(len(sizes))
        if before % math.prod(sizes[:axis]) == 0 and math.prod(sizes[: axis + 1]) % (before * count) == 0
    ]
    if count == 1:
        covering = [axis for axis in covering if sizes[axis] == 1]
    if len(covering) != 1:
        return None
    [axis] = covering

    def rewrite(build: Builder) -> None:
        build.editor.set_input(node, 1, with_numbers(build, node.proto.input[1], target, {axis: -1}))

    summary = f"give {node} the size -1 for axis {axis}, if the old one stood for the dynamic size"
    return _repair(node, summary, rewrite, sizes[axis])


def _keep_own_size(facts: Facts, demand: Demand) -> Repair | None:
    node, size = demand.node, product_at(demand.right, {})
    position = 3 if node.is_op("Resize") else 1
    target = facts.demands.formulas.elements(node.input(position))
    if not node.is_op("Expand", "Resize") or size is None or not target or demand.axis is None:
        return None
    axis = demand.axis % len(target)
    if target[axis] != size:
        return None

    def rewrite(build: Builder) -> None:
        old = node.proto.input[position]
        if node.is_op("Expand"):
            new = with_numbers(build, old, target, {axis: 1})
        else:
            own = _size_of(build, node.proto.input[0], 0)
            new = build.op("Concat", own, build.slice(old, 0, 1, len(target)), axis=0)
        build.editor.set_input(node, position, new)

    summary = f"let {node} keep the size of axis {axis}, if {size} stood for that"
    return _repair(node, summary, rewrite, size)


def _stretch_constant(facts: Facts, demand: Demand) -> Repair | None:
    node, axis = demand.node, demand.axis
    if axis is None or demand.is_of_features:
        return None
    if node.is_op("Expand"):
        return _shrink_constant(facts, node, axis)
    if not node.is_op("Concat", *_RECURRENT, *BROADCASTING_OPS):
        return None
    dynamic, fixed = (demand.left, demand.right) if symbols_in(demand.left) else (demand.right, demand.left)
    if len(dynamic) != 1 or (size := product_at(fixed, {})) is None:
        return None
    sizes = {}
    for position, value in enumerate(node.inputs):
        shape = facts.demands.formulas.shape(value) or []
        if -len(shape) <= axis < len(shape) and not (node.is_op(*_RECURRENT) and position not in (0, 5, 6)):
            sizes[position] = shape[axis]
    leader = next((position for position, own in sizes.items() if own == dynamic[0]), None)
    arrays = {
        at: facts.flow.constant(node.input(at), _LARGEST_READ) for at, own in sizes.items() if own == size
    }
    slices = {at: one for at, array in arrays.items() if (one := _repeated(array, axis)) is not None}
    if leader is None or not slices or len(slices) < len(arrays):
        return None

    def rewrite(build: Builder) -> None:
        length = _size_of(build, node.proto.input[leader], axis)
        for position, one in slices.items():
            parts = [length if at == axis % one.ndim else build.ints([1]) for at in range(one.ndim)]
            target = build.op("Concat", *parts, axis=0)
            build.editor.set_input(node, position, build.op("Expand", build.constant(one), target))

    name = quote(node.proto.input[next(iter(slices))])
    summary = f"repeat {name} as often as {node} needs it, if {size} stood for the dynamic size"
    return _repair(node, summary, rewrite, size) if node.opset >= 8 else None


def _shrink_constant(facts: Facts, node: Node, axis: int) -> Repair | None:
    array = facts.flow.constant(node.input(0), _LARGEST_READ)
    if array is None or (one := _repeated(array, axis)) is None:
        return None
    size, name = array.shape[axis], quote(node.proto.input[0])
    summary = f"let {node} repeat one slice of {name}, if {size} stood for the dynamic size"
    return _repair(node, summary, lambda build: build.editor.set_input(node, 0, build.constant(one)), size)


def _repeated(array: Array | None, axis: int) -> Array | None:
    """The slice that it repeats along the axis."""
    if array is None or not array.size:
        return None
    first = array.take([0], axis)
    return first if (array == first).all() else None


def _size_of(build: Builder, name: str, axis: int) -> str:
    """As a list of one."""
    return build.slice(build.op("Shape", name), 0, axis, axis + 1 or np.iinfo(np.int64).max)


def _repair(node: Node, summary: str, rewrite: Callable[[Builder], None], size: int) -> Repair:
    def apply(editor: Editor) -> None:
        rewrite(Builder(editor, node))
        _forget_size(editor, node, size)

    return Repair(FIXER, summary, apply, [node], Safety.UNSAFE, bound=Bound())


def _forget_size(editor: Editor, start: Node, size: int) -> None:
    """What follows the node no longer has the size that it may be declared with."""
    pending = [start]
    while pending:
        for value in filter(None, pending.pop().outputs):
            if editor.has_forgotten(value):
                continue
            editor.forget_annotations([value])
            pending += [*(use.node for use in value.uses), *value.captured_by]
            for dim in value.declared.tensor_type.shape.dim if value.is_output and value.declared else ():
                if dim.dim_value == size:
                    dim.Clear()
