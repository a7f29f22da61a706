"""Carry a wide type on through later nodes, in place of narrowing a result."""

from collections.abc import Callable
from typing import NamedTuple

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.later import inputs_bound_to, outputs_bound_to, parameter_of, types_required_by
from onnxlint.facts.op_kinds import OpKind, kind_of
from onnxlint.facts.schemas import signature_of
from onnxlint.facts.types import Operand
from onnxlint.fixers import casting
from onnxlint.model.graph import Node, Use, Value


class Widening(NamedTuple):
    nodes: list[Node]
    """Those that then compute in the wide type."""
    operands: list[Operand]
    """Their narrower operands."""
    values: list[Value]
    """Those whose annotations then no longer hold."""


class Widener:
    """Serves the conflicts of one model in turn. What one has walked, no other walks again."""

    def __init__(self, facts: Facts, takes: Callable[[Node, str, str], bool]) -> None:
        """`takes` says whether a node runs with a type for one of its type parameters."""
        self._facts, self._takes = facts, takes
        self._widened: dict[Node, str | None] = {}

    def widen(self, results: tuple[Value, ...], wide: str) -> Widening | None:
        """None unless an annotation or an op asks for `wide` further on, and none for another type."""
        steps: dict[tuple[Node, str], None] = {}
        region = self._follow(results, wide, steps)
        operands = [
            Operand(value, name, Use(node, position))
            for node, parameter in (steps if region else ())
            for position, value in inputs_bound_to(node, parameter)
            if value not in region and (name := self._facts.types.certain_dtype(value)) and name != wide
        ]
        works = bool(region) and all(casting.is_lossless(self._facts, each.value, wide) for each in operands)
        nodes = dict.fromkeys((node for node, _ in steps), wide if works else None)
        self._widened |= nodes
        return Widening(list(nodes), operands, []) if works else None

    def promote(self, results: tuple[Value, ...], wide: str) -> Widening:
        """As far as promotion takes `wide`. Where it ends at a narrower type, that is the next conflict."""
        found = Widening([], [], list(results))
        narrower: list[Operand] = []
        pending = list(results)
        while pending:
            for use in pending.pop().uses:
                node, parameter = use.node, parameter_of(use)
                if parameter is None or node in self._widened or types_required_by(use):
                    continue
                self._widened[node] = None
                others = self._other_operands(node, parameter, wide)
                if self._is_promoted(node, parameter, others, wide):
                    self._widened[node] = wide
                    made = outputs_bound_to(node, parameter)
                    found.nodes.append(node)
                    found.values.extend(made)
                    narrower += others
                    pending += made
        region = set(found.values)
        found.operands.extend(operand for operand in narrower if operand.value not in region)
        return found

    def _other_operands(self, node: Node, parameter: str, wide: str) -> list[Operand]:
        return [
            Operand(value, name, Use(node, position))
            for position, value in inputs_bound_to(node, parameter)
            if (name := self._facts.types.certain_dtype(value)) and name != wide
        ]

    def _is_promoted(self, node: Node, parameter: str, others: list[Operand], wide: str) -> bool:
        signature = signature_of(node)
        if signature is None or wide not in signature.allowed(parameter):
            return False
        # Sizes that only pass through a Concat would be rounded for nothing.
        may_round = wide in ("float", "double") and kind_of(node) is not OpKind.MOVES
        return self._takes(node, parameter, wide) and all(
            dtypes.widens(name, wide) or (may_round and name in dtypes.INTEGERS) for _, name, _ in others
        )

    def _follow(
        self, results: tuple[Value, ...], wide: str, steps: dict[tuple[Node, str], None]
    ) -> set[Value]:
        """The values that would be wide; none where that cannot be."""
        region, pending, asked = set(results), list(results), set[str | None]()
        while pending and asked <= {wide}:
            value = pending.pop()
            if value.declared is not None or value.is_output or value.captured_by:
                asked.add(None if value.captured_by else dtypes.type_name(value.declared))
            for node, position in value.uses:
                signature = None if node.subgraphs else signature_of(node)
                formals = signature.bound_inputs(node) if signature else ()
                formal = next((formal for at, _, formal in formals if at == position), None)
                if signature is None or formal is None or not formal.is_homogeneous:
                    asked.add(None)
                elif len(allowed := signature.allowed(formal.type)) == 1:
                    asked |= allowed
                elif node in self._widened:
                    asked.add(self._widened[node])
                elif wide not in allowed or not self._takes(node, formal.type, wide):
                    asked.add(None)
                elif (node, formal.type) not in steps:
                    steps[node, formal.type] = None
                    made = [v for _, v, output in signature.bound_outputs(node) if output.type == formal.type]
                    region.update(made)
                    pending += made
        return region if asked == {wide} else set()
