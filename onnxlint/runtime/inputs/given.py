"""The user's own inputs, from files or mappings."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, load_tensor, numpy_helper
from onnx.checker import ValidationError

from onnxlint.errors import UsageError
from onnxlint.facts import dtypes
from onnxlint.facts.types import shape_of
from onnxlint.model.dims import fed_inputs, shape_text
from onnxlint.runtime.session import Feeds
from onnxlint.text import listing, quote

Inputs = Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def load_samples(source: Inputs, graph: GraphProto) -> list[Feeds]:
    """Each sample of an .npz file, a folder of them, or folders of ONNX test data."""
    if isinstance(source, Mapping) or (isinstance(source, Path) and not source.is_dir()):
        return [load_feeds(source, graph)]
    if not isinstance(source, Path):
        if not source or not all(isinstance(sample, Mapping) for sample in source):
            raise UsageError("the inputs are a path, a mapping of arrays by name, or a list of such mappings")
        return [load_feeds(sample, graph) for sample in source]
    samples = []
    for path in _samples_in(source):
        given = _read_test_data(path, graph) if path.is_dir() else _read_npz(path)
        try:
            samples.append(load_feeds(given, graph))
        except UsageError as error:
            raise UsageError(f"{quote(str(path))}: {error}") from error
    return samples


def _samples_in(folder: Path) -> list[Path]:
    # macOS leaves a hidden companion beside each file on other file systems.
    entries = [folder, *(path for path in folder.iterdir() if not path.name.startswith("."))]
    found = [path for path in entries if path.suffix.lower() == ".npz" or (path / "input_0.pb").is_file()]
    if not found:
        raise UsageError(f"the folder {quote(str(folder))} holds no .npz file and no folder with input_0.pb")
    return sorted(found, key=lambda path: (len(path.name), path.name))  # 2 comes before 10


def _read_test_data(folder: Path, graph: GraphProto) -> dict[str, Any]:
    """A tensor without the name of an input goes by its number."""
    given, names = {}, [info.name for info in fed_inputs(graph)]
    for number, name in enumerate(names):
        if (path := folder / f"input_{number}.pb").is_file():
            try:
                tensor = load_tensor(path)
                given[tensor.name if tensor.name in names else name] = numpy_helper.to_array(
                    tensor, str(folder)
                )
            except (DecodeError, ValidationError, OSError, ValueError, TypeError) as error:
                raise UsageError(f"cannot read the tensor in {quote(str(path))}: {error}") from error
    return given


def load_feeds(source: Path | Mapping[str, Any], graph: GraphProto) -> Feeds:
    """One sample of the user's inputs, checked against the model's."""
    given = _read_npz(source) if isinstance(source, Path) else dict(source)
    if missing := [info.name for info in fed_inputs(graph) if info.name not in given]:
        has = listing(map(quote, given), limit=10) or "nothing"
        raise UsageError(f"the inputs lack {listing(map(quote, missing), limit=10)}; they hold {has}")
    feeds = {}
    for info in (info for info in graph.input if info.name in given):
        feeds[info.name] = value = given[info.name]
        name, shape = dtypes.type_name(info.type), shape_of(info.type)
        if name not in dtypes.FLOATS and name not in dtypes.INTEGERS:
            continue
        value = np.asarray(value)
        if shape is not None and not _fits(shape, value.shape):
            raise UsageError(f"input {quote(info.name)} is {shape_text(info)}, not {list(value.shape)}")
        is_rounding = name in dtypes.FLOATS and value.dtype.kind == "f"  # numpy makes doubles by default
        if value.dtype.kind not in "fiub" or not (is_rounding or dtypes.holds_exactly(value, name)):
            raise UsageError(
                f"input {quote(info.name)} is {name}, which cannot hold these {value.dtype} values"
            )
        feeds[info.name] = dtypes.convert(value, dtypes.carrier(name))
    return feeds


def _fits(declared: tuple[int | None, ...], actual: tuple[int, ...]) -> bool:
    return len(declared) == len(actual) and all(d in (None, a) for d, a in zip(declared, actual, strict=True))


def _read_npz(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is no .npz file; write one with numpy.savez(path, NAME=array)")
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the inputs in {quote(str(path))}: {cause}") from error
