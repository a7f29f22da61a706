"""An index over a model: who makes and who reads each value, at any depth.

The index wraps the protos and keeps everything in them, so it also describes broken models:
dangling inputs, duplicate names, nodes out of order. Each call of a local function gets a scope of
its own, since types and constants differ from call to call.
"""

from __future__ import annotations

import gc
import heapq
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, TypeProto, helper

from onnxlint.errors import ModelError
from onnxlint.model.model import Body, Model, nested
from onnxlint.text import quote

MAX_NODES = 1_000_000
MAX_DEPTH = 100
_LARGE_GRAPH = 5000
_DEFAULT_OPSET = 19  # where a model imports only other domains, ONNX Runtime takes its own newest


class Use(NamedTuple):
    node: Node
    position: int


@dataclass(eq=False, slots=True, repr=False)
class Value:
    name: str
    scope: Scope
    producer: Node | None = None
    declared: TypeProto | None = None
    initializer: TensorProto | None = None
    """For a sparse initializer, a tensor of the right type and shape with no data."""
    is_input: bool = False
    is_output: bool = False
    argument: Value | None = None
    """For the input of a function, what this call passes."""
    uses: list[Use] = field(default_factory=list)
    captured_by: list[Node] = field(default_factory=list)
    """Nodes of the same scope whose subgraphs read the value."""

    @property
    def is_dangling(self) -> bool:
        return not (self.producer or self.initializer is not None or self.is_input)

    @property
    def is_omitted(self) -> bool:
        """Whether this is an input of a function that the call leaves out."""
        if not (self.is_input and isinstance(self.scope.proto, FunctionProto)):
            return False
        return self.argument is None or self.argument.is_omitted

    @property
    def readers(self) -> list[Node]:
        """The nodes of its own scope that need the value, once for each edge."""
        return [use.node for use in self.uses if use.node.scope is self.scope] + self.captured_by

    def __repr__(self) -> str:
        return quote(self.name)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    proto: NodeProto
    scope: Scope
    op_type: str
    domain: str
    attributes: dict[str, AttributeProto]
    """With references to a function's attributes resolved."""
    inputs: list[Value | None] = field(default_factory=list)
    outputs: list[Value | None] = field(default_factory=list)
    captures: list[Value] = field(default_factory=list)
    """Outer values that the node's subgraphs read, each once."""
    subgraphs: dict[str, Scope] = field(default_factory=dict)
    body: Scope | None = None
    """The local function that the node calls."""

    @property
    def name(self) -> str:
        """The node's name; for an unnamed node, that of its first output."""
        return self.proto.name or next(filter(None, self.proto.output), "")

    @property
    def opset(self) -> int:
        return self.scope.opsets.get(self.domain, 0)

    def is_op(self, *op_types: str) -> bool:
        """Whether the node is one of these standard ONNX ops."""
        return self.op_type in op_types and not self.domain

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def output(self, position: int = 0) -> Value | None:
        return self.outputs[position] if position < len(self.outputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        if name not in self.attributes or not self.attributes[name].type:
            return default
        value = helper.get_attribute_value(self.attributes[name])
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def reads(self) -> list[Value]:
        return [*filter(None, self.inputs), *self.captures]

    def resolved_proto(self) -> NodeProto:
        """The proto as this call of the surrounding function sees it."""
        if not any(attribute.ref_attr_name for attribute in self.proto.attribute):
            return self.proto
        resolved = NodeProto()
        resolved.CopyFrom(self.proto)
        del resolved.attribute[:]
        resolved.attribute.extend(self.attributes.values())
        return resolved

    def __repr__(self) -> str:
        return f"{self.op_type} {quote(self.name)}"


@dataclass(eq=False, slots=True, repr=False)
class Scope:
    """The main graph, a subgraph, or one call of a local function."""

    proto: Body
    opsets: dict[str, int]
    owner: Node | None = None
    role: str = ""
    """The attribute of `owner` that holds the subgraph."""
    nodes: list[Node] = field(default_factory=list)
    """Producers come before their readers, unless the graph has a cycle."""
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    values: dict[str, Value] = field(default_factory=dict)

    @property
    def outer(self) -> Scope | None:
        """The scope whose values this one can read."""
        return self.owner.scope if self.owner and isinstance(self.proto, GraphProto) else None

    @property
    def owners(self) -> list[Node]:
        """The control-flow nodes and calls around the scope, outermost first."""
        return [*self.owner.scope.owners, self.owner] if self.owner else []

    @property
    def is_in_function(self) -> bool:
        return any(owner.body for owner in self.owners)

    @property
    def path(self) -> str | None:
        if self.owner is None:
            return None
        if isinstance(self.proto, FunctionProto):
            step = f"function {quote(self.proto.name)} called by {quote(self.owner.name)}"
        else:
            step = f"{self.role} of {self.owner}"
        around = self.owner.scope.path
        return f"{around} > {step}" if around else step

    def scopes(self) -> Iterator[Scope]:
        """This scope and every scope inside it."""
        yield self
        for node in self.nodes:
            for inner in (*node.subgraphs.values(), node.body):
                if inner:
                    yield from inner.scopes()

    def walk(self) -> Iterator[Node]:
        """Every node at any depth."""
        for scope in self.scopes():
            yield from scope.nodes


def index_model(model: Model) -> Scope:
    if _expanded_size(model) > MAX_NODES:
        raise ModelError(f"the model has more than {MAX_NODES:,} nodes once its functions are expanded")
    opsets = {"": _DEFAULT_OPSET} | opsets_of(model.proto.opset_import)
    return _Indexer(model).scope(model.proto.graph, opsets, None, "", {})


def is_large(model: Model) -> bool:
    """Whether it takes seconds to index or load the graph, whatever its weights."""
    return len(model.proto.graph.node) > _LARGE_GRAPH


def free_unused_indexes(model: Model) -> None:
    """An index is full of cycles, so that of a large graph stays long after its last use."""
    if is_large(model):
        gc.collect()


def _expanded_size(model: Model) -> int:
    """Counted without expanding anything: a few functions that each call the next twice make billions."""
    functions = {(f.domain, f.name, f.overload): f for f in model.proto.functions}
    sizes: dict[tuple[str, str, str], int] = {}

    def size(root: Body, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise ModelError(f"local functions are nested more than {MAX_DEPTH} deep")
        calls = [(n.domain, n.op_type, n.overload) for body in nested(root) for n in body.node]
        for call in (call for call in calls if call in functions and call not in sizes):
            sizes[call] = 0  # one that calls itself is refused by name later
            sizes[call] = size(functions[call], depth + 1)
        return sum(1 + sizes.get(call, 0) for call in calls)

    return size(model.proto.graph, 0) if functions else len(model.proto.graph.node)


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class _Indexer:
    def __init__(self, model: Model) -> None:
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in model.proto.functions}
        self._calling: list[tuple[str, str, str]] = []
        self._captured: set[tuple[Node, Value]] = set()

    def scope(
        self,
        body: Body,
        opsets: dict[str, int],
        owner: Node | None,
        role: str,
        bound: dict[str, AttributeProto],
    ) -> Scope:
        scope = Scope(body, opsets, owner, role)
        _define_inputs(scope)
        scope.nodes = [_define_node(scope, proto, bound) for proto in body.node]
        for node in scope.nodes:
            self._connect(node, bound)
        declarations = list(body.value_info)
        if isinstance(body, GraphProto):
            declarations += [*body.output, *body.input]
        for info in declarations:
            if info.name in scope.values and info.type.WhichOneof("value"):
                scope.values[info.name].declared = info.type
        names = [info.name for info in body.output] if isinstance(body, GraphProto) else list(body.output)
        scope.outputs = [_look_up(scope, name, self._captured) for name in names]
        for value in scope.outputs:
            value.is_output |= value.scope is scope
        scope.nodes = _in_dependency_order(scope.nodes)
        return scope

    def _connect(self, node: Node, bound: dict[str, AttributeProto]) -> None:
        own_values = node.scope.values
        for position, name in enumerate(node.proto.input[:]):
            value = (own_values.get(name) or _look_up(node.scope, name, self._captured)) if name else None
            node.inputs.append(value)
            if value:
                value.uses.append(Use(node, position))
        for name, attribute in node.attributes.items():
            if attribute.HasField("g"):
                node.subgraphs[name] = self.scope(attribute.g, node.scope.opsets, node, name, bound)
        if self._functions and (key := (node.domain, node.op_type, node.proto.overload)) in self._functions:
            node.body = self._call(node, key)

    def _call(self, node: Node, key: tuple[str, str, str]) -> Scope:
        function = self._functions[key]
        if key in self._calling:
            raise ModelError(f"local function {quote(function.name)} calls itself")
        if len(self._calling) >= MAX_DEPTH:
            raise ModelError(f"local functions are nested more than {MAX_DEPTH} deep")
        bound = {default.name: default for default in function.attribute_proto} | node.attributes
        self._calling.append(key)
        # ONNX Runtime inlines the body, so the model's opsets count, whatever the function declares.
        body = self.scope(function, opsets_of(function.opset_import) | node.scope.opsets, node, "", bound)
        self._calling.pop()
        return body


def _define_inputs(scope: Scope) -> None:
    def define(name: str) -> Value:
        return scope.values.setdefault(name, Value(name, scope))

    if isinstance(scope.proto, GraphProto):
        scope.inputs = [define(info.name) for info in scope.proto.input]
        for tensor in scope.proto.initializer:
            define(tensor.name).initializer = tensor
        for sparse in scope.proto.sparse_initializer:
            outline = TensorProto(
                name=sparse.values.name, data_type=sparse.values.data_type, dims=sparse.dims
            )
            define(outline.name).initializer = outline
    else:
        scope.inputs = [define(name) for name in scope.proto.input]
        for value, argument in zip(scope.inputs, scope.owner.inputs if scope.owner else [], strict=False):
            value.argument = argument
    for value in scope.inputs:
        value.is_input = True


def _define_node(scope: Scope, proto: NodeProto, bound: dict[str, AttributeProto]) -> Node:
    attributes = {}
    # A list of protobuf's is iterated much faster as a slice.
    for attribute in proto.attribute[:]:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in bound:
            attributes[attribute.name] = resolved = AttributeProto()
            resolved.CopyFrom(bound[attribute.ref_attr_name])
            resolved.name = attribute.name
    node = Node(proto, scope, sys.intern(proto.op_type), _domain(proto.domain), attributes)
    for name in proto.output[:]:
        value = Value(name, scope, node) if name else None
        node.outputs.append(value)
        if value:
            scope.values.setdefault(name, value)
    return node


def _look_up(scope: Scope, name: str, captured: set[tuple[Node, Value]]) -> Value:
    """The value that `name` means in `scope`; a dangling one where nothing defines it."""
    crossed: list[Node] = []
    current: Scope | None = scope
    while current is not None and name not in current.values:
        if current.owner:
            crossed.append(current.owner)
        current = current.outer
    if current is None:
        return scope.values.setdefault(name, Value(name, scope))
    value = current.values[name]
    for owner in crossed:
        if (owner, value) not in captured:
            captured.add((owner, value))
            owner.captures.append(value)
            if owner.scope is current:
                value.captured_by.append(owner)
    return value


def _is_in_order(nodes: list[Node]) -> bool:
    later = set(nodes)
    for node in nodes:
        for value in (*node.inputs, *node.captures):
            if value and value.producer in later:
                return False
        later.remove(node)
    return True


def _in_dependency_order(nodes: list[Node]) -> list[Node]:
    """The file's order where that works. Nodes on a cycle come last."""
    if _is_in_order(nodes):
        return nodes
    position = {node: index for index, node in enumerate(nodes)}
    needs = [{position[v.producer] for v in node.reads() if v.producer in position} for node in nodes]
    needed_by: list[list[int]] = [[] for _ in nodes]
    for index, needed in enumerate(needs):
        for need in needed:
            needed_by[need].append(index)
    ready = [index for index, needed in enumerate(needs) if not needed]
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for later in needed_by[index]:
            needs[later].remove(index)
            if not needs[later]:
                heapq.heappush(ready, later)
    return [nodes[index] for index in order] + [
        node for node, needed in zip(nodes, needs, strict=True) if needed
    ]
