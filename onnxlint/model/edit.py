"""Change a model through its index. The index itself is not updated; build a new one afterwards."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from onnxlint.model.graph import Node, Scope, Value
from onnxlint.model.model import Body, Model, bodies, nested, subgraphs
from onnxlint.model.tensors import Array


class Editor:
    """Collects edits, so that many cost one pass over each graph. `finish` completes them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._names = {name for body in bodies(model.proto) for name in _names_in(body)}
        self._numbers: dict[str, int] = {}
        self._added: dict[Scope, list[tuple[Node | None, NodeProto]]] = {}
        self._removed: dict[Scope, list[Node]] = {}
        self._released: set[str] = set()
        self._forgotten: dict[Scope, set[str]] = {}
        self._declarations: dict[Scope, dict[str, list[ValueInfoProto]]] = {}

    def fresh_name(self, hint: str) -> str:
        name = hint
        while name in self._names:
            self._numbers[hint] = self._numbers.get(hint, 1) + 1
            name = f"{hint}_{self._numbers[hint]}"
        self._names.add(name)
        return name

    def add(
        self,
        place: Node | Scope,
        op_type: str,
        inputs: Sequence[str],
        hint: str,
        *,
        outputs: Sequence[str] | None = None,
        domain: str = "",
        **attributes: Any,
    ) -> str:
        """Add a node before `place`, or at the end of a scope, and return the name of its first output."""
        outputs = outputs or [self.fresh_name(hint)]
        name = self.fresh_name(f"{hint}/{op_type}")
        self.add_proto(
            place, helper.make_node(op_type, inputs, outputs, name, domain=domain or None, **attributes)
        )
        return outputs[0]

    def add_proto(self, place: Node | Scope, proto: NodeProto) -> None:
        scope, anchor = (place.scope, place) if isinstance(place, Node) else (place, None)
        self._added.setdefault(scope, []).append((anchor, proto))

    def last_added(self, scope: Scope) -> NodeProto:
        return self._added[scope][-1][1]

    def constant(self, place: Node | Scope, array: Array, hint: str) -> str:
        name = self.fresh_name(hint)
        self.define_constant(place, numpy_helper.from_array(array, name))
        return name

    def define_constant(self, place: Node | Scope, tensor: TensorProto) -> None:
        body = (place.scope if isinstance(place, Node) else place).proto
        # A function has no initializers, and before IR version 4 each must also be an input.
        if isinstance(body, GraphProto) and self.model.proto.ir_version >= 4:
            body.initializer.append(tensor)
        else:
            self.add(place, "Constant", [], tensor.name, outputs=[tensor.name], value=tensor)

    def set_input(self, node: Node, position: int, name: str) -> None:
        node.proto.input.extend([""] * (position + 1 - len(node.proto.input)))
        self._released.add(node.proto.input[position])
        node.proto.input[position] = name

    def set_attribute(self, node: Node, name: str, value: Any) -> None:
        """None removes the attribute."""
        remove_where(node.proto.attribute, lambda attribute: attribute.name == name)
        if value is not None:
            node.proto.attribute.append(helper.make_attribute(name, value))

    def set_result(self, scope: Scope, position: int, name: str) -> None:
        """Make a subgraph or function return another value."""
        if isinstance(scope.proto, GraphProto):
            self._released.add(scope.proto.output[position].name)
            scope.proto.output[position].name = name
        else:
            scope.proto.output[position] = name

    def redirect(self, value: Value, name: str) -> None:
        """Make every node that reads `value` read `name`."""
        for node, position in value.uses:
            self.set_input(node, position, name)

    def remove(self, node: Node) -> None:
        self._removed.setdefault(node.scope, []).append(node)
        self._released.update(value.name for value in node.reads())

    def release(self, name: str) -> None:
        """What makes this value goes at the end, unless something reads it."""
        self._released.add(name)

    def sort(self, scope: Scope) -> None:
        self._added.setdefault(scope, [])

    def annotate(self, value: Value, proto: TypeProto) -> None:
        """Declare the type of a value, in place of any earlier declaration."""
        body = value.scope.proto
        if value.scope not in self._declarations:
            infos = [*body.value_info, *(body.output if isinstance(body, GraphProto) else ())]
            by_name = self._declarations.setdefault(value.scope, {})
            for info in infos:
                by_name.setdefault(info.name, []).append(info)
        known = self._declarations[value.scope].setdefault(value.name, [])
        if not known:
            known.append(body.value_info.add(name=value.name))
        for info in known:
            info.type.CopyFrom(proto)

    def rename_output(self, node: Node, position: int, hint: str) -> str:
        """Give an output a new name, so that a node added after it can take the old one."""
        node.proto.output[position] = name = self.fresh_name(hint)
        return name

    def replace(self, node: Node, op_type: str, inputs: Sequence[str], **attributes: Any) -> None:
        """Turn a node into another standard op. It keeps its name, outputs and doc string."""
        self._released.update(node.proto.input)
        node.proto.op_type = op_type
        node.proto.input[:] = inputs
        node.proto.ClearField("domain")
        del node.proto.attribute[:]
        node.proto.attribute.extend(
            helper.make_attribute(k, v) for k, v in attributes.items() if v is not None
        )

    def forget_annotations(self, values: Iterable[Value]) -> None:
        for value in values:
            self._forgotten.setdefault(value.scope, set()).add(value.name)

    def has_forgotten(self, value: Value) -> bool:
        return value.name in self._forgotten.get(value.scope, ())

    def finish(self) -> None:
        """Put the new nodes in place, and drop what the edits left unused."""
        for scope, names in self._forgotten.items():
            _remove_named(scope.proto.value_info, names)
        for scope in sorted({*self._added, *self._removed}, key=lambda scope: -len(scope.owners)):
            self._rebuild(scope)
        roots: list[Body] = [self.model.proto.graph, *self.model.proto.functions]
        for root in roots:
            _prune(root, self._released)
        self._added, self._removed, self._released = {}, {}, set()
        self._forgotten, self._declarations = {}, {}

    def _rebuild(self, scope: Scope) -> None:
        # Sorting in place keeps the nodes, with all that they hold, from being copied.
        before: dict[Node | None, list[NodeProto]] = {}
        for anchor, proto in self._added.get(scope, []):
            scope.proto.node.append(proto)
            before.setdefault(anchor, []).append(scope.proto.node[-1])
        removed = set(self._removed.get(scope, []))
        order = [p for n in scope.nodes for p in (*before.get(n, []), *([] if n in removed else [n.proto]))]
        order += before.get(None, [])
        _keep_in_order(scope.proto.node, _producers_first(order))


def remove_where(container: Any, is_unwanted: Callable[[Any], bool]) -> None:
    items = list(container)
    kept = [item for item in items if not is_unwanted(item)]
    if len(kept) < len(items):
        _keep_in_order(container, kept)


def _remove_named(container: Any, names: set[str]) -> None:
    remove_where(container, lambda item: item.name in names)


def _keep_in_order(container: Any, kept: list[Any]) -> None:
    ranks = {id(item): rank for rank, item in enumerate(kept)}
    container.sort(key=lambda item: ranks.get(id(item), len(ranks)))
    del container[len(kept) :]


def names_read(node: NodeProto) -> list[str]:
    """The node's inputs, and every name that its subgraphs read or return."""
    names = node.input[:]
    for graph in subgraphs(node):
        names += [info.name for info in graph.output]
        names += [name for inner in graph.node for name in names_read(inner)]
    return names


def _producers_first(nodes: list[NodeProto]) -> list[NodeProto]:
    """The given order, except that a node waits for its producers."""
    pending = {name for node in nodes for name in node.output if name}
    waiting: dict[str, list[NodeProto]] = {}
    order: list[NodeProto] = []
    for node in nodes:
        stack = [node]
        while stack:
            current = stack.pop()
            missing = next((name for name in names_read(current) if name in pending), None)
            if missing is not None:
                waiting.setdefault(missing, []).append(current)
                continue
            order.append(current)
            pending.difference_update(current.output)
            stack += [woken for name in current.output for woken in reversed(waiting.pop(name, []))]
    return order + [node for stuck in waiting.values() for node in stuck]


def _names_in(body: Body) -> Iterable[str]:
    for node in body.node:
        yield from (node.name, *node.input[:], *node.output[:])
    yield from (info.name for info in body.value_info)
    if isinstance(body, GraphProto):
        yield from (info.name for info in (*body.input, *body.output))
        yield from (tensor.name for tensor in body.initializer)
        yield from (sparse.values.name for sparse in body.sparse_initializer)
    else:
        yield from body.input


def _prune(root: Body, released: set[str]) -> None:
    """Drop the nodes and initializers that only fed released values. What was unused before stays."""
    released = set(released) - {""}
    if not released:
        return
    for body in reversed(list(nested(root))):  # inner graphs first, since they release outer values
        needed = {info.name for info in body.output} if isinstance(body, GraphProto) else set(body.output)
        kept: list[NodeProto] = []
        gone: set[str] = set()
        for node in reversed(body.node):
            if needed.isdisjoint(node.output) and not released.isdisjoint(node.output):
                released.update(names_read(node))
                gone.update(node.output)
            else:
                kept.append(node)
                needed.update(filter(None, names_read(node)))
        if gone:
            _keep_in_order(body.node, kept[::-1])
        if isinstance(body, GraphProto):
            defaults = {info.name for info in body.input}
            unused = ({tensor.name for tensor in body.initializer} & released) - needed - defaults
            _remove_named(body.initializer, unused)
            gone |= unused
        _remove_named(body.value_info, gone)
