"""A model as lines of text, one for each node, so that two models can be compared by eye."""

import difflib
import math
import zlib
from collections.abc import Iterator

from onnx import AttributeProto, GraphProto, TensorProto, ValueInfoProto, helper

from onnxlint.model import tensors
from onnxlint.model.dims import shape_text
from onnxlint.model.model import Body, Model
from onnxlint.text import printable

_MOST_SHOWN = 8


def diff(before: Model, after: Model, names: tuple[str, str]) -> str:
    old = [printable(line) for line in _lines(before)]
    new = [printable(line) for line in _lines(after)]
    return "\n".join(
        difflib.unified_diff(old, new, printable(names[0]), printable(names[1]), lineterm="", n=2)
    )


def _lines(model: Model) -> Iterator[str]:
    yield f"ir_version {model.proto.ir_version}"
    yield from (f"opset {entry.domain or 'ai.onnx'} {entry.version}" for entry in model.proto.opset_import)
    yield from _body(model, model.proto.graph, "")
    for function in model.proto.functions:
        yield f"function {function.domain}.{function.name}({', '.join(function.input)})"
        yield from _body(model, function, "  ")


def _body(model: Model, body: Body, indent: str) -> Iterator[str]:
    if isinstance(body, GraphProto):
        yield from (f"{indent}input {_declaration(info)}" for info in body.input)
        yield from (
            f"{indent}constant {tensor.name} = {_tensor(model, tensor)}" for tensor in body.initializer
        )
    for node in body.node:
        plain = [_attribute(model, attribute) for attribute in node.attribute if not attribute.HasField("g")]
        op = ".".join(filter(None, [node.domain, node.op_type]))
        if plain:
            op += f"<{', '.join(plain)}>"
        label = f"[{node.name}] " if node.name else ""
        yield f"{indent}{label}{', '.join(node.output)} = {op}({', '.join(node.input)})"
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield f"{indent}  {attribute.name}:"
                yield from _body(model, attribute.g, f"{indent}    ")
    if isinstance(body, GraphProto):
        yield from (f"{indent}output {_declaration(info)}" for info in body.output)
    else:
        yield from (f"{indent}output {name}" for name in body.output)
    yield from (f"{indent}annotation {_declaration(info)}" for info in body.value_info)


def _declaration(info: ValueInfoProto) -> str:
    if not info.type.HasField("tensor_type"):
        return f"{info.name}: {info.type.WhichOneof('value') or 'untyped'}"
    return f"{info.name}: {_type(info.type.tensor_type.elem_type)} {shape_text(info)}"


def _type(number: int) -> str:
    return (
        TensorProto.DataType.Name(number).lower() if number in TensorProto.DataType.values() else str(number)
    )


def _attribute(model: Model, attribute: AttributeProto) -> str:
    if attribute.ref_attr_name or not attribute.type:
        return f"{attribute.name}=@{attribute.ref_attr_name}"
    if attribute.HasField("t"):
        return f"{attribute.name}={_tensor(model, attribute.t)}"
    return f"{attribute.name}={' '.join(str(helper.get_attribute_value(attribute)).split())[:200]}"


def _tensor(model: Model, tensor: TensorProto) -> str:
    kind = f"{_type(tensor.data_type)} {list(tensor.dims)}"
    array = tensors.to_array(model, tensor) if math.prod(tensor.dims) <= _MOST_SHOWN else None
    if array is not None:
        return f"{kind} {{{', '.join(map(str, array.ravel()))}}}"
    return f"{kind} #{zlib.crc32(tensor.SerializeToString()):08x}"
