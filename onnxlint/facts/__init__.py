"""What can be known about a model without running it. Nothing here changes the model."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from onnxlint.facts.batches import Batches
from onnxlint.facts.caches import Cache, caches
from onnxlint.facts.constants import Constants
from onnxlint.facts.cost import Cost
from onnxlint.facts.dependence import Dependence
from onnxlint.facts.flow import Flow
from onnxlint.facts.later import LaterUses
from onnxlint.facts.merged import MergedFlow
from onnxlint.facts.origins import DimOrigins
from onnxlint.facts.ranges import Ranges
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node, Scope, Value, index_model
from onnxlint.model.model import Model

if TYPE_CHECKING:
    from onnxlint.facts.demands import Demands
    from onnxlint.facts.limits import Limit
    from onnxlint.facts.relations import Relations
    from onnxlint.facts.selections import Selections
    from onnxlint.facts.shapes import Shapes


class Facts:
    """Each kind of fact is worked out when it is first asked for."""

    def __init__(self, model: Model, *, shapes_are_final: bool = False) -> None:
        """`shapes_are_final` is for a graph that ONNX Runtime annotated: its shapes are taken as they are."""
        self.model = model
        self.graph: Scope = index_model(model)
        self.constants = Constants(model)
        self._shapes_are_final = shapes_are_final
        self.type_sources: dict[Value, Value] = {}
        self.expected_types: dict[Value, str | None] = {}
        """What `provenance` has found, so that it walks a long chain only once."""
        self.known_limits: dict[tuple[str, str, str], Limit | None] = {}
        """What `limits` has found, since it tries thousands of sizes for each demand."""

    @cached_property
    def nodes(self) -> list[Node]:
        """Every node at any depth; those of a function once for each call."""
        return list(self.graph.walk())

    @cached_property
    def types(self) -> Types:
        """Types and shapes as far as ONNX Runtime's own inference gets."""
        return Types(self.graph, self.constants, shapes_are_final=self._shapes_are_final)

    @cached_property
    def shapes(self) -> Shapes:
        """Symbolic shapes, which know more."""
        from onnxlint.facts.shapes import Shapes  # imports sympy

        return Shapes(self.graph, self.types, self.constants)

    def nodes_of(self, *op_types: str) -> list[Node]:
        """The nodes with these op types, in any domain, that call no local function."""
        return [node for op_type in op_types for node in self._by_op.get(op_type, ())]

    @cached_property
    def _by_op(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in (node for node in self.nodes if not node.body):
            found.setdefault(node.op_type, []).append(node)
        return found

    @cached_property
    def cost(self) -> Cost:
        return Cost(self)

    @cached_property
    def flow(self) -> Flow:
        return Flow(self)

    @cached_property
    def merged_flow(self) -> MergedFlow:
        return MergedFlow(self)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self)

    @cached_property
    def later(self) -> LaterUses:
        return LaterUses(self.nodes, self.constants)

    @cached_property
    def origins(self) -> DimOrigins:
        return DimOrigins(self)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self)

    @cached_property
    def caches(self) -> list[Cache]:
        return caches(self)

    @cached_property
    def demands(self) -> Demands:
        """What the nodes require of the dynamic input dims."""
        from onnxlint.facts.demands import Demands  # imports sympy

        return Demands(self.nodes, self.shapes, self.types)

    @cached_property
    def relations(self) -> Relations:
        """How input dims follow from each other."""
        from onnxlint.facts.relations import Relations  # imports sympy

        return Relations(self)

    @cached_property
    def limits(self) -> list[Limit]:
        """The sizes that those requirements leave."""
        from onnxlint.facts.limits import limits

        return list(limits(self))

    @cached_property
    def selections(self) -> Selections:
        from onnxlint.facts.selections import Selections

        return Selections(self)
