"""Names that are not UTF-8. ONNX Runtime accepts them, and protobuf hands them to Python as bytes."""

from functools import cache
from typing import Any

import onnx
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from onnxlint.errors import ModelError

_PROSE = ("doc_string", "metadata_props", "producer_name", "producer_version")


def parse_with_text_names(content: bytes) -> onnx.ModelProto:
    """Stray bytes in inner names are spelled out, as in `\\xe9`. Doc strings and metadata keep theirs."""
    proto = onnx.ModelProto.FromString(content)
    try:
        _strict_model().FromString(content)
    except DecodeError:
        for info in (*proto.graph.input, *proto.graph.output):
            if not isinstance(info.name, str):
                raise ModelError(f"the name of an input or output is not UTF-8: {info.name!r}") from None
        _spell_out(proto)
    return proto


@cache
def _strict_model() -> Any:
    """As proto3, the same schema has the parser check every string, far faster than a walk could."""
    schema = descriptor_pb2.FileDescriptorProto.FromString(onnx.ModelProto.DESCRIPTOR.file.serialized_pb)
    schema.syntax = "proto3"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    found = pool.FindMessageTypeByName("onnx.ModelProto")
    return message_factory.GetMessageClass(found)


def _spell_out(message: Any) -> None:
    for field, value in message.ListFields():
        if field.name in _PROSE:
            continue
        if field.type == field.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                _spell_out(item)
        elif field.type == field.TYPE_STRING and isinstance(value, str | bytes):
            setattr(message, field.name, _text(value))
        elif field.type == field.TYPE_STRING:
            value[:] = list(map(_text, value))


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")
