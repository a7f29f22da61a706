"""Find equivalent nodes that a provider takes, for one node that it refuses.

The node is tried as a model of its own, with the shapes and constants that the provider sees. A form
may have nodes that need a form in turn. What comes out is spliced into the real model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import Repair, cast_around, safe_if
from onnxlint.fixers.equivalents import FIXER, FORMS, Equivalent, Site
from onnxlint.fixers.equivalents.site import NotHere
from onnxlint.model.edit import Editor
from onnxlint.model.graph import Node, Value
from onnxlint.model.model import Model
from onnxlint.providers import MODELLED
from onnxlint.providers.approximate import approximate_graph
from onnxlint.providers.cpu import CpuSupport
from onnxlint.providers.plan import Plan

_MOST_STEPS = 40
_DEEPEST = 4


@dataclass(frozen=True)
class Patch:
    """A graph to put in the place of a node.

    Its inputs and outputs are called `in0` and `out0`, and so on.
    """

    graph: GraphProto
    summary: str
    is_exact: bool


class Patcher:
    def __init__(self, plan: Plan, *, unsafe: bool) -> None:
        self._plan, self._facts, self._unsafe = plan, plan.view.written, unsafe
        self._seen = {
            value.name: value for scope in plan.view.facts.graph.scopes() for value in scope.values.values()
        }
        self._known: dict[bytes, Patch | None] = {}
        self._cpu = CpuSupport(plan.target.release)

    def repair(self, node: Node) -> Repair | None:
        """For a node of the user's graph."""
        if (
            node.subgraphs
            or node.body
            or node.scope.is_in_function
            or not (FORMS.get(node.op_type) or self._has_kernel_table)
        ):
            return None
        operands, alone = self._alone(node)
        key = alone.proto.SerializeToString(deterministic=True)
        if key not in self._known:
            self._known[key] = self._solve(alone)
        if (patch := self._known[key]) is None:
            return None
        summary = f"write {node.op_type} as {patch.summary}"
        return Repair(
            FIXER,
            summary,
            lambda editor: _splice(editor, node, operands, patch),
            [node],
            safe_if(patch.is_exact),
        )

    @property
    def _has_kernel_table(self) -> bool:
        return MODELLED[self._plan.target.ep].accepts_types is not None

    def _alone(self, node: Node) -> tuple[list[Value], Model]:
        looks_back = {op for each in FORMS.get(node.op_type, ()) for op in each.looks_back}
        before = [
            v.producer
            for v in node.inputs
            if v and v.producer and v.producer.is_op(*looks_back) and v.scope is node.scope
        ]
        names = {
            v: f"out{at}" for at, v in enumerate(node.outputs) if v and (v.uses or v.is_output or at == 0)
        }
        names |= {value: f"between{at}" for at, step in enumerate(before) for value in step.outputs if value}
        operands = list(
            dict.fromkeys(v for step in (*before, node) for v in step.inputs if v and v not in names)
        )
        names |= {value: f"in{at}" for at, value in enumerate(operands)}
        graph = GraphProto(output=[self._info(v, names[v]) for v in node.outputs if v and v in names])
        for step in (*before, node):
            inputs, outputs = (
                [names.get(v, "") if v else "" for v in values] for values in (step.inputs, step.outputs)
            )
            while outputs and not outputs[-1]:
                outputs.pop()
            graph.node.add(
                op_type=step.op_type,
                domain=step.domain,
                input=inputs,
                output=outputs,
                attribute=step.attributes.values(),
            )
        for value in operands:
            if (tensor := self._constant(value)) is None:
                graph.input.append(self._info(value, names[value]))
            else:
                graph.initializer.append(tensor)
                graph.initializer[-1].name = names[value]
        opsets = [helper.make_opsetid(*entry) for entry in node.scope.opsets.items()]
        return operands, replace(
            self._facts.model, proto=ModelProto(ir_version=8, opset_import=opsets, graph=graph)
        )

    def _info(self, value: Value, name: str) -> ValueInfoProto:
        seen = self._plan.view.facts.types.of(self._seen.get(value.name))
        proto = self._facts.types.of(value) if shape_of(seen) is None else seen
        dtype = self._facts.types.dtype(value) or ""
        if dtypes.is_element_type(dtype):
            proto = helper.make_tensor_type_proto(dtypes.number_of(dtype), shape_of(proto))
        return ValueInfoProto(name=name, type=proto)

    def _constant(self, value: Value) -> TensorProto | None:
        """With its elements if they are few; large ones only get in the way."""
        view = self._plan.view.facts
        seen = self._seen.get(value.name)
        tensor = (
            view.constants.tensor(seen)
            if seen
            else self._facts.constants.tensor(self._facts.flow.source(value))
        )
        array = self._facts.flow.constant(value, 64) if tensor is not None or seen is None else None
        array = view.constants.read(tensor, 64) if array is None else array
        if array is not None and array.size <= 64:
            return numpy_helper.from_array(array)
        return None if tensor is None else TensorProto(data_type=tensor.data_type, dims=tensor.dims)

    def _solve(self, alone: Model) -> Patch | None:
        for model, summary, is_exact in self._rewrites(
            alone,
            "out0"
            if "out0" in alone.proto.graph.node[-1].output
            else next(filter(None, alone.proto.graph.node[-1].output)),
        ):
            if found := self._settled(model, _DEEPEST, [_MOST_STEPS]):
                return Patch(found[0].proto.graph, summary, is_exact and found[1])
        return None

    def _settled(
        self, model: Model, depth: int, budget: list[int], only: set[str] | None = None
    ) -> tuple[Model, bool] | None:
        """The model once the provider takes all of it, or all of the nodes that make `only`."""
        is_exact = True
        while refused := self._first_refused(model, only):
            budget[0] -= 1
            old = {name for node in model.proto.graph.node for name in node.output} - {refused}
            for rewritten, _, is_step_exact in (
                self._rewrites(model, refused) if depth and budget[0] > 0 else ()
            ):
                new = {name for node in rewritten.proto.graph.node for name in node.output} - old
                if found := self._settled(rewritten, depth - 1, budget, new):
                    model, is_exact = found[0], is_exact and is_step_exact and found[1]
                    break
            else:
                return None
        return model, is_exact

    def _first_refused(self, model: Model, only: set[str] | None) -> str | None:
        """The output of the first node that is left after folding and is refused.

        It must run on the CPU too.
        """
        target, facts = self._plan.target, Facts(approximate_graph(model))
        for node in facts.graph.nodes:
            name = next(filter(None, node.proto.output))
            is_copy = node.is_op("Identity") and facts.flow.is_returned(node.output())
            if (
                (only is None or name in only)
                and not is_copy
                and (
                    MODELLED[target.ep].refusal(facts, node, target)
                    or self._cpu.lacking(facts, node)
                    or node in facts.types.errors
                )
            ):
                return name
        return None

    def _rewrites(self, model: Model, output: str) -> Iterator[tuple[Model, str, bool]]:
        op_type = next(node.op_type for node in model.proto.graph.node if output in node.output)
        for each in FORMS.get(op_type, ()):
            if (each.is_exact or self._unsafe) and (rewritten := apply_form(each, model, output)):
                yield rewritten, each.make.__doc__ or "", each.is_exact
        if accepts := MODELLED[self._plan.target.ep].accepts_types:
            facts = Facts(model.copy())
            node = facts.graph.values[output].producer
            assert node is not None
            repair = cast_around.retype(facts, node, lambda bound: accepts(node, bound, self._plan.target))
            if repair and repair.apply and (repair.safety == "safe" or self._unsafe):
                repair.apply(editor := Editor(facts.model))
                editor.finish()
                yield facts.model, "the same op in another type, between Casts", repair.safety == "safe"


def apply_form(equivalent: Equivalent, model: Model, output: str) -> Model | None:
    facts = Facts(model.copy())
    editor, node = Editor(facts.model), facts.graph.values[output].producer
    assert node is not None
    site = Site(facts, editor, node)
    try:
        made = equivalent.make(site)
    except NotHere:
        return None
    results = [made] if isinstance(made, str) else list(made)
    if any(name and not (results[at:] and results[at]) for at, name in enumerate(node.proto.output)):
        return None
    for result in results:
        editor.release(result)
    site.instead(*results)
    editor.finish()
    return facts.model


def _splice(editor: Editor, node: Node, operands: list[Value], patch: Patch) -> None:
    names = {"": ""} | {f"in{at}": value.name for at, value in enumerate(operands)}
    names |= {f"out{at}": name for at, name in enumerate(node.proto.output)}
    for tensor in (tensor for tensor in patch.graph.initializer if tensor.name not in names):
        stored = TensorProto.FromString(tensor.SerializeToString())
        names[tensor.name] = stored.name = editor.fresh_name(f"{node.name}/constant")
        editor.define_constant(node, stored)
    for step in patch.graph.node:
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
