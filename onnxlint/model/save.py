"""Write a model so that it appears whole under its name, or not at all."""

import filecmp
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError
from onnx.external_data_helper import set_external_data

from onnxlint.errors import ModelError, UsageError
from onnxlint.model import tensors
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.read import TEXT_FORMATS, read_model
from onnxlint.model.wire import SMALL_BYTES
from onnxlint.text import quote


@dataclass(frozen=True)
class Draft:
    """A complete model on disk under a temporary name."""

    path: Path
    moves: list[tuple[Path, Path]]
    """Data files first and the model last, so that the model never appears without its data."""
    leftovers: list[Path]

    def publish(self) -> None:
        for temporary, final in self.moves:
            final.parent.mkdir(parents=True, exist_ok=True)
            if final.exists():
                shutil.copymode(final, temporary)
            temporary.replace(final)
        published = {final for _, final in self.moves}
        self.leftovers[:] = [path for path in self.leftovers if path not in published]


@contextmanager
def draft(model: Model, output: Path, original: Model) -> Iterator[Draft]:
    """Write `model`, a changed `original`, beside `output`. What is not published is removed."""
    if output.is_dir():
        raise UsageError(f"the output {quote(str(output))} is a folder; give a file name")
    new_folders = [folder for folder in output.absolute().parents if not folder.exists()]
    leftovers: list[Path] = []
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        yield _write(model, output, original, leftovers)
    except OSError as error:
        raise ModelError(f"cannot write {quote(str(output))}: {error.strerror or error}") from error
    finally:
        for leftover in leftovers:
            with suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()


def _write(model: Model, output: Path, original: Model, leftovers: list[Path]) -> Draft:
    locations = tensors.data_locations(model)
    if any(_same_file(output, tensors.file_of(original, at)) for at in tensors.data_locations(original)):
        raise UsageError(f"the output {quote(str(output))} is the model's own external data")
    moves = []
    if _same_file(output.parent, model.folder) or not locations:
        folder = output.parent  # the data files stay where they are
    else:
        folder = Path(tempfile.mkdtemp(prefix=".onnxlint-", dir=output.parent))
        leftovers.append(folder)
        moves = [_copy_data(model, location, folder, output) for location in locations]
    complete = tensors.whole(model)
    if new_tensors := _new_large_tensors(complete, original):
        name = _unused_name(output.parent, f"{output.name}.data", taken=locations)
        leftovers.append(data_file := folder / name)
        _store_externally(new_tensors, data_file)
        moves.append((data_file, output.parent / name))
    leftovers.append(path := folder / f".onnxlint-{uuid.uuid4().hex[:8]}{output.suffix}")
    with path.open("xb") as file:
        if model is original and model.path and _format(model.path) == _format(output):
            with model.path.open("rb") as source:
                shutil.copyfileobj(source, file)
        else:
            file.write(serialize(complete.proto, _format(output)))
        file.flush()
        os.fsync(file.fileno())
    return Draft(path, [*moves, (path, output)], leftovers)


@contextmanager
def scratch_beside(output: Path) -> Iterator[Path]:
    """A temporary folder from which a file can be renamed to `output`."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".onnxlint-", dir=output.parent) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise ModelError(f"cannot write {quote(str(output))}: {error.strerror or error}") from error


def write_whole(output: Path, content: bytes) -> None:
    with scratch_beside(output) as scratch:
        (scratch / output.name).write_bytes(content)
        (scratch / output.name).replace(output)


def serialize(proto: onnx.ModelProto, file_format: str = "protobuf") -> bytes:
    try:
        return onnx.serialization.registry.get(file_format).serialize_proto(proto)  # type: ignore[no-any-return]
    except (ValueError, EncodeError) as error:
        raise ModelError("the model is larger than 2 GB; save it with external data first") from error


def _format(path: Path) -> str:
    return TEXT_FORMATS.get(path.suffix.lower(), "protobuf")


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _copy_data(model: Model, location: str, folder: Path, output: Path) -> tuple[Path, Path]:
    source, copy, final = tensors.file_of(model, location), folder / location, output.parent / location
    if not source.is_file():
        raise ModelError(f"the external data file {quote(location)} is missing")
    if final.exists() and location not in _data_of(output) and not filecmp.cmp(source, final, shallow=False):
        raise UsageError(f"{quote(str(final))} exists and is not this model's data; choose another folder")
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
    return copy, final


def _data_of(output: Path) -> list[str]:
    """The data files of the model that `output` replaces."""
    try:
        return tensors.data_locations(read_model(output))
    except ModelError:
        return []


def _new_large_tensors(model: Model, original: Model) -> list[onnx.TensorProto]:
    """Weights that a rewrite made, if the original keeps its weights in data files."""
    if not tensors.data_locations(original):
        return []
    external = {
        (t.name, t.data_type, *t.dims) for t in original.proto.graph.initializer if tensors.is_external(t)
    }
    if not tensors.data_locations(model) and external <= _outlines(model):
        return []  # they were embedded on purpose
    inline = {tensor.name for tensor in all_tensors(original.proto) if not tensors.is_external(tensor)}
    return [
        t for t in model.proto.graph.initializer if t.name not in inline and len(t.raw_data) > SMALL_BYTES
    ]


def _outlines(model: Model) -> set[tuple[object, ...]]:
    return {(tensor.name, tensor.data_type, *tensor.dims) for tensor in model.proto.graph.initializer}


def file_bytes(model: Model) -> int:
    """The size of a model that was read from a file, with its external data."""
    files = [model.path, *(tensors.file_of(model, location) for location in tensors.data_locations(model))]
    return sum(file.stat().st_size for file in files if file and file.is_file())


def _unused_name(folder: Path, name: str, taken: list[str]) -> str:
    candidate, number = name, 1
    while candidate in taken or (folder / candidate).exists():
        number += 1
        candidate = f"{name}{number}"
    return candidate


def _store_externally(weights: list[onnx.TensorProto], path: Path) -> None:
    with path.open("xb") as file:
        for tensor in weights:
            file.write(b"\0" * (-file.tell() % 64))
            set_external_data(tensor, path.name, file.tell(), len(tensor.raw_data))
            file.write(tensor.raw_data)
            tensor.ClearField("raw_data")
