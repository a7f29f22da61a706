"""Read a model file: the graph, but not the large weights."""

import mmap
import re
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError

from onnxlint.errors import ModelError
from onnxlint.model import wire
from onnxlint.model.model import Model
from onnxlint.model.names import parse_with_text_names
from onnxlint.model.opening import LARGEST_FILE

_MAX_TEXT_DEPTH = 100
TEXT_FORMATS = {
    ".onnxtxt": "onnxtxt",
    ".onnxtext": "onnxtxt",
    ".onnxjson": "json",
    ".json": "json",
    ".textproto": "textproto",
    ".txtpb": "textproto",
    ".pbtxt": "textproto",
}

_OTHER_FILES = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page, not a model; the download probably failed"),
    (rb"PK\x03\x04", "a zip archive (a PyTorch checkpoint is one), not an ONNX model"),
    (rb"\x80[\x02-\x05]", "a Python pickle (an old PyTorch checkpoint is one), not an ONNX model"),
    (rb"\x1f\x8b", "a gzip archive, not an ONNX model"),
    (rb"(?s).{4}TFL3", "a TensorFlow Lite model, not an ONNX model"),
    (rb"(?s).{4}ORTM", "in ONNX Runtime's own .ort format; check the .onnx file that it was made from"),
    (rb'(?s).{4}\0{4}\{"', "a safetensors file, which holds weights but no graph"),
)


def read_model(path: Path) -> Model:
    try:
        proto = _parse(path)
    except OSError as error:
        cause = "it is a folder" if path.is_dir() else error.strerror
        raise ModelError(f"cannot read the file: {cause}") from error
    require_graph(proto)
    return Model(proto, path, path.parent)


def require_graph(proto: onnx.ModelProto) -> None:
    if not proto.HasField("graph"):
        raise ModelError("not an ONNX model: it holds no graph")


def _parse(path: Path) -> onnx.ModelProto:
    if path.exists() and not path.is_file() and not path.is_dir():
        raise ModelError("it is a pipe or a device, not a file")
    with path.open("rb") as file:
        head = file.read(64)
        if not head:
            raise ModelError("the file is empty")
        for pattern, description in _OTHER_FILES:
            if re.match(pattern, head):
                raise ModelError(f"the file is {description}")
        if text_kind := TEXT_FORMATS.get(path.suffix.lower()):
            return _parse_text(head + file.read(), text_kind)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _parse_binary(data)


def _parse_binary(data: wire.Buffer) -> onnx.ModelProto:
    try:
        graph = wire.strip_weights(data)
        if len(graph) > LARGEST_FILE:
            raise ModelError("the file is larger than 2 GB, which ONNX Runtime refuses; use external data")
        return parse_with_text_names(graph)
    except (wire.WireError, DecodeError) as error:
        # Every exporter writes the IR version first.
        if isinstance(error, wire.CutOffError) and data[0] == 0x08:
            raise ModelError(f"the model is cut off, as after a broken download: {error}") from error
        raise ModelError(f"not an ONNX model: {error}") from error


def _parse_text(content: bytes, text_kind: str) -> onnx.ModelProto:
    try:
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # what PowerShell's `>` writes
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
        if text_kind == "onnxtxt":
            _require_shallow(text)
            return onnx.parser.parse_model(text)
        return onnx.load_model_from_string(text.encode(), format=text_kind)
    except (
        ValueError,
        IndexError,
        DecodeError,
        RecursionError,
        RuntimeError,
        onnx.parser.ParseError,
        json_format.Error,
        text_format.Error,
    ) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ModelError(
            f"not a model in the {text_kind} format: {' '.join(detail.split())[:300]}"
        ) from error


def _require_shallow(text: str) -> None:
    """onnx's parser recurses without a limit, and would take the process down."""
    depth = 0
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|#.*|[<>{}()]|=>', text):
        if token in "<{(":
            depth += 1
        elif token in ">})":
            depth -= 1
        if depth > _MAX_TEXT_DEPTH:
            raise ModelError(f"the model is nested more than {_MAX_TEXT_DEPTH} deep")
