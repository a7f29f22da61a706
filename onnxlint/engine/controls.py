"""The models that the result of `fix` is held against."""

from collections.abc import Collection, Mapping

from onnx import ValueInfoProto

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers import return_tensors, substitute_types
from onnxlint.fixers.applying import apply_repairs
from onnxlint.fixers.kernel_forms.quantized import with_unsigned_weights
from onnxlint.model.edit import Editor
from onnxlint.model.model import Model

CHANGE_THE_INTERFACE = (return_tensors.FIXER.name, substitute_types.FIXER.name)
_SATURATING_OPS = ("MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv")


def without_saturation(model: Model, results: Collection[str]) -> Model:
    """With uint8 weights in the nodes that make these tensors; the model itself if none has int8 ones.

    An x86 CPU with AVX2 and without VNNI saturates sums of products with int8. The original is then wrong
    on this machine, and would refute a float form that is right.
    """
    if not results:
        return model
    facts, repairs = Facts(model.copy()), []
    for node in facts.nodes_of(*_SATURATING_OPS):
        types = [facts.types.dtype(value) for value in node.inputs]
        is_mixed = types[0] == "uint8" and "int8" in types
        if is_mixed and node.proto.output[0] in results and (repair := with_unsigned_weights(facts, node)):
            repairs.append(repair)
    if not repairs:
        return model
    apply_repairs(facts.model, repairs)
    return facts.model


def with_interface_of(model: Model, result: Model) -> Model:
    """With the inputs and outputs of a result whose repairs have changed those."""
    wanted = {info.name: info for info in (*result.proto.graph.input, *result.proto.graph.output)}
    facts = Facts(model.copy())
    replaced = [value for value in facts.graph.outputs if _kind(wanted.get(value.name)) != 0]
    repairs = [return_tensors.instead_of(facts, value) for value in replaced]
    apply_repairs(facts.model, list(filter(None, repairs)))
    return _with_casts(Facts(facts.model.copy()), wanted)


def _kind(info: ValueInfoProto | None) -> int | None:
    """The element type of a tensor, and 0 for a sequence or a map."""
    return None if info is None else info.type.tensor_type.elem_type


def _with_casts(facts: Facts, wanted: Mapping[str, ValueInfoProto]) -> Model:
    editor, substitutes = Editor(facts.model), substitute_types.SUBSTITUTES
    graph = facts.model.proto.graph
    for info in (*graph.input, *graph.output):
        value, new = facts.graph.values[info.name], _kind(wanted.get(info.name))
        old = facts.types.dtype(value) or ""
        if old not in substitutes or new != dtypes.number_of(substitutes[old]):
            continue
        if value.producer:
            node = value.producer
            inner = editor.rename_output(node, node.outputs.index(value), f"{value.name}_{old}")
            editor.add(node, "Cast", [inner], value.name, outputs=[value.name], to=new)
        elif value.initializer is None:
            inner = editor.add(facts.graph, "Cast", [value.name], value.name, to=dtypes.number_of(old))
        else:
            continue
        for reader, position in value.uses:
            editor.set_input(reader, position, inner)
        info.type.tensor_type.elem_type = new
    editor.sort(facts.graph)
    editor.finish()
    return facts.model
