"""Put external data beside an output, without changing any file that is there.

Any model, in any folder, may use an existing file, so none is ever overwritten or removed. One with the same
content is shared, and otherwise the data takes the next free name.
"""

import filecmp
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from onnx import TensorProto
from onnx.external_data_helper import set_external_data

from onnxlint.errors import ModelError
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.model.opening import is_inside, real
from onnxlint.model.read import read_model

TEMPORARY = ".onnxlint-"
_ALIGNMENT = 64


def temporary_beside(output: Path, suffix: str = "") -> Path:
    return output.with_name(f"{TEMPORARY}{uuid.uuid4().hex[:8]}{suffix}")


def same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def files_of(path: Path) -> set[Path]:
    """The real data files of the model at `path`; none if that is no model."""
    try:
        model = read_model(path)
        return {real(tensors.file_of(model, location)) for location in tensors.data_locations(model)}
    except ModelError:
        return set()


class DataFiles:
    """The data of one output. Each file appears whole under its final name, inside the output's folder."""

    def __init__(self, output: Path) -> None:
        self._output, self._folder = output, output.parent
        self._made: list[Path] = []
        self._made_folders: list[Path] = []

    def provide(self, source: Path, location: str) -> str:
        """A location at which the output finds the content of `source`; `location` itself if it can be."""
        if self._holds(location, source):
            return location
        name, is_there = self._name_for(source, location)
        if is_there:
            return name
        copy = temporary_beside(self._output)
        try:
            shutil.copyfile(source, copy)
            return self._adopt(copy, name)
        finally:
            copy.unlink(missing_ok=True)

    def store(self, model: Model, weights: list[TensorProto]) -> None:
        """Move the contents of these tensors of `model` into one data file."""
        written = temporary_beside(self._output)
        try:
            with written.open("xb") as file:
                for tensor in weights:
                    _append(model, tensor, file)
            name = self._adopt(written, f"{self._output.name}.data")
        finally:
            written.unlink(missing_ok=True)
        for tensor in weights:
            tensors.set_location(tensor, name)

    def withdraw(self) -> None:
        """Remove what was made for an output that is not published, unless another has come to share it."""
        shared: set[Path] = set()
        if self._made:
            for neighbour in self._folder.iterdir():
                is_model = neighbour.suffix.lower() in (".onnx", self._output.suffix.lower())
                if is_model and neighbour not in self._made:
                    shared |= files_of(neighbour)
        for file in self._made:
            if real(file) not in shared:
                file.unlink(missing_ok=True)
        for folder in reversed(self._made_folders):
            with suppress(OSError):
                folder.rmdir()

    def _adopt(self, temporary: Path, location: str) -> str:
        while True:
            name, is_there = self._name_for(temporary, location)
            if is_there:
                return name
            final = self._folder / name
            self._made_folders += [folder for folder in reversed(final.parents) if not folder.exists()]
            final.parent.mkdir(parents=True, exist_ok=True)
            if _give_free_name(temporary, final):
                self._made.append(final)
                return name

    def _name_for(self, source: Path, location: str) -> tuple[str, bool]:
        """The first name that has this content already (True), or that is free (False)."""
        for name in _numbered(self._usable(location)):
            if self._holds(name, source):
                return name, True
            if not os.path.lexists(self._folder / name) and not self._is_output(self._folder / name):
                return name, False
        raise AssertionError("the names never end")

    def _usable(self, location: str) -> PurePosixPath:
        """The location without `..`; its file name alone where its folder is a file or leads elsewhere."""
        path = PurePosixPath(Path(os.path.normpath(location)).as_posix())
        for parent in path.parents:
            folder = self._folder / parent
            is_blocked = (os.path.lexists(folder) and not folder.is_dir()) or self._is_output(folder)
            if is_blocked or ".." in parent.parts or not is_inside(folder, self._folder):
                return PurePosixPath(path.name)
        return path

    def _holds(self, location: str, source: Path) -> bool:
        path = self._folder / location
        if not path.is_file() or not is_inside(path, self._folder) or same_file(path, self._output):
            return False
        filecmp.clear_cache()  # it goes by size and time, which a rewrite may leave alike
        try:
            return path.samefile(source) or filecmp.cmp(source, path, shallow=False)
        except PermissionError:
            return False

    def _is_output(self, path: Path) -> bool:
        return str(path).casefold() == str(self._output).casefold()


def _numbered(location: PurePosixPath) -> Iterator[str]:
    yield str(location)
    for number in itertools.count(2):
        yield str(location.with_name(f"{location.stem}-{number}{location.suffix}"))


def _give_free_name(file: Path, name: Path) -> bool:
    """False if another process took the name first. A rename would overwrite that one's file."""
    try:
        name.hardlink_to(file)
    except OSError:  # the name is taken, or the file system has no hard links
        if os.path.lexists(name):
            return False
        file.rename(name)
    return True


def _append(model: Model, tensor: TensorProto, file: BinaryIO) -> None:
    file.write(b"\0" * (-file.tell() % _ALIGNMENT))
    start = file.tell()
    if found := tensors.reference(tensor):
        file.writelines(tensors.read_pieces(model, found))
    else:
        file.write(tensor.raw_data)
    tensor.raw_data = b""  # onnx asks for the field
    set_external_data(tensor, "unnamed", start, file.tell() - start)
    tensor.ClearField("raw_data")
