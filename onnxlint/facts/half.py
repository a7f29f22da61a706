"""Which nodes compute in float16, and which could."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.schemas import signature_of
from onnxlint.model.functions import separate_calls, shared_calls
from onnxlint.model.graph import Node, Value

LARGEST = 65504.0
SMALLEST_NORMAL = 2.0**-14
SMALLEST = 2.0**-24
LAST_WHOLE_NUMBER = 2048
"""Up to here, float16 holds every whole number."""

READ_ANY_TYPE = ("Cast", "Shape", "Size")
_TYPED_BY_ATTRIBUTE = ("Cast", "ConstantOfShape")
# The schemas allow float16 for these operands, which are no data, and the kernels do not.
_ALWAYS_FLOAT = {"Resize": ("T2",), "OneHot": ("T1", "T2")}
_PRODUCTS = ("MatMul", "Gemm", "Conv", "Attention", "Einsum", "LSTM", "GRU", "RNN", "MoE")


class Slots(NamedTuple):
    """The positions at which a node reads and makes float16, when it computes in that."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def read(self, node: Node) -> list[Value]:
        return [value for at in self.inputs if (value := node.inputs[at])]

    def made(self, node: Node) -> list[Value]:
        return [value for at in self.outputs if (value := node.outputs[at])]

    def values(self, node: Node) -> list[Value]:
        return self.read(node) + self.made(node)


HalfNodes = Mapping[Node, Slots]
"""Nodes that compute in float16, producers first."""


def with_own_bodies(facts: Facts) -> Facts:
    """Each call of a function has other values, and so may need other types. `nodes` keeps its order."""
    if not shared_calls(facts.nodes):
        return facts
    copy = facts.model.copy()
    separate_calls(copy)
    return Facts(copy)


def in_running_order(facts: Facts) -> list[Node]:
    """The nodes of a subgraph or function come where it runs."""
    order: list[Node] = []
    pending = facts.graph.nodes[::-1]
    while pending:
        order.append(node := pending.pop())
        for scope in (*node.subgraphs.values(), node.body):
            pending += scope.nodes[::-1] if scope else []
    return order


def half_nodes(facts: Facts) -> dict[Node, Slots]:
    """As the model's types say."""
    found = {}
    for node in filter(_computes, in_running_order(facts)):
        operands = [] if node.is_op(*READ_ANY_TYPE) else node.inputs
        slots = Slots(_half_positions(facts, operands), _half_positions(facts, node.outputs))
        if slots.inputs or slots.outputs:
            found[node] = slots
    return found


def _half_positions(facts: Facts, values: list[Value | None]) -> tuple[int, ...]:
    return tuple(at for at, value in enumerate(values) if facts.types.dtype(value) == "float16")


def _computes(node: Node) -> bool:
    return not (node.is_op("Constant") or node.subgraphs or node.body)


def float_nodes(facts: Facts) -> list[Node]:
    """Those that compute in float32."""
    found = []
    for node in filter(_computes, in_running_order(facts)):
        values = node.outputs if node.is_op(*READ_ANY_TYPE) else (*node.inputs, *node.outputs)
        if "float" in map(facts.types.dtype, values):
            found.append(node)
    return found


def retypable(facts: Facts, nodes: Iterable[Node], dtype: str) -> dict[Node, Slots]:
    """Those of the nodes that compute in `dtype`, and whose op takes both float16 and float32."""
    return {node: slots for node in nodes if (slots := _slots(facts, node, dtype))}


def _slots(facts: Facts, node: Node, dtype: str) -> Slots | None:
    signature = signature_of(node)
    types = [facts.types.dtype(value) for value in (*node.inputs, *node.outputs) if value]
    if signature is None or not all(name and dtypes.is_element_type(name) for name in types):
        return None  # a sequence would change its type with the tensors in it
    if node.is_op(*_TYPED_BY_ATTRIBUTE):
        return Slots((), (0,)) if facts.types.dtype(node.output()) == dtype else None
    if node.is_op(*READ_ANY_TYPE) or {"dtype", "output_dtype", "to"} & node.attributes.keys():
        return None
    parameters, inputs = set(), []
    for position, value, formal in signature.bound_inputs(node):
        takes_both = {"float", "float16"} <= signature.allowed(formal.type)
        is_data = formal.type not in _ALWAYS_FLOAT.get(node.op_type, ())
        if takes_both and is_data and facts.types.dtype(value) == dtype and not value.is_omitted:
            parameters.add(formal.type)
            inputs.append(position)
    outputs = []
    for position, value, formal in signature.bound_outputs(node):
        if formal.type in parameters:
            outputs.append(position)
        elif facts.types.dtype(value) == dtype and "float16" in signature.allowed(formal.type):
            return None  # its type follows an input's, in a way that the schema does not say
    return Slots(tuple(inputs), tuple(outputs)) if inputs else None


def without(half: HalfNodes, nodes: Iterable[Node]) -> dict[Node, Slots]:
    left_out = set(nodes)
    return {node: slots for node, slots in half.items() if node not in left_out}


def is_product(node: Node) -> bool:
    """These hold nearly all the compute, and are what float16 makes faster."""
    return any(word in node.op_type for word in _PRODUCTS) and not node.body


def half_share(facts: Facts) -> float:
    """Of the estimated compute, without the Casts."""
    compute = {node: count for node, count in facts.cost.compute.items() if not node.is_op("Cast")}
    return sum(compute.get(node, 0) for node in half_nodes(facts)) / max(sum(compute.values()), 1)
