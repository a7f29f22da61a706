"""Write a model so that it appears whole under its name, or not at all, and no other file changes."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import EncodeError

from onnxlint.errors import ModelError, UsageError
from onnxlint.model import tensors
from onnxlint.model.data_files import TEMPORARY, DataFiles, same_file, temporary_beside
from onnxlint.model.model import Model, all_tensors
from onnxlint.model.opening import LARGEST_FILE
from onnxlint.model.read import TEXT_FORMATS
from onnxlint.model.wire import SMALL_BYTES
from onnxlint.text import listing, quote


@dataclass
class Draft:
    """A complete model beside its output, under a temporary name.

    Its data already lies where the output will find it, so ONNX Runtime opens the two alike.
    """

    path: Path
    output: Path
    is_published: bool = False
    note: str | None = None
    """Where its data has other names than the original's, which the user needs to know to ship it."""

    def publish(self) -> None:
        _replace(self.path, self.output)
        self.is_published = True


@contextmanager
def draft(model: Model, output: Path, original: Model) -> Iterator[Draft]:
    """Write `model`, a changed `original`, beside `output`. What is not published is removed."""
    _require_file_name(output)
    _require_not_data(output, original)
    new_folders = [folder for folder in output.absolute().parents if not folder.exists()]
    written, data = Draft(temporary_beside(output, output.suffix), output), DataFiles(output)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        _write(model, written, original, data)
        with written.path.open("ab") as file:
            os.fsync(file.fileno())
        yield written
    except OSError as error:
        raise ModelError(f"cannot write {quote(str(output))}: {error.strerror or error}") from error
    finally:
        if not written.is_published:
            with suppress(OSError):
                written.path.unlink(missing_ok=True)
                data.withdraw()
            for folder in new_folders:
                with suppress(OSError):
                    folder.rmdir()


def save_in_scratch(model: Model, path: Path) -> None:
    """Write the model with its data into a temporary folder."""
    path.parent.mkdir(exist_ok=True)
    _write(model.copy(), Draft(path, path), model, DataFiles(path))


def _write(model: Model, written: Draft, original: Model, data: DataFiles) -> None:
    result = model.copy()
    locations = {old: _provide(model, old, written.output, data) for old in tensors.data_locations(model)}
    for tensor in filter(tensors.is_external, all_tensors(result.proto)):
        if found := tensors.reference(tensor):
            tensors.set_location(tensor, locations[found.location])
    moved = _to_store_externally(result, original)
    if moved:
        data.store(model, moved)
    if new := sorted(set(tensors.data_locations(result)) - set(locations)):
        written.note = f"{quote(written.output.name)} keeps weights in {listing(map(quote, new))}"
    is_same = model is original and not moved and all(old == new for old, new in locations.items())
    with written.path.open("xb") as file:
        if is_same and model.path and _format(model.path) == _format(written.output):
            with model.path.open("rb") as source:
                shutil.copyfileobj(source, file)
        else:
            file.write(serialize(tensors.whole(result).proto, _format(written.output)))


def _provide(model: Model, location: str, output: Path, data: DataFiles) -> str:
    source = tensors.file_of(model, location)
    if source.is_file():
        return data.provide(source, location)
    if same_file(output.parent, model.folder):
        return location  # only a tensor that nothing reads can do without
    raise ModelError(f"the external data file {quote(location)} is missing")


def require_apart(outputs: Iterable[Path], model: Model, inputs: object = None) -> None:
    """Refuse to write over what the job reads: the model, its data, or a file of `inputs`."""
    for output in outputs:
        _require_file_name(output)
        _require_not_data(output, model)
        if model.path and same_file(output, model.path):
            raise UsageError(f"{quote(str(output))} is the model itself; give the output another name")
        if isinstance(inputs, str | os.PathLike) and same_file(output, Path(inputs)):
            raise UsageError(f"{quote(str(output))} holds your inputs; give the output another name")


def _require_file_name(output: Path) -> None:
    if output.is_dir():
        raise UsageError(f"the output {quote(str(output))} is a folder; give a file name")
    if output.exists() and not output.is_file():
        raise UsageError(f"the output {quote(str(output))} is a pipe or a device; give a file name")


def _require_not_data(output: Path, model: Model) -> None:
    if any(same_file(output, tensors.file_of(model, at)) for at in tensors.data_locations(model)):
        raise UsageError(f"the output {quote(str(output))} is the model's own external data")


@contextmanager
def scratch_beside(output: Path) -> Iterator[Path]:
    """A temporary folder from which a file can be renamed to `output`."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        # On Windows, a session that is no longer waited for may still have a file in it open.
        with tempfile.TemporaryDirectory(
            prefix=TEMPORARY, dir=output.parent, ignore_cleanup_errors=True
        ) as scratch:
            yield Path(scratch)
    except OSError as error:
        raise ModelError(f"cannot write {quote(str(output))}: {error.strerror or error}") from error


def write_whole(output: Path, content: bytes) -> None:
    _require_file_name(output)
    with scratch_beside(output) as scratch:
        (scratch / output.name).write_bytes(content)
        _replace(scratch / output.name, output)


def _replace(file: Path, output: Path) -> None:
    """A rename replaces the name alone: the file behind a link, hard or symbolic, stays as it is."""
    if output.exists() and not output.is_symlink():
        shutil.copymode(output, file)
    file.replace(output)


def serialize(proto: onnx.ModelProto, file_format: str = "protobuf") -> bytes:
    try:
        return onnx.serialization.registry.get(file_format).serialize_proto(proto)  # type: ignore[no-any-return]
    except (ValueError, EncodeError) as error:
        raise ModelError("the model is larger than 2 GB; save it with external data first") from error


def _format(path: Path) -> str:
    return TEXT_FORMATS.get(path.suffix.lower(), "protobuf")


def _to_store_externally(model: Model, original: Model) -> list[onnx.TensorProto]:
    """All the large tensors if they do not fit into one file, and else those that belong with the data."""
    inside = [tensor for tensor in all_tensors(model.proto) if not tensors.is_external(tensor)]
    on_disk = [found.length or 0 for found in map(tensors.reference, inside) if found]
    if _bytes_of(model.proto) + sum(on_disk) > LARGEST_FILE or any(map(tensors.is_to_move, inside)):
        return [tensor for tensor in inside if tensor.external_data or len(tensor.raw_data) > SMALL_BYTES]
    return _new_large_tensors(model, original)


def _bytes_of(proto: onnx.ModelProto) -> int:
    try:
        return proto.ByteSize()
    except EncodeError:
        return LARGEST_FILE + 1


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
