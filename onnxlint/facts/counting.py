"""The float tensors that are computed from sizes, positions and other whole numbers alone."""

from collections.abc import Callable

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.half import in_running_order, is_product
from onnxlint.model.graph import Node, Value

_MAKE_INDICES = ("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", "TopK", "Range")


def counted_values(facts: Facts, is_source: Callable[[Value], bool] = lambda value: True) -> set[Value]:
    """From each Cast of an integer that `is_source`, as far as only constants are mixed in."""
    counted: set[Value] = set()
    constant: set[Value] = set()

    def is_constant(value: Value) -> bool:
        return value in constant or facts.constants.tensor(value) is not None

    for node in in_running_order(facts):
        if node.subgraphs or node.body:
            continue
        sources = [facts.flow.source(value) or value for value in node.inputs if value]
        data = [value for value in sources if _is_data(facts, value)]
        made = [value for value in node.outputs if value and _is_data(facts, value)]
        if node.is_op("Cast", "CastLike") and facts.types.dtype(node.input(0)) in ("int32", "int64"):
            if is_constant(sources[0]):
                constant.update(made)
            elif is_source(sources[0]):
                counted.update(made)
        elif all(map(is_constant, data)) and (data or node.is_op("ConstantOfShape")):
            if node.is_op("Range") and not all(map(is_constant, sources)):
                counted.update(made)
            elif not node.is_op("Gather") or all(map(is_constant, sources)):  # else an embedding
                constant.update(made)
        elif data and all(v in counted or is_constant(v) for v in data) and not _is_layer(facts, node):
            counted.update(made)
    return counted


def is_index(facts: Facts, value: Value) -> bool:
    """Whether an integer tensor is made from sizes or from positions that a node has selected."""
    pending, seen = [value], {value}
    while pending:
        node = facts.flow.producer(pending.pop())
        if node and node.is_op(*_MAKE_INDICES):
            return True
        for operand in node.inputs if node else ():
            if operand and operand not in seen and facts.types.dtype(operand) in ("int32", "int64"):
                seen.add(operand)
                pending.append(operand)
    return False


def _is_data(facts: Facts, value: Value) -> bool:
    """A float, or a quantized one."""
    return facts.types.dtype(value) in (*dtypes.FLOATS, "int8", "uint8", "int16", "uint16")


def _is_layer(facts: Facts, node: Node) -> bool:
    """Not the outer product of positions and frequencies."""
    if not is_product(node):
        return False
    if node.is_op("Einsum"):
        return any(len(facts.types.shape(value) or ()) > 1 for value in node.inputs)
    return not (node.is_op("MatMul") and 1 in _inner_sizes(facts, node))


def _inner_sizes(facts: Facts, product: Node) -> tuple[object, ...]:
    left, right = (facts.shapes.expected(value) or () for value in product.inputs)
    return (*left[-1:], *right[-2:-1])
