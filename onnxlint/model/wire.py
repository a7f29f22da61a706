"""Strip large tensors from a serialized model without reading them.

Each one becomes an external-data reference to its own bytes in the same file, under the location
`INLINE`. The result is for analysis only; `tensors.embed` puts the bytes back.
"""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import onnx
from onnx import TensorProto

INLINE = "#inline"
SMALL_BYTES = 1024
_INDEX_BYTES = 64 * 1024  # shape inference reads integer tensors, so more of those stay
_MAX_DEPTH = 100  # protobuf's own limit, which ONNX Runtime has too

_VARINT, _FIXED64, _LENGTH, _FIXED32 = 0, 1, 2, 5
_DATA_TYPE, _FLOAT_DATA, _RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 2, 4, 9, 13, 14
# The fields of each message that can lead to a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}

Buffer = bytes | mmap.mmap


class WireError(ValueError):
    """The bytes are no well-formed protobuf message."""


class CutOffError(WireError):
    """A field runs past the end of the data."""


class _Field(NamedTuple):
    number: int
    kind: int
    start: int
    payload: int
    end: int


def strip_weights(data: Buffer) -> bytes:
    return _strip(data, 0, len(data), "model", 0)


def _strip(data: Buffer, start: int, end: int, message: str, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise WireError(f"messages are nested more than {_MAX_DEPTH} deep")
    if message == "tensor":
        return _strip_tensor(data, start, end)
    pieces: list[bytes] = []
    copied = start
    for field in _fields(data, start, end):
        child = _CHILDREN[message].get(field.number)
        if child and field.kind == _LENGTH and field.end - field.payload > SMALL_BYTES:
            body = _strip(data, field.payload, field.end, child, depth + 1)
            pieces += [
                data[copied : field.start],
                _encode(field.number << 3 | _LENGTH),
                _encode(len(body)),
                body,
            ]
            copied = field.end
    return b"".join([*pieces, data[copied:end]])


def _strip_tensor(data: Buffer, start: int, end: int) -> bytes:
    data_type = 0
    contents: list[_Field] = []
    for field in _fields(data, start, end):
        if field.number == _DATA_TYPE and field.kind == _VARINT:
            data_type = _decode(data, field.payload, field.end)[0]
        elif field.number in (_FLOAT_DATA, _RAW_DATA, _EXTERNAL_DATA):
            contents.append(field)
            if len(contents) > 1:
                return data[start:end]
        elif field.number == _DATA_LOCATION and _decode(data, field.payload, end)[0]:
            return data[start:end]
    if not contents or contents[0].kind != _LENGTH:
        return data[start:end]
    [content] = contents
    # Packed floats are laid out exactly like raw data.
    is_raw = content.number == _RAW_DATA or (content.number == _FLOAT_DATA and data_type == TensorProto.FLOAT)
    length = content.end - content.payload
    if not is_raw or length <= (
        _INDEX_BYTES if data_type in (TensorProto.INT64, TensorProto.INT32) else SMALL_BYTES
    ):
        return data[start:end]
    entries = {"location": INLINE, "offset": str(content.payload), "length": str(length)}
    reference = TensorProto(
        data_location=TensorProto.EXTERNAL,
        external_data=[onnx.StringStringEntryProto(key=key, value=value) for key, value in entries.items()],
    )
    return data[start : content.start] + data[content.end : end] + reference.SerializeToString()


def _fields(data: Buffer, position: int, end: int) -> Iterator[_Field]:
    while position < end:
        start = position
        tag, payload = _decode(data, position, end)
        kind = tag & 7
        if kind == _LENGTH:
            length, payload = _decode(data, payload, end)
            position = payload + length
        elif kind == _VARINT:
            position = _decode(data, payload, end)[1]
        elif kind in (_FIXED32, _FIXED64):
            position = payload + (4 if kind == _FIXED32 else 8)
        else:
            raise WireError(f"byte {start} starts no protobuf field")
        if position > end:
            raise CutOffError(f"the field at byte {start} needs {position - end} more bytes")
        yield _Field(tag >> 3, kind, start, payload, position)


def _decode(data: Buffer, position: int, end: int) -> tuple[int, int]:
    if position < end and data[position] < 0x80:  # most numbers are one byte
        return data[position], position + 1
    value = 0
    for shift in range(0, 70, 7):
        if position >= end:
            raise CutOffError(f"a number is cut off at byte {position}")
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise WireError(f"the number before byte {position} is too long")


def _encode(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
