"""Find equivalent nodes that a provider takes, for one node that it refuses.

The node is tried as a model of its own. A form may have nodes that need a form in turn. What comes out is
spliced into the real model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx import GraphProto, NodeProto, TensorProto

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.ranges import Range, Ranges
from onnxlint.findings import Safety
from onnxlint.fixers import Bound, Repair, cast_around, safe_if
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.equivalents import EQUIVALENTS, FIXER
from onnxlint.fixers.forms import Form
from onnxlint.fixers.proven import forget_unproven_sizes
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.placement.alone import Cutter
from onnxlint.providers.approximate import approximate_graph
from onnxlint.providers.cpu.support import CpuSupport
from onnxlint.providers.plan import Plan
from onnxlint.providers.support import support_of

_MOST_STEPS = 40
_DEEPEST = 4


@dataclass(frozen=True)
class Patch:
    """A graph to put in the place of a node.

    Its inputs and outputs are called `in0` and `out0`, and so on.
    """

    graph: GraphProto
    summary: str
    bound: Bound | None
    """None where it is right for every input."""


@dataclass
class _Budget:
    """The refused nodes that may still be tried for one patch."""

    steps: int = _MOST_STEPS


class _Given(NamedTuple):
    """What the user's graph shows about a node, and the node alone does not."""

    needs_nan: bool
    ranges: tuple[tuple[str, Range], ...]
    """Of the integer operands, by their names in the model of the node."""


class _Rewritten(NamedTuple):
    model: Model
    summary: str
    bound: Bound | None


class Patcher:
    def __init__(self, plan: Plan, *, unsafe: bool) -> None:
        self._plan, self._facts, self._unsafe = plan, plan.view.written, unsafe
        self._support = support_of(plan.target)
        self._cutter = Cutter(plan.view)
        self._known: dict[tuple[bytes, tuple[Form, ...], _Given], Patch | None] = {}
        self._cpu = CpuSupport(plan.target.release, plan.target.platform)

    def repair(self, node: Node) -> Repair | None:
        """For a node of the user's graph."""
        has_forms = EQUIVALENTS.of(node) or self._support.has_kernel_table
        if node.subgraphs or node.body or node.scope.is_in_function or not has_forms:
            return None
        operands, alone = self._cutter.cut_out(node)
        given = self._given(node, operands)
        forms = tuple(self._allowed_forms(node))
        key = (alone.proto.SerializeToString(deterministic=True), forms, given)
        if key not in self._known:
            self._known[key] = self._solve(alone, forms, given)
        if (patch := self._known[key]) is None:
            return None

        def apply(editor: Editor) -> None:
            forget_unproven_sizes(self._facts, editor, node)
            _splice(editor, node, operands, patch.graph)

        return Repair(
            FIXER,
            f"write {node.op_type} as {patch.summary}",
            apply,
            [node],
            safe_if(patch.bound is None),
            bound=patch.bound,
        )

    def _given(self, node: Node, operands: list[Value]) -> _Given:
        facts = self._facts
        ranges = [
            (f"in{at}", facts.ranges.of(value))
            for at, value in enumerate(operands)
            # Only a change of type has a use for them.
            if self._support.has_kernel_table and facts.types.dtype(value) in dtypes.INTEGERS
        ]
        return _Given(not facts.flow.tested_for_nan.isdisjoint(node.outputs), tuple(ranges))

    def _allowed_forms(self, node: Node) -> Iterator[Form]:
        for form in EQUIVALENTS.of(node):
            checked = form.checked(self._facts, node)
            if checked and (checked.is_exact or self._unsafe):
                yield checked

    def _solve(self, alone: Model, forms: Sequence[Form], given: _Given) -> Patch | None:
        output = next(filter(None, alone.proto.graph.node[-1].output))
        for model, summary, bound in self._rewrites(alone, output, forms, given, unsafe=self._unsafe):
            if settled := self._settled(model, _DEEPEST, _Budget(), given):
                return Patch(settled.proto.graph, summary, bound)
        return None

    def _settled(
        self, model: Model, depth: int, budget: _Budget, given: _Given, only: set[str] | None = None
    ) -> Model | None:
        """The model once the provider takes all of it, or all of the nodes that make `only`.

        These inner rewrites are all exact: the bound of an inner node would say nothing of the result.
        """
        while refused := self._first_refused(model, only):
            budget.steps -= 1
            if not depth or budget.steps <= 0:
                return None
            old = {name for node in model.proto.graph.node for name in node.output} - {refused}
            forms = _exact_forms(model, refused, given.needs_nan)
            for rewritten, _, _ in self._rewrites(model, refused, forms, given, unsafe=False):
                new = {name for node in rewritten.proto.graph.node for name in node.output} - old
                if settled := self._settled(rewritten, depth - 1, budget, given, new):
                    model = settled
                    break
            else:
                return None
        return model

    def _first_refused(self, model: Model, only: set[str] | None) -> str | None:
        """The output of the first node that is left after folding and is refused.

        It must run on the CPU too.
        """
        target, facts = self._plan.target, Facts(approximate_graph(model))
        refused = self._plan.ask(Facts(model.copy())) if self._plan.ask else set()
        for node in facts.graph.nodes:
            name = next(filter(None, node.proto.output))
            is_copy = node.is_op("Identity") and facts.flow.is_returned(node.output())
            if (
                (only is None or name in only)
                and not is_copy
                and (
                    name in refused
                    or self._support.refusal(facts, node, target)
                    or self._support.fails_on(facts, node)
                    or self._cpu.lacking(facts, node)
                    or node in facts.types.errors
                )
            ):
                return name
        return None

    def _rewrites(
        self, model: Model, output: str, forms: Sequence[Form], given: _Given, *, unsafe: bool
    ) -> Iterator[_Rewritten]:
        for form in forms:
            facts = Facts(model.copy())
            if written := form.repair(facts, _producer(facts, output), FIXER, is_alone=True):
                apply_repairs(facts.model, [written])
                yield _Rewritten(facts.model, form.description, form.bound)
        if self._support.has_kernel_table:
            facts, ranges = Facts(model.copy()), dict(given.ranges)
            facts.ranges = Ranges(facts, assume=lambda value: ranges.get(value.name))
            node = _producer(facts, output)
            repair = cast_around.retype(
                facts, node, lambda types: self._support.accepts_types(node, types, self._plan.target)
            )
            if repair and (repair.safety is Safety.SAFE or unsafe):
                apply_repairs(facts.model, [repair])
                summary = "the same op in another type, between Casts"
                if repair.caveat:
                    summary += f", which {repair.caveat}"
                bound = None if repair.safety is Safety.SAFE else repair.bound or Bound()
                yield _Rewritten(facts.model, summary, bound)


def _exact_forms(model: Model, output: str, needs_nan: bool) -> list[Form]:
    node = next(node for node in model.proto.graph.node if output in node.output)
    return [
        form
        for form in EQUIVALENTS.entries.get((node.domain, node.op_type), ())
        if form.is_exact and not form.condition and (form.keeps_nan or not needs_nan)
    ]


def _producer(facts: Facts, output: str) -> Node:
    node = facts.graph.values[output].producer
    assert node is not None
    return node


def _splice(editor: Editor, node: Node, operands: list[Value], graph: GraphProto) -> None:
    names = {"": ""} | {f"in{at}": value.name for at, value in enumerate(operands)}
    names |= {f"out{at}": name for at, name in enumerate(node.proto.output)}
    for tensor in (tensor for tensor in graph.initializer if tensor.name not in names):
        stored = TensorProto.FromString(tensor.SerializeToString())
        names[tensor.name] = stored.name = editor.fresh_name(f"{node.name}/constant")
        editor.define_constant(node, stored)
    for step in graph.node:
        names |= {
            name: editor.fresh_name(f"{node.name}/{step.op_type.lower()}")
            for name in step.output
            if name not in names
        }
        proto = NodeProto(
            op_type=step.op_type,
            input=[names[n] for n in step.input],
            output=[names[n] for n in step.output],
            attribute=step.attribute,
        )
        if step.domain:
            proto.domain = step.domain
        if "out0" in step.output:  # the user's name and notes stay with the result
            proto.name = node.proto.name or editor.fresh_name(f"{node.name}/{step.op_type}")
            proto.metadata_props.extend(node.proto.metadata_props)
            proto.MergeFrom(NodeProto(doc_string=node.proto.doc_string or None))
        else:
            proto.name = editor.fresh_name(f"{node.name}/{step.op_type}")
        editor.add_proto(node, proto)
    editor.remove(node)
    for value in filter(None, node.outputs[1:]):
        editor.release(value.name)  # a part of a Split that nothing reads
