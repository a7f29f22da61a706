"""The fixer lower-rank."""

import math
from itertools import groupby

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.cost import VIEWS
from onnxlint.fixers import BuiltInFixer, Repair
from onnxlint.fixers.building import Builder
from onnxlint.fixers.permuting import MAX_RANK, permuted
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural

_EXPLANATION = """\
Compute at rank 5 or less what the graph computes above it.

Window attention and pixel shuffles reshape to rank 6, transpose and reshape back. Axes of size 1 are
dropped and neighbouring ones merged, and a Transpose that is still too large is done in steps.

Precondition: the node's shapes are proven, static and not empty, and Reshape takes its types.
"""
FIXER = BuiltInFixer("lower-rank", _EXPLANATION)

_ELEMENTWISE = (
    *(
        "Relu",
        "LeakyRelu",
        "Sigmoid",
        "Tanh",
        "Neg",
        "Abs",
        "Sqrt",
        "Exp",
        "Erf",
        "Cast",
        "Reciprocal",
        "Gelu",
    ),
    *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Where", "Expand"),
)
_ALONG_AXIS = ("Softmax", "Gather", "Concat", "ReduceMean", "ReduceSum", "ReduceMax")


def lower(facts: Facts) -> Repair | None:
    nodes = [node for node in facts.graph.nodes if _is_high(facts, node) and _can_lower(facts, node)]
    if not nodes:
        return None

    def apply(editor: Editor) -> None:
        low: dict[Value | None, str] = {}
        for node in nodes:
            build = Builder(editor, node)
            names = [low.get(value, name) for value, name in zip(node.inputs, node.proto.input, strict=True)]
            low[node.output()] = result = _lowered(facts, build, names)
            build.instead(build.reshape(result, _shape(facts, node.output())))
            editor.release(node.proto.output[0])

    return Repair(FIXER, f"compute {plural(len(nodes), 'node')} at rank {MAX_RANK} or less", apply, nodes)


def _shape(facts: Facts, value: Value | None) -> list[int]:
    return list(facts.shapes.static(value) or ())


def _is_high(facts: Facts, node: Node) -> bool:
    shapes = [facts.shapes.static(value) for value in (*node.inputs, *node.outputs) if value]
    return all(shape is not None and 0 not in shape for shape in shapes) and any(
        len(shape or ()) > MAX_RANK for shape in shapes
    )


def _can_lower(facts: Facts, node: Node) -> bool:
    types = {facts.types.dtype(value) for value in (*node.inputs, *node.outputs) if value}
    if node.output() is None or not types.issubset(dtypes.BY_WIDTH):
        return False
    if node.is_op(*_ELEMENTWISE):
        return len(_merged(facts, node)[0]) <= MAX_RANK
    return node.is_op(*VIEWS, "Transpose") or (node.is_op(*_ALONG_AXIS) and _axis(facts, node) is not None)


def _axis(facts: Facts, node: Node) -> int | None:
    rank, given = len(_shape(facts, node.input(0))), facts.shapes.array(node.input(1))
    if node.op_type.startswith("Reduce"):
        axes = node.attribute("axes", []) if given is None else given.ravel().tolist()
        return int(axes[0] % rank) if len(axes) == 1 else None
    axis = int(node.attribute("axis", -1 if node.op_type == "Softmax" else 0) % (rank or 1))
    if node.op_type == "Softmax" and node.opset < 13 and (axis != rank - 1 or "axis" not in node.attributes):
        return None
    return None if node.op_type == "Gather" and len(_shape(facts, node.input(1))) > 2 else axis


def _merged(facts: Facts, node: Node) -> list[list[int]]:
    """The shapes of the result and the operands, with neighbouring axes that broadcast alike as one."""
    result = _shape(facts, node.output())
    operands = [_shape(facts, value) for value in node.inputs[: 1 if node.op_type == "Expand" else None]]
    columns = zip(result, *([1] * (len(result) - len(shape)) + shape for shape in operands), strict=True)
    groups = groupby(
        (column for column in columns if column[0] != 1), lambda column: [size == 1 for size in column]
    )
    merged = []
    for _, group in groups:
        merged.append([math.prod(sizes) for sizes in zip(*group, strict=True)])
    return [list(shape) for shape in zip(*merged, strict=True)] or [[1]] * (len(operands) + 1)


def _lowered(facts: Facts, build: Builder, names: list[str]) -> str:
    node, shape = build.node, _shape(facts, build.node.input(0))
    attributes = {name: node.attribute(name) for name in node.attributes}
    if node.is_op(*VIEWS):
        return names[0]
    if node.is_op("Transpose"):
        return permuted(build, names[0], shape, node.attribute("perm") or range(len(shape))[::-1])
    if node.is_op(*_ELEMENTWISE):
        result, *shapes = _merged(facts, node)
        operands = [build.reshape(name, sizes) for name, sizes in zip(names, shapes, strict=False)]
        if node.op_type == "Expand":
            operands.append(build.ints(result))
        return build.op(node.op_type, *operands, **attributes)
    axis = _axis(facts, node) or 0
    sizes = [math.prod(shape[:axis]), -1, math.prod(shape[axis + 1 :])]
    if node.is_op("Concat"):
        return build.op("Concat", *(build.reshape(name, [*sizes, 1]) for name in names), axis=1)
    if node.op_type.startswith("Reduce"):
        return build.reduce(node.op_type, build.reshape(names[0], sizes), [1])
    return build.op(node.op_type, build.reshape(names[0], sizes), *names[1:], axis=1)
