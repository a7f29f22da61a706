"""The contents of tensors, wherever they are stored."""

from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from onnxlint.errors import ModelError
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.wire import INLINE
from onnxlint.text import quote

Array = NDArray[Any]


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


def set_location(tensor: TensorProto, location: str) -> None:
    for entry in tensor.external_data:
        if entry.key == "location":
            entry.value = location


def file_of(model: Model, location: str) -> Path:
    """The file behind a location. A model may not reach outside its own folder."""
    if location == INLINE and model.path:
        return model.path
    relative = PureWindowsPath(location)  # knows both kinds of separator and root
    if not location or "\0" in location or relative.anchor or ".." in relative.parts:
        raise ModelError(f"external data {quote(location)} is not a file inside the model's folder")
    return model.folder / location


def data_locations(model: Model) -> list[str]:
    """The external data files that the model names."""
    references = (reference(tensor) for tensor in all_tensors(model.proto) if is_external(tensor))
    return sorted({found.location for found in references if found})


def read_bytes(model: Model, found: Reference) -> bytes:
    path = file_of(model, found.location)
    try:
        if found.offset + (found.length or 0) > path.stat().st_size:
            raise ModelError(f"{quote(path.name)} is cut off: it ends before the data of a tensor does")
        with path.open("rb") as file:
            file.seek(found.offset)
            return file.read(-1 if found.length is None else found.length)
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
