"""Copies of a model that are made for measuring: repeatable, runnable from Python, with tensors exposed."""

import zlib
from collections.abc import Iterable, Mapping

from onnx import NodeProto, TypeProto, helper

from onnxlint.facts import Facts, dtypes
from onnxlint.model.dims import fed_inputs
from onnxlint.model.edit import Editor
from onnxlint.model.graph import index_model
from onnxlint.model.model import Model, all_nodes

RANDOM_OPS = (
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
)


def is_random(model: Model) -> bool:
    return any(map(_draws_numbers, all_nodes(model.proto)))


def _draws_numbers(node: NodeProto) -> bool:
    may_be_training = node.op_type == "Dropout" and any(node.input[2:])
    return may_be_training or node.op_type in RANDOM_OPS


def measurable(model: Model) -> Model:
    """With random ops seeded, and Casts at inputs and outputs that numpy cannot hold; else itself."""
    graph = model.proto.graph
    types = {dtypes.type_name(info.type) or "" for info in (*fed_inputs(graph), *graph.output)}
    has_odd_types = any(dtypes.carrier(name) != name for name in types)
    if not has_odd_types and not is_random(model):
        return model
    copy = model.copy()
    seed_random_ops(copy)
    if has_odd_types:
        _carry_odd_types(copy)
    return copy


def seed_random_ops(model: Model) -> None:
    for node in all_nodes(model.proto):
        if _draws_numbers(node) and not any(attribute.name == "seed" for attribute in node.attribute):
            seed = zlib.crc32("".join(node.output).encode()) % 2**20
            node.attribute.append(
                helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
            )


def _carry_odd_types(model: Model) -> None:
    scope, editor, graph = index_model(model), Editor(model), model.proto.graph
    for info in fed_inputs(graph):
        name = dtypes.type_name(info.type) or ""
        if dtypes.carrier(name) != name:
            cast = editor.add(scope, "Cast", [info.name], info.name, to=dtypes.number_of(name))
            editor.redirect(scope.values[info.name], cast)
            info.type.tensor_type.elem_type = dtypes.number_of(dtypes.carrier(name))
    for info in graph.output:
        name = dtypes.type_name(info.type) or ""
        if dtypes.carrier(name) != name:
            info.type.tensor_type.elem_type = to = dtypes.number_of(dtypes.carrier(name))
            info.name = editor.add(
                scope, "Cast", [info.name], f"{info.name} as {dtypes.carrier(name)}", to=to
            )
    editor.finish()


def exposing(model: Model, names: Iterable[str], facts: Facts | None = None) -> Model:
    """A copy that returns these tensors of the main graph too; with `facts`, their types are declared."""
    copy = model.copy()
    present = {info.name for info in copy.proto.graph.output}
    for name in names:
        if name not in present:
            copy.proto.graph.output.add(
                name=name, type=facts.types.of(facts.graph.values[name]) if facts else None
            )
    return copy


def cut_at(model: Model, types: Mapping[str, TypeProto]) -> tuple[Model, dict[str, str]]:
    """A copy that returns these tensors and reads an input in place of each, and those inputs' names."""
    copy = exposing(model, types)
    scope, editor, fed_as = index_model(copy), Editor(copy), {}
    for name, proto in types.items():
        if scope.values[name].uses:
            fed_as[name] = editor.fresh_name(f"{name} given")
            copy.proto.graph.input.add(name=fed_as[name]).type.CopyFrom(proto)
            editor.redirect(scope.values[name], fed_as[name])
    editor.finish()
    return copy, fed_as
