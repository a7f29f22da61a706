"""The contents of tensors, wherever they are stored."""

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from onnxlint.errors import ModelError
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.opening import FOLLOWS_MODEL_LINK, is_absolute, may_open
from onnxlint.model.wire import INLINE
from onnxlint.text import quote

Array = NDArray[Any]

_TO_MOVE = "onnxlint-move"
_PIECE_BYTES = 2**26


class Reference(NamedTuple):
    """Where the bytes of a tensor lie. No length means up to the end of the file."""

    location: str
    offset: int
    length: int | None


def reference(tensor: TensorProto) -> Reference | None:
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    entries = {entry.key: entry.value for entry in tensor.external_data}
    offset, length = entries.get("offset") or "0", entries.get("length")
    if not offset.isdecimal() or (length and not length.isdecimal()):
        raise ModelError(f"the external data of tensor {quote(tensor.name)} has a bad offset or length")
    return Reference(entries.get("location", ""), int(offset), int(length) if length else None)


def is_external(tensor: TensorProto) -> bool:
    """Whether the user's model keeps this tensor in a data file."""
    return tensor.data_location == TensorProto.EXTERNAL and not any(
        entry.key == "location" and entry.value == INLINE for entry in tensor.external_data
    )


def mark_to_move(tensor: TensorProto) -> None:
    """Have its data put beside the output when the model is written. The mark reaches no file or session."""
    if not is_to_move(tensor):
        tensor.external_data.add(key=_TO_MOVE)


def is_to_move(tensor: TensorProto) -> bool:
    return any(entry.key == _TO_MOVE for entry in tensor.external_data)


def _unmark(tensor: TensorProto) -> None:
    for entry in list(tensor.external_data):
        if entry.key == _TO_MOVE:
            tensor.external_data.remove(entry)


def set_location(tensor: TensorProto, location: str) -> None:
    _unmark(tensor)
    for entry in tensor.external_data:
        if entry.key == "location":
            entry.value = location


def file_of(model: Model, location: str) -> Path:
    """The file behind a location. Links are followed, but a model may not name a file outside its folder."""
    if location == INLINE and model.path:
        return model.path
    if not location or "\0" in location or names_outside(model, location):
        raise ModelError(f"external data {quote(location)} is not a file inside the model's folder")
    return model.folder / location


def names_outside(model: Model, location: str) -> bool:
    """Whether the name itself leads out, as `../w.bin` does and `sub/../w.bin` does not."""
    if is_absolute(location):
        return True
    parts = PureWindowsPath(location).parts  # knows both kinds of separator
    if ".." not in parts or Path(os.path.normpath(Path(*parts))).parts[:1] != ("..",):
        return False
    return not may_open(model, "/".join(parts), FOLLOWS_MODEL_LINK)


def data_locations(model: Model) -> list[str]:
    """The external data files that the model names."""
    references = (reference(tensor) for tensor in all_tensors(model.proto) if is_external(tensor))
    return sorted({found.location for found in references if found})


def read_bytes(model: Model, found: Reference) -> bytes:
    return b"".join(read_pieces(model, found, most=None))


def read_pieces(model: Model, found: Reference, most: int | None = _PIECE_BYTES) -> Iterator[bytes]:
    """The bytes of a tensor, `most` at a time."""
    path = file_of(model, found.location)
    try:
        size = path.stat().st_size
        if found.offset + (found.length or 0) > size:
            raise ModelError(f"{quote(path.name)} is cut off: it ends before the data of a tensor does")
        left = size - found.offset if found.length is None else found.length
        with path.open("rb") as file:
            file.seek(found.offset)
            while piece := file.read(min(left, most or left)):
                left -= len(piece)
                yield piece
    except OSError as error:
        raise ModelError(f"cannot read the tensor data in {quote(str(path))}: {error.strerror}") from error


def embed(model: Model, tensor: TensorProto) -> None:
    """Read the bytes that `tensor` refers to into it."""
    if found := reference(tensor):
        tensor.raw_data = read_bytes(model, found)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def whole(model: Model, *, with_external: bool = False) -> Model:
    """A copy with the stripped tensors back in place, and the external ones too if asked."""
    copy = model.copy()
    for tensor in all_tensors(copy.proto):
        if with_external or not is_external(tensor):
            embed(model, tensor)
        _unmark(tensor)
    return copy


def to_array(model: Model, tensor: TensorProto) -> Array | None:
    """The values of a tensor; None where its data is missing or damaged."""
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            loaded = TensorProto()
            loaded.CopyFrom(tensor)
            embed(model, loaded)
            tensor = loaded
        return numpy_helper.to_array(tensor)
    except (ModelError, ValueError, TypeError, KeyError):
        return None


def overwrite(tensor: TensorProto, array: Array) -> None:
    """Give a tensor new contents. It keeps its name and notes."""
    replacement = numpy_helper.from_array(array, tensor.name)
    replacement.metadata_props.extend(tensor.metadata_props)
    if tensor.doc_string:
        replacement.doc_string = tensor.doc_string
    tensor.CopyFrom(replacement)


def as_unsigned(quantized: Array) -> Array:
    """int8 as uint8, with 128 added."""
    return np.asarray(quantized.astype("int16") + 128).astype("uint8")
