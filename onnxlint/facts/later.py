"""What becomes of a value downstream, for as long as its element type is passed on."""

from collections.abc import Sequence
from typing import NamedTuple

from onnx import GraphProto

from onnxlint.facts import dtypes
from onnxlint.facts.constants import Constants
from onnxlint.facts.op_kinds import OpKind, kind_of
from onnxlint.facts.schemas import signature_of
from onnxlint.model.graph import Node, Use, Value


class Later(NamedTuple):
    kinds: frozenset[OpKind] = frozenset()
    """Of the nodes that compute with it."""
    required: frozenset[str] = frozenset()
    """The types that a declared output, or an operand such as a shape, asks for in the end."""
    stored: frozenset[str] = frozenset()
    """The types of the constants that it meets."""

    def joined(self, other: "Later") -> "Later":
        return Later(self.kinds | other.kinds, self.required | other.required, self.stored | other.stored)


_UNKNOWN = Later(frozenset([OpKind.OTHER]))


class LaterUses:
    def __init__(self, nodes: Sequence[Node], constants: Constants) -> None:
        self._constants = constants
        self._known: dict[Value, Later] = {}
        self._of_node: dict[tuple[Node, str], Later] = {}
        for node in reversed(nodes):
            for value in filter(None, node.outputs):
                self._known[value] = self._derive(value)

    def of(self, values: Sequence[Value]) -> Later:
        found = Later()
        for value in values:
            found = found.joined(self._known.get(value, _UNKNOWN))
        return found

    def _derive(self, value: Value) -> Later:
        found = Later()
        if declared := declared_output_type(value):
            found = Later(required=frozenset([declared]))
        if value.is_output and value.scope.owner:
            found = found.joined(_UNKNOWN)
        for use in value.uses:
            found = found.joined(self._of_use(use))
        return found

    def _of_use(self, use: Use) -> Later:
        if required := types_required_by(use):
            return Later(required=required)
        node, parameter = use.node, parameter_of(use)
        if parameter is None:
            return _UNKNOWN
        if (node, parameter) not in self._of_node:
            operands = [value for _, value in inputs_bound_to(node, parameter)]
            tensors = filter(None, map(self._constants.tensor, operands))
            stored = frozenset(dtypes.name_of(tensor.data_type) or "" for tensor in tensors)
            own = Later(frozenset([kind_of(node)]), stored=stored)
            self._of_node[node, parameter] = own.joined(self.of(outputs_bound_to(node, parameter)))
        return self._of_node[node, parameter]


def declared_output_type(value: Value) -> str | None:
    """Callers rely on the type of an output, whereas an annotation inside the graph may be stale."""
    is_declared = value.is_output and isinstance(value.scope.proto, GraphProto)
    return dtypes.type_name(value.declared) if is_declared else None


def types_required_by(use: Use) -> frozenset[str]:
    """For an operand with a fixed type, or an integer one such as an index. Empty for any other."""
    signature, parameter = signature_of(use.node), parameter_of(use)
    if signature is None or parameter is None:
        return frozenset()
    allowed = signature.allowed(parameter)
    is_index = allowed.isdisjoint(dtypes.FLOATS) and not outputs_bound_to(use.node, parameter)
    return allowed if len(allowed) == 1 or is_index else frozenset()


def required_type(value: Value) -> str | None:
    """The type that the value must have as it leaves its node, where all that read it agree on one."""
    demands = [types_required_by(use) for use in value.uses]
    if declared := declared_output_type(value):
        demands.append(frozenset([declared]))
    if not demands:
        return None
    agreed = frozenset(dtypes.BY_WIDTH).intersection(*demands)
    return "int64" if "int64" in agreed else max(agreed, key=dtypes.BY_WIDTH.index, default=None)


def parameter_of(use: Use) -> str | None:
    """The type parameter, or the fixed type, of an operand. None for control flow and unknown ops."""
    signature = None if use.node.subgraphs else signature_of(use.node)
    if signature is None or not signature.inputs:
        return None
    formal = signature.inputs[min(use.position, len(signature.inputs) - 1)]
    return formal.type if formal.is_homogeneous else None


def inputs_bound_to(node: Node, parameter: str) -> list[tuple[int, Value]]:
    signature = signature_of(node)
    inputs = signature.bound_inputs(node) if signature else ()
    return [(position, value) for position, value, formal in inputs if formal.type == parameter]


def outputs_bound_to(node: Node, parameter: str) -> list[Value]:
    signature = signature_of(node)
    outputs = signature.bound_outputs(node) if signature else ()
    return [value for _, value, formal in outputs if formal.type == parameter]
