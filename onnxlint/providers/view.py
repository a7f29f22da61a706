"""The graph as a provider sees it, and how its nodes relate to the user's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from onnxlint.facts import Facts
from onnxlint.model.graph import Node, Value
from onnxlint.providers.inlining import PREFIX
from onnxlint.runtime.session import SessionResult
from onnxlint.text import quote

UNNAMED = "onnxlint-unnamed-"
_LATER_CALL = re.compile(r"_token_\d+")  # how ONNX Runtime tells the calls of one function apart


@dataclass(frozen=True, eq=False)
class View:
    facts: Facts
    """Of the graph that the provider sees. Every node in it has a name of its own."""
    written: Facts
    """Of the user's graph."""
    inlinable: frozenset[str] = frozenset()
    """Function ops that the release inlines where no provider and no CPU kernel takes them."""
    inlined_from: Mapping[str, str] = field(default_factory=dict)
    """For a node from the body of a function op, the name of that op's node."""
    approximate: str | None = None
    """Why ONNX Runtime did not produce the graph."""
    cpu_failure: SessionResult | None = None

    def original(self, node: Node) -> Node | None:
        """The user's node that this one stands for; None for one that the optimizer added."""
        same_name = self._written_nodes.get(self.inlined_from.get(node.proto.name, node.proto.name), [])
        if len(same_name) == 1:
            return same_name[0]
        is_inlined = node.proto.name.startswith(PREFIX)
        for output in filter(None, node.outputs):
            if (value := self.original_value(output)) and value.producer:
                return _maker(value) if is_inlined else value.producer
        # Of a function with several calls, any one shows the place in the file.
        in_any_call = self._written_nodes.get(_LATER_CALL.sub("", node.proto.name))
        return in_any_call[0] if in_any_call and is_inlined else None

    def original_value(self, value: Value) -> Value | None:
        candidates = self._written_values.get(value.name, [])
        alike = [other for other in candidates if other.scope.role == value.scope.role]
        return next(iter(alike or candidates), None)

    def name(self, node: Node) -> str:
        """The name that the user knows the node by."""
        if original := self.original(node):
            return original.name
        return next(filter(None, node.proto.output), "") if UNNAMED in node.name else node.name

    def label(self, node: Node) -> str:
        return f"{node.op_type} {quote(self.name(node))}"

    @cached_property
    def _written_nodes(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for number, node in enumerate(self.written.nodes):
            found.setdefault(_seen_name(node, node.proto.name or f"{UNNAMED}{number}"), []).append(node)
        return found

    @cached_property
    def _written_values(self) -> dict[str, list[Value]]:
        found: dict[str, list[Value]] = {}
        for scope in self.written.graph.scopes():
            for name, value in scope.values.items():
                found.setdefault(_seen_name(value, name), []).append(value)
        return found


def _maker(value: Value) -> Node | None:
    """For the result of a call, the node inside the function."""
    node = value.producer
    while node and node.body and node.outputs.index(value) < len(node.body.outputs):
        value = node.body.outputs[node.outputs.index(value)]
        if value.producer is None:
            break
        node = value.producer
    return node


def _seen_name(item: Node | Value, name: str) -> str:
    call = next((owner for owner in reversed(item.scope.owners) if owner.body), None)
    return f"{PREFIX}{call.op_type}_{name}" if call else name
