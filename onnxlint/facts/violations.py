"""Where a node departs from its schema."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx import AttributeProto

from onnxlint.facts.schemas import Formal, Signature
from onnxlint.facts.types import Types
from onnxlint.model.graph import Node, Value
from onnxlint.text import plural, quote

_TAKE_ANY_ATTRIBUTE = (
    *("LayerNormalization", "SimplifiedLayerNormalization", "BiasDropout", "BitmaskDropout"),
    *("BitmaskBiasDropout", "Snpe", "EPContext", "ShrunkenGather", "QOrderedLayerNormalization"),
)


class Forbidden(NamedTuple):
    """A value of a type that the schema does not allow in its place."""

    value: Value
    dtype: str
    formal: Formal


def forbidden_types(node: Node, signature: Signature, types: Types) -> list[Forbidden]:
    places = [*signature.bound_inputs(node), *(signature.bound_outputs(node) if node.is_op("Cast") else ())]
    return [
        Forbidden(value, name, formal)
        for _, value, formal in places
        if (name := types.certain_dtype(value)) and name not in signature.allowed(formal.type)
    ]


def form_errors(node: Node, signature: Signature) -> list[str]:
    inputs = [value is not None and not value.is_omitted for value in node.inputs]
    kinds = {name: attribute_kind(attribute) for name, attribute in node.attributes.items()}
    return list(errors_in_form(node.op_type, inputs, len(node.outputs), kinds, signature))


def attribute_kind(attribute: AttributeProto) -> str:
    return str(AttributeProto.AttributeType.Name(attribute.type))


def errors_in_form(
    op_type: str, inputs: Sequence[bool], outputs: int, attributes: Mapping[str, str], signature: Signature
) -> Iterator[str]:
    """`inputs` says which are given, and `attributes` has the kind of each."""
    for name, kind in attributes.items():
        declared = signature.attributes.get(name)
        if declared is None and not name.startswith("__") and op_type not in _TAKE_ANY_ATTRIBUTE:
            yield f"has no attribute {quote(name)}"
        elif declared and declared.kind != kind:
            yield f"takes {quote(name)} as {declared.kind.lower()}, not {kind.lower()}"
    for name, declared in signature.attributes.items():
        if declared.is_required and name not in attributes:
            yield f"needs the attribute {quote(name)}"
    for noun, count, formals in (
        ("input", len(inputs), signature.inputs),
        ("output", outputs, signature.outputs),
    ):
        if count > len(formals) and not (formals and formals[-1].option == "variadic"):
            yield f"has at most {plural(len(formals), noun)}, not {count}"
    for formal in signature.outputs[outputs:]:
        if formal.option == "single":
            yield f"needs the output {quote(formal.name)}"
    for position, formal in enumerate(signature.inputs):
        if formal.option == "single" and not (position < len(inputs) and inputs[position]):
            yield f"needs the input {quote(formal.name)}"
    if (
        op_type == "Split"
        and signature.since >= 18
        and not any(inputs[1:])
        and "num_outputs" not in attributes
    ):
        yield "needs the input 'split' or the attribute 'num_outputs'"
