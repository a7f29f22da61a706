"""Get the graph that a provider sees: after the basic optimizations, before any Cast is inserted.

The CPU build of the target release produces it. That build goes further than it would with a
provider present: it inlines function ops and inserts Casts wherever it lacks a kernel. `stand_ins`
prevents the first, and `cpu_casts` undoes the second.
"""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace

from onnx import GraphProto, helper

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.facts.cost import require_foldable
from onnxlint.facts.kernels import has_kernel
from onnxlint.model.edit import Editor, remove_where
from onnxlint.model.graph import Node
from onnxlint.model.model import Model, all_nodes, nested
from onnxlint.platforms import this_platform
from onnxlint.providers import first_inference, inlining, merging, stand_ins
from onnxlint.providers.approximate import approximate_graph
from onnxlint.providers.cpu_casts import undo_cpu_casts
from onnxlint.providers.view import UNNAMED, View
from onnxlint.runtime.optimized import optimized_graph
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import SessionResult
from onnxlint.target import Target

_INLINED_WITHOUT_TRACE = ("CastLike",)  # one node in the body, so no name gives it away
_MOST_MERGE_ROUNDS = 4


@dataclass(frozen=True)
class Viewer:
    runtimes: Runtimes
    target: Target

    def first_view(self, written: Facts, takes: Callable[[Facts, Node], bool]) -> View:
        """`takes` says whether the provider takes a node of the graph as it is written."""
        require_foldable(written)
        level = self.target.at_level("disable" if self.target.session.opt_level == "disable" else "basic")
        named = with_node_names(written)
        try:
            dump = optimized_graph(self.runtimes, named, level)
        except SetupError as error:
            return self._approximate(named, written, str(error))
        if isinstance(dump, SessionResult):
            reason = f"the CPU build cannot load the model ({dump.message})"
            return replace(self._approximate(named, written, reason), cpu_failure=dump)
        inlinable = _inlined_ops(dump)
        # With local functions in the model, what no provider takes is inlined before the optimizer runs.
        early = bool(written.model.proto.functions)
        kept = set()
        for node in self._lacking_kernel(written, inlinable):
            is_in_function = any(owner.body for owner in node.scope.owners)
            if not is_in_function and (not early or takes(written, node)):
                kept.add(node)
        kept -= _fused_into_clips(written, kept, dump)
        if kept:
            dump = self._optimized_keeping(named, written, kept, level) or dump
        elif first_inference.contradicts_declarations(dump, written):
            first_inference.adopt_undisturbed_shapes(self.runtimes, named, level, dump)
        undo_cpu_casts(dump, named)
        _make_names_unique(dump)
        view = View(Facts(dump, shapes_are_final=True), written, inlinable)
        return self._reinferred(view, dump) if early else view

    def with_inlined(self, view: View, untaken: Container[Node]) -> tuple[View, set[str]] | None:
        """The view once the untaken function ops are inlined, and the names of the new nodes."""
        wanted = {node.name for node in self._lacking_kernel(view.facts, view.inlinable) if node in untaken}
        if not wanted:
            return None
        facts = Facts(view.facts.model.copy(), shapes_are_final=True)
        editor = Editor(facts.model)
        added: dict[str, str] = {}
        for node in facts.nodes:
            if node.name in wanted and (body := inlining.function_body(facts, node)):
                origin = view.inlined_from.get(node.name, node.name)
                added |= {proto.name: origin for proto in inlining.inline(editor, node, body)}
        editor.finish()
        _constants_to_initializers(facts.model)
        view = replace(view, inlined_from={**view.inlined_from, **added})
        return (self._reinferred(view, facts.model), set(added)) if added else None

    def _lacking_kernel(self, facts: Facts, op_types: Container[str]) -> list[Node]:
        candidates = (node for node in facts.nodes if node.op_type in op_types and not node.domain)
        release, here = self.target.release, this_platform()  # of the build that optimizes the model
        return [node for node in candidates if not has_kernel(node, facts.types, release, platform=here)]

    def _optimized_keeping(
        self, model: Model, facts: Facts, nodes: Container[Node], level: Target
    ) -> Model | None:
        swapped = model.copy()
        replaced = stand_ins.insert(swapped, facts, nodes, self.target.release)
        result = None
        # What reads two merged nodes may be equal in turn, which only the next round shows.
        for _ in range(_MOST_MERGE_ROUNDS):
            dump = optimized_graph(self.runtimes, swapped, level)
            if isinstance(dump, SessionResult):
                break
            if first_inference.contradicts_declarations(dump, facts):
                first_inference.adopt_undisturbed_shapes(self.runtimes, swapped, level, dump)
            result, hidden = dump, stand_ins.remove(dump, replaced)
            equal = {} if level.session.opt_level == "disable" else merging.duplicates(dump, hidden)
            if not equal:
                break
            merging.merge(swapped, equal)
        return result

    def _reinferred(self, view: View, model: Model) -> View:
        """Load the graph once more, for ONNX Runtime's shapes of the tensors from inside functions."""
        if view.approximate is None:
            loadable = _weights_as_inputs(model)
            facts = Facts(loadable, shapes_are_final=True)
            kept = set(self._lacking_kernel(facts, view.inlinable - set(_INLINED_WITHOUT_TRACE)))
            if again := self._optimized_keeping(loadable, facts, kept, self.target.at_level("disable")):
                _adopt_annotations(model, again)
        return replace(view, facts=Facts(model, shapes_are_final=view.approximate is None))

    def _approximate(self, named: Model, written: Facts, reason: str) -> View:
        model = approximate_graph(named)
        _make_names_unique(model)
        facts = Facts(model)
        inlinable = frozenset(
            node.op_type for node in facts.nodes if facts.types.dtype(node.input(0)) != "float16"
        )
        return View(facts, written, inlinable | set(_INLINED_WITHOUT_TRACE), approximate=reason)


def with_node_names(written: Facts) -> Model:
    """Names let nodes be recognized after the optimizer has renamed their outputs."""
    numbers: dict[int, int] = {}
    for number, node in enumerate(written.nodes):
        if not node.proto.name:
            numbers.setdefault(id(node.proto), number)
    copy = written.model.copy()
    if numbers:
        for original, proto in zip(all_nodes(written.model.proto), all_nodes(copy.proto), strict=True):
            if id(original) in numbers:
                proto.name = f"{UNNAMED}{numbers[id(original)]}"
    return copy


def _make_names_unique(model: Model) -> None:
    seen = {""}
    for number, node in enumerate(node for graph in _graphs(model) for node in graph.node):
        if node.name in seen:
            node.name = f"{UNNAMED}seen-{number}"
        seen.add(node.name)


def _graphs(model: Model) -> Iterable[GraphProto]:
    return [graph for graph in nested(model.proto.graph) if isinstance(graph, GraphProto)]


def _fused_into_clips(written: Facts, kept: set[Node], dump: Model) -> set[Node]:
    """The Relus that the optimizer removes before anything is inlined. It would not remove a stand-in."""
    relus = [node for node in kept if node.is_op("Relu")]
    if not relus:
        return set()
    made = {name for graph in _graphs(dump) for node in graph.node for name in node.output}
    fused = set()
    for relu in relus:
        use = written.flow.sole_use(relu.output(), "Clip")
        if use and use.node not in kept and relu.proto.output[0] not in made:
            fused.add(relu)
    return fused


def _inlined_ops(dump: Model) -> frozenset[str]:
    names = {name for graph in _graphs(dump) for node in graph.node for name in node.input}
    ops = {name.split(inlining.PREFIX)[-1].split("_")[0] for name in names if inlining.PREFIX in name}
    return frozenset([*ops, *_INLINED_WITHOUT_TRACE])


def _constants_to_initializers(model: Model) -> None:
    facts = Facts(model)
    for node in facts.nodes:
        tensor = facts.constants.tensor(node.output()) if node.is_op("Constant") else None
        if tensor is not None and isinstance(node.scope.proto, GraphProto):
            node.scope.proto.initializer.append(tensor)
            node.scope.proto.initializer[-1].name = node.proto.output[0]
    for graph in _graphs(model):
        remove_where(graph.node, lambda node: node.op_type == "Constant")
    model.proto.ir_version = max(model.proto.ir_version, 4)


def _weights_as_inputs(model: Model) -> Model:
    """The large weights of an optimized graph have no data, and inference needs only their shapes."""
    copy = model.copy()
    main = copy.proto.graph
    inputs = {info.name for info in main.input}
    for graph in _graphs(copy):
        for tensor in graph.initializer:
            if tensor.external_data and tensor.name not in inputs:
                inputs.add(tensor.name)
                main.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        remove_where(graph.initializer, lambda tensor: bool(tensor.external_data))
    return copy


def _adopt_annotations(model: Model, annotated: Model) -> None:
    inferred = {info.name: info for graph in _graphs(annotated) for info in graph.value_info}
    for graph in _graphs(model):
        made = {name for node in graph.node for name in node.output} & inferred.keys()
        remove_where(graph.value_info, lambda info: info.name in made)  # noqa: B023
        graph.value_info.extend(inferred[name] for name in sorted(made))
