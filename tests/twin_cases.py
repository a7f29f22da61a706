"""Give one node of a model a twin, which ONNX Runtime merges with it before most fusions."""

import copy

from onnx import helper

from onnxlint.facts import Facts
from onnxlint.model.model import Model


def with_twins(proto):
    facts = Facts(Model(proto))
    for position, node in enumerate(proto.graph.node):
        value = facts.graph.values[node.output[0]]
        if value.is_output or len(node.output) > 1 or (declared := facts.types.of(value)) is None:
            continue
        yield f"{value.name} read", _read(_with_twin(proto, position, len(proto.graph.node)), declared)
        if any(tensor.name in node.input for tensor in proto.graph.initializer):
            twinned = _own_constants(_with_twin(proto, position, len(proto.graph.node)))
            yield f"{value.name} of equal constants", _read(twinned, declared)
        for place in (position, len(proto.graph.node)):
            twinned = _with_twin(proto, position, place)
            twinned.graph.output.add(name="twin", type=declared)
            yield f"{value.name} returned from {place}", twinned


def _with_twin(proto, position, place):
    twinned, twin = copy.deepcopy(proto), copy.deepcopy(proto.graph.node[position])
    twin.output[0] = "twin"
    twinned.graph.node.insert(place, twin)
    return twinned


def _own_constants(proto):
    twin, stored = proto.graph.node[-1], {tensor.name: tensor for tensor in proto.graph.initializer}
    for at, name in enumerate(twin.input):
        if name in stored:
            proto.graph.initializer.append(stored[name])
            proto.graph.initializer[-1].name = twin.input[at] = f"own{at}"
    return proto


def _read(proto, declared):
    proto.graph.node.append(helper.make_node("Flatten", ["twin"], ["flat twin"], axis=0))
    info = helper.make_tensor_value_info("flat twin", declared.tensor_type.elem_type, [1, None])
    proto.graph.output.append(info)
    return proto
