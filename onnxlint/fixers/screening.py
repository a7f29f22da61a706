"""Show another optimizer only what holds in every run, and put the rest back into its result.

It gets no annotation that is not proven, no two axes with one name, and no default of an input. A node that
it might misjudge is replaced by an op that it cannot know. That includes Shape, so the arithmetic on sizes
is folded here, as far as it is proven.
"""

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from onnxlint.facts import Facts, dtypes
from onnxlint.facts.types import shape_of
from onnxlint.fixers import pin_dims
from onnxlint.model.dims import static_size
from onnxlint.model.edit import Editor, remove_where
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

_DOMAIN = "onnxlint.screen"
_RANDOM = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
)
_IR_WITH_DEFAULTS = 4


class Screen:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._original = facts, facts.model.proto
        self._folded = set(pin_dims.decided_by_sizes(facts))
        self._hidden: list[Node] = []
        self._defaults: list[TensorProto] = []
        self.shown = facts.model.copy()
        self._names = Editor(self.shown)
        graph = self.shown.proto.graph
        self.shown.proto.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
        del self.shown.proto.functions[:]
        self._show_inputs(graph)
        del graph.node[:], graph.value_info[:], graph.output[:]
        for node in facts.graph.nodes:
            self._show_node(graph, node)
        for value in facts.graph.outputs:
            self._show_output(graph, value)

    def _show_inputs(self, graph: GraphProto) -> None:
        if self._original.ir_version >= _IR_WITH_DEFAULTS:
            inputs = {info.name for info in graph.input}
            self._defaults = [tensor for tensor in self._original.graph.initializer if tensor.name in inputs]
            remove_where(graph.initializer, lambda tensor: tensor.name in inputs)
        for number, info in enumerate(graph.input):
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                if static_size(dim) is None:
                    dim.dim_param = f"input{number}_axis{axis}"

    def _show_node(self, graph: GraphProto, node: Node) -> None:
        if node in self._folded:
            for value in filter(None, node.outputs):
                graph.node.append(_constant(value.name, self._facts.shapes.array(value)))
            return
        is_hidden = _may_be_misjudged(self._facts, node)
        if is_hidden:
            reads = [*node.proto.input, *(value.name for value in node.captures)]
            graph.node.append(
                helper.make_node("Hidden", reads, node.proto.output, domain=_DOMAIN, number=len(self._hidden))
            )
            self._hidden.append(node)
        elif node.is_op("Reshape") and (target := _constant_target(self._facts, node)) is not None:
            name = self._names.fresh_name(f"{node.name}/shape")
            graph.node.extend([_constant(name, np.array(target, np.int64)), node.proto])
            graph.node[-1].input[1] = name
        else:
            graph.node.append(node.proto)
        if is_hidden or node.domain:
            infos = (self._proven(value) for value in node.outputs if value and not value.is_output)
            graph.value_info.extend(filter(None, infos))

    def _show_output(self, graph: GraphProto, value: Value) -> None:
        info = self._proven(value)
        if info is not None and shape_of(info.type) is not None and value.producer:
            graph.output.append(info)
            return
        # The optimizer wants a shape for each output, and would believe it.
        end = self._names.fresh_name(f"{value.name}/end")
        graph.node.append(helper.make_node("Output", [value.name], [end], domain=_DOMAIN, output=value.name))
        graph.output.append(helper.make_tensor_value_info(end, TensorProto.FLOAT, []))

    def _proven(self, value: Value) -> ValueInfoProto | None:
        name, shape = self._facts.types.dtype(value), self._facts.shapes.of(value)
        if name is None or not dtypes.is_element_type(name):
            return None
        sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
        return helper.make_tensor_value_info(value.name, dtypes.number_of(name), sizes)

    def restore(self, proto: ModelProto) -> None:
        """Turn what the optimizer made of `shown` into a model with the original's interface."""
        graph, original = proto.graph, self._original.graph
        remove_where(proto.opset_import, lambda entry: entry.domain == _DOMAIN)
        domains = {entry.domain or "ai.onnx" for entry in proto.opset_import}
        proto.opset_import.extend(
            e for e in self._original.opset_import if (e.domain or "ai.onnx") not in domains
        )
        del proto.functions[:]
        proto.functions.extend(self._original.functions)
        defined = {name for node in graph.node for name in node.output}
        defined.update(info.name for info in graph.input)
        defined.update(tensor.name for tensor in graph.initializer)
        nodes: list[NodeProto] = []
        for node in graph.node:
            if node.domain != _DOMAIN:
                nodes.append(node)
            elif node.op_type == "Hidden":
                nodes += self._revealed(node, defined)
            else:
                nodes += _under_old_name(node.input[0], node.attribute[0].s.decode(), defined)
        restored = GraphProto(node=nodes)
        del graph.node[:], graph.output[:], graph.value_info[:]
        graph.node.extend(restored.node)
        graph.output.extend(original.output)
        computed = {name for node in graph.node for name in node.output}
        graph.value_info.extend(info for info in original.value_info if info.name in computed)
        graph.initializer.extend(self._defaults)
        inputs = {info.name: info for info in original.input}
        for info in graph.input:
            info.CopyFrom(inputs.get(info.name, info))

    def _revealed(self, stand_in: NodeProto, defined: set[str]) -> list[NodeProto]:
        node = self._hidden[stand_in.attribute[0].i]
        proto, count = NodeProto(), len(node.proto.input)
        proto.CopyFrom(node.proto)
        proto.input[:], proto.output[:] = stand_in.input[:count], stand_in.output
        copies = []
        for value, name in zip(node.captures, stand_in.input[count:], strict=True):
            copies += _under_old_name(name, value.name, defined)
        return [*copies, proto]


def _constant(name: str, array: Array | None) -> NodeProto:
    assert array is not None
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))


def _under_old_name(name: str, old: str, defined: set[str]) -> list[NodeProto]:
    """For a subgraph or an output, where the optimizer found the value to be another one."""
    if old in defined:
        return []
    defined.add(old)
    return [helper.make_node("Identity", [name], [old])]


def _may_be_misjudged(facts: Facts, node: Node) -> bool:
    if node.is_op("Dropout") and node.input(2):
        is_training = facts.shapes.array(node.input(2))
        return is_training is None or bool(is_training.any())
    if node.op_type.startswith("Reduce") and node.attribute("noop_with_empty_axes"):
        return not facts.shapes.elements(node.input(1))
    # It would reason from the sizes that it guesses for a tensor.
    return bool(node.subgraphs or node.body) or node.is_op("Shape", "Size", *_RANDOM)


def _constant_target(facts: Facts, node: Node) -> list[int] | None:
    """A constant shape with which a Reshape does the same, at every size, as with its computed one."""
    target = facts.shapes.reshape_target(node)
    if target is None or facts.shapes.array(node.input(1)) is not None:
        return None
    numbers = [size for size in target if isinstance(size, int)]
    if len(numbers) == len(target):
        return numbers
    if len(numbers) == len(target) - 1 and all(size > 0 for size in numbers):
        return [size if isinstance(size, int) else -1 for size in target]
    return None
