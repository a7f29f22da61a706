"""The user's own inputs, from a file or a mapping."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto

from onnxlint.errors import UsageError
from onnxlint.facts import dtypes
from onnxlint.facts.types import shape_of
from onnxlint.model.dims import fed_inputs, shape_text
from onnxlint.runtime.session import Feeds
from onnxlint.text import listing, quote


def load_feeds(source: Path | Mapping[str, Any], graph: GraphProto) -> Feeds:
    """The user's inputs, checked against the model's."""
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
