"""Type and shape inference of ONNX Runtime's strength, node by node, so that no error stops it."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from onnx import GraphProto, TensorProto, TypeProto, helper

from onnxlint.facts import dtypes
from onnxlint.facts.constants import SMALL, Constants
from onnxlint.facts.inference import InferenceFailure, content_of, infer_with_onnx, outline_of
from onnxlint.facts.schemas import Signature, signature_of
from onnxlint.model.dims import static_size
from onnxlint.model.graph import Node, Scope, Use, Value

Shape = tuple[int | None, ...]


class Result(NamedTuple):
    """The place where a subgraph returns a value."""

    scope: Scope
    position: int


class Operand(NamedTuple):
    value: Value
    dtype: str
    slot: Use | Result


@dataclass(frozen=True)
class TypeConflict:
    """Values that must have one type, and do not."""

    node: Node
    operands: tuple[Operand, ...]
    parameter: str | None = None
    """The schema's type parameter; None where the subgraphs of a control-flow node disagree."""
    results: tuple[Value, ...] = ()
    """The node's outputs that get the same type."""
    allowed: frozenset[str] | None = None
    presumed: str | None = None
    """The type that an operand has only if an earlier conflict is settled against its constants."""


class _Description(NamedTuple):
    proto: TypeProto
    """Held, so that its id stays its own."""
    dtype: str | None
    shape: Shape | None
    serialized: bytes


class Types:
    def __init__(self, graph: Scope, constants: Constants, *, shapes_are_final: bool = False) -> None:
        self.conflicts: list[TypeConflict] = []
        self.errors: dict[Node, str] = {}
        """What onnx's inference objected to."""
        self._constants = constants
        self.shapes_are_final = shapes_are_final
        self._types: dict[Value, TypeProto] = {}
        self._names: dict[Value, str | None] = {}
        self._guessed: set[Value] = set()
        self._described: dict[int, _Description] = {}
        self._operands: dict[Value | None, Hashable] = {None: None}
        self._results: dict[Hashable, list[tuple[int, TypeProto | None, bool]]] = {}
        """Layers repeat, so most nodes ask what an earlier one did."""
        self._infer_scope(graph, [])
        self._operands, self._results = {}, {}

    def of(self, value: Value | None) -> TypeProto | None:
        return self._types.get(value) if value else None

    def dtype(self, value: Value | None) -> str | None:
        return self._names.get(value) if value else None

    def certain_dtype(self, value: Value | None) -> str | None:
        """None also where the type hangs on how an earlier conflict is settled."""
        return None if value in self._guessed else self.dtype(value)

    def shape(self, value: Value | None) -> Shape | None:
        """None for an unknown rank; a dim is None where it is dynamic."""
        proto = self._types.get(value) if value else None
        return None if proto is None else self._describe(proto).shape

    def _describe(self, proto: TypeProto) -> _Description:
        """Many values share one proto."""
        if (found := self._described.get(id(proto))) is None:
            found = _Description(proto, dtypes.type_name(proto), shape_of(proto), proto.SerializeToString())
            self._described[id(proto)] = found
        return found

    def conflicts_of(self, value: Value) -> list[TypeConflict]:
        return self._conflicts_by_value.get(value, [])

    @cached_property
    def _conflicts_by_value(self) -> dict[Value, list[TypeConflict]]:
        found: dict[Value, list[TypeConflict]] = {}
        for conflict in self.conflicts:
            for operand in conflict.operands:
                found.setdefault(operand.value, []).append(conflict)
        return found

    def _set(self, value: Value, inferred: TypeProto | None, *, guessed: bool = False) -> None:
        declared = value.declared
        merged: TypeProto | None
        if inferred is not None and declared == inferred:
            merged = inferred
        elif self.shapes_are_final and declared is not None and inferred is not None:
            merged = _with_dtype(declared, dtypes.type_name(inferred))
        else:
            merged = _merge(inferred, declared)
        if merged is not None:
            self._types[value] = merged
            self._names[value] = self._describe(merged).dtype
        if guessed:
            self._guessed.add(value)

    def _infer_scope(self, scope: Scope, given: Sequence[TypeProto | None]) -> None:
        for value in scope.values.values():
            if value.initializer is not None:
                self._set_initializer(value, value.initializer)
            elif value.argument:
                self._set(value, self.of(value.argument), guessed=value.argument in self._guessed)
            elif value.is_input and isinstance(scope.proto, GraphProto):
                self._set(value, None)
        for value, passed in zip(scope.inputs, given, strict=False):
            if passed is not None and self.dtype(value) in (None, dtypes.type_name(passed)):
                self._set(value, passed)
        for node in scope.nodes:
            self._infer_node(node)

    def _set_initializer(self, value: Value, tensor: TensorProto) -> None:
        own = _tensor_type(tensor.data_type, tuple(tensor.dims))
        if self._constants.tensor(value) is None and value.declared is not None:
            own = _with_dtype(
                value.declared, dtypes.type_name(own)
            )  # only a default: any fitting shape may come
        self._types[value], self._names[value] = own, self._describe(own).dtype

    def _infer_node(self, node: Node) -> None:
        inferred: Sequence[TypeProto | None] = []
        if node.body:
            self._infer_scope(node.body, [])
            for output, result in zip(node.outputs, node.body.outputs, strict=False):
                if output:
                    self._set(output, self.of(result), guessed=result in self._guessed)
            return
        conflicts_before = len(self.conflicts)
        if node.is_op("If"):
            inferred = self._infer_if(node)
        elif node.is_op("Loop", "Scan") and "body" in node.subgraphs:
            inferred = self._infer_loop(node, node.subgraphs["body"])
        else:
            for subgraph in node.subgraphs.values():
                self._infer_scope(subgraph, [])
            if signature := signature_of(node):
                self._infer_op(node, signature)
                return
        guessed = len(self.conflicts) > conflicts_before or not self._guessed.isdisjoint(node.reads())
        for position, output in enumerate(node.outputs):
            if output:
                self._set(output, inferred[position] if position < len(inferred) else None, guessed=guessed)

    def _infer_op(self, node: Node, signature: Signature) -> None:
        question = None if node.subgraphs else self._question(node)
        results = self._results.get(question)
        if results is None:
            conflicts_before = len(self.conflicts)
            results = list(self._inferred_results(node, signature))
            if question and len(self.conflicts) == conflicts_before and node not in self.errors:
                self._results[question] = results
        for position, result, guessed in results:
            if output := node.outputs[position]:
                self._set(output, result, guessed=guessed)

    def _question(self, node: Node) -> Hashable:
        """All that inference looks at, without the names."""
        for value in node.inputs:
            if value not in self._operands:
                self._operands[value] = self._operand(value)
        operands = tuple([self._operands[value] for value in node.inputs])
        return outline_of(node), operands

    def _operand(self, value: Value | None) -> Hashable:
        proto, tensor = self.of(value), self._constants.tensor(value)
        return (
            proto and self._describe(proto).serialized,
            tensor is not None and (content_of(tensor) if _is_small(tensor) else True),
            value in self._guessed,
            value is not None and value.is_omitted,
        )

    def _inferred_results(
        self, node: Node, signature: Signature
    ) -> Iterator[tuple[int, TypeProto | None, bool]]:
        """The position and type of each output, and whether that type is a guess."""
        bound, unsure = self._bind(node, signature)
        inputs = {}
        for _, value, formal in signature.bound_inputs(node):
            if (known := self.of(value)) is not None:
                agreed = bound.get(formal.type) if formal.is_homogeneous else None
                inputs[value.name] = (
                    known if agreed in (None, self.dtype(value)) else _with_dtype(known, agreed)
                )
        inferred = self._ask_onnx(node, signature, inputs)
        for position, output, formal in signature.bound_outputs(node):
            result = inferred.get(output.name)
            if dtypes.type_name(result) is None:
                allowed = signature.allowed(formal.type)
                name = next(iter(allowed)) if len(allowed) == 1 else bound.get(formal.type)
                result = (
                    _with_dtype(result or TypeProto(), name)
                    if name and dtypes.is_element_type(name)
                    else result
                )
            is_free = (
                formal.type not in bound
                and len(signature.allowed(formal.type)) > 1
                and not node.is_op("Cast")
            )
            yield position, result, formal.type in unsure or (is_free and bool(unsure))

    def _bind(self, node: Node, signature: Signature) -> tuple[dict[str, str], set[str]]:
        """The type of each type parameter, and the parameters whose type is only a guess."""
        operands: dict[str, list[Operand]] = {}
        for position, value, formal in signature.bound_inputs(node):
            if formal.is_homogeneous and formal.type in signature.constraints and (name := self.dtype(value)):
                operands.setdefault(formal.type, []).append(Operand(value, name, Use(node, position)))
        bound, unsure = {}, set()
        for parameter, group in operands.items():
            certain = [operand for operand in group if operand.value not in self._guessed]
            computed = [operand for operand in group if self._constants.tensor(operand.value) is None]
            anchors = [operand for operand in computed if operand.value not in self._guessed]
            bound[parameter] = (anchors or computed or group)[0].dtype
            presumed = bound[parameter] if computed and not anchors else None
            if presumed and certain:
                certain = [operand for operand in group if operand in certain or operand is computed[0]]
            if presumed or len({operand.dtype for operand in certain}) != 1:
                unsure.add(parameter)
            if len({operand.dtype for operand in certain}) > 1:
                results = tuple(
                    value for _, value, formal in signature.bound_outputs(node) if formal.type == parameter
                )
                allowed = signature.allowed(parameter)
                self.conflicts.append(
                    TypeConflict(node, tuple(certain), parameter, results, allowed, presumed)
                )
        return bound, unsure

    def _ask_onnx(
        self, node: Node, signature: Signature, inputs: dict[str, TypeProto]
    ) -> dict[str, TypeProto]:
        present = [value for value in node.inputs if value and not value.is_omitted]
        if node.subgraphs or any(self.dtype(value) is None for value in present):
            return {}
        data = {}
        for value in present:
            tensor = self._constants.tensor(value)
            if tensor is not None and _is_small(tensor):
                data[value.name] = tensor
        inputs = {value.name: self._types[value] for value in present} | inputs
        try:
            return infer_with_onnx(node, signature, inputs, data)
        except InferenceFailure as error:
            self.errors[node] = str(error)
            return {}

    def _infer_if(self, node: Node) -> list[TypeProto | None]:
        branches = list(node.subgraphs.values())
        for branch in branches:
            self._infer_scope(branch, [])
        inferred = []
        for position, results in enumerate(zip(*(branch.outputs for branch in branches), strict=False)):
            slots = [Result(branch, position) for branch in branches]
            self._require_same(node, list(zip(results, slots, strict=True)), node.output(position))
            inferred.append(_common([self.of(result) for result in results]))
        return inferred

    def _infer_loop(self, node: Node, body: Scope) -> list[TypeProto | None]:
        """Loop and Scan: carried values may change shape on the way, and scanned ones gain an axis."""
        layout = loop_layout(node)
        given = [_without_shape(self.of(value)) for value in node.inputs[layout.skipped :]]
        if node.is_op("Loop"):
            given[:2] = [
                helper.make_tensor_type_proto(kind, None) for kind in (TensorProto.INT64, TensorProto.BOOL)
            ]
        self._infer_scope(body, given)
        inferred: list[TypeProto | None] = []
        for position, result in enumerate(body.outputs[layout.first_result :]):
            if position < layout.carried:
                start = layout.first_carried + position
                places: list[tuple[Value | None, Use | Result]] = [(node.input(start), Use(node, start))]
                places.append((result, Result(body, layout.first_result + position)))
                formals = body.inputs[start - layout.skipped :]
                self._require_same(
                    node, places, node.output(position), self.dtype(formals[0]) if formals else None
                )
            inferred.append(_without_shape(self.of(result)))
        return inferred

    def _settled_dtype(self, value: Value) -> str | None:
        """A guess counts where the annotation agrees, or one conflict would hide all that follow."""
        name = self.dtype(value)
        return name if value not in self._guessed or name == dtypes.type_name(value.declared) else None

    def _require_same(
        self,
        node: Node,
        places: Sequence[tuple[Value | None, Use | Result]],
        output: Value | None,
        required: str | None = None,
    ) -> None:
        operands = tuple(
            Operand(v, name, slot) for v, slot in places if v and (name := self._settled_dtype(v))
        )
        if any(operand.dtype.startswith("optional") for operand in operands):
            return  # an optional goes together with what it holds
        if len({operand.dtype for operand in operands} | ({required} if required else set())) > 1:
            allowed = frozenset([required]) if required else None
            self.conflicts.append(TypeConflict(node, operands, None, (output,) if output else (), allowed))


class LoopLayout(NamedTuple):
    skipped: int
    """Inputs of the node that the body does not get."""
    first_carried: int
    carried: int
    first_result: int
    """The first output of the body that becomes one of the node."""


def loop_layout(node: Node) -> LoopLayout:
    if node.is_op("Loop"):
        return LoopLayout(0, 2, max(len(node.inputs) - 2, 0), 1)
    skipped = int(node.opset < 9)  # sequence_lens
    return LoopLayout(skipped, skipped, len(node.inputs) - skipped - node.attribute("num_scan_inputs", 0), 0)


def shape_of(proto: TypeProto | None) -> Shape | None:
    if proto is None or not proto.tensor_type.HasField("shape"):
        return None
    return tuple(
        [dim.dim_value if dim.dim_value > 0 else static_size(dim) for dim in proto.tensor_type.shape.dim]
    )


@lru_cache(maxsize=1024)
def _tensor_type(element: int, dims: tuple[int, ...]) -> TypeProto:
    return helper.make_tensor_type_proto(element, dims)


def _is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= SMALL and not tensor.data_location


def _copy(proto: TypeProto) -> TypeProto:
    copy = TypeProto()
    copy.CopyFrom(proto)
    return copy


def _with_dtype(proto: TypeProto, name: str | None) -> TypeProto:
    if name is None or not dtypes.is_element_type(name) or dtypes.type_name(proto) == name:
        return proto
    copy = _copy(proto)
    copy.tensor_type.elem_type = dtypes.number_of(name)
    return copy


def _without_shape(proto: TypeProto | None) -> TypeProto | None:
    if proto is None or not proto.HasField("tensor_type"):
        return proto
    return helper.make_tensor_type_proto(proto.tensor_type.elem_type, None)


def _common(alternatives: Sequence[TypeProto | None]) -> TypeProto | None:
    """What holds for every one of them."""
    known = [proto for proto in alternatives if proto is not None]
    shapes = [shape_of(proto) for proto in alternatives]
    if not known or None in shapes or len({len(shape or ()) for shape in shapes}) > 1:
        return _without_shape(known[0]) if known else None
    dims = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*filter(None, shapes), strict=True)]
    return helper.make_tensor_type_proto(known[0].tensor_type.elem_type, dims)


def _merge(inferred: TypeProto | None, declared: TypeProto | None) -> TypeProto | None:
    """The inferred type, with its gaps filled from the declared one."""
    if inferred is None or declared is None or not inferred.HasField("tensor_type"):
        return (
            _without_negative_dims(declared)
            if inferred is None or not inferred.WhichOneof("value")
            else inferred
        )
    own, given = shape_of(inferred), shape_of(declared)
    name = dtypes.type_name(inferred) or dtypes.type_name(declared)
    if own is None and given is not None:
        return _without_negative_dims(_with_dtype(declared, name))
    merged = _with_dtype(inferred, name)
    if own is not None and given is not None and len(own) == len(given) and None in own:
        merged = _copy(merged)
        for dim, size, declared_size in zip(merged.tensor_type.shape.dim, own, given, strict=True):
            if size is None and declared_size is not None:
                dim.dim_value = declared_size
    return merged


def _without_negative_dims(proto: TypeProto | None) -> TypeProto | None:
    """ONNX Runtime reads a size of -1 as unknown; onnx's inference would compute with it."""
    if proto is None or all(dim.dim_value >= 0 for dim in proto.tensor_type.shape.dim):
        return proto
    copy = _copy(proto)
    for dim in copy.tensor_type.shape.dim:
        if dim.dim_value < 0:
            dim.Clear()
    return copy
