"""Messages between onnxlint and its worker: one line of JSON, then the bytes that it announces.

The two sides may have different versions of Python and numpy, so nothing is pickled. numpy is imported only
for a message that needs it, so that a job can decide what the process loads first.
"""

from __future__ import annotations

import json
from typing import IO, Any


def with_map_keys(value: Any) -> Any:
    """A value of ONNX's in a form that keeps the keys of its maps, which JSON would turn into strings."""
    if isinstance(value, dict):
        return {"$map": list(value.items())}
    if isinstance(value, list):
        return [with_map_keys(item) for item in value]
    return value


def send(stream: IO[bytes], message: dict[str, Any]) -> None:
    blobs: list[bytes] = []

    def encode(value: object) -> object:
        if isinstance(value, bytes):
            blobs.append(value)
            return {"$bytes": len(blobs) - 1}
        import numpy as np

        if isinstance(value, np.generic):
            value = np.asarray(value)
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot send a {type(value).__name__}")
        if value.dtype.kind in "OUS":
            items = [
                item.decode(errors="replace") if isinstance(item, bytes) else item for item in value.flat
            ]
            return {"$strings": items, "shape": value.shape}
        return {"$array": value.tobytes(), "dtype": value.dtype.str, "shape": value.shape}

    body = json.dumps(message, default=encode).encode()
    stream.write(json.dumps([len(blob) for blob in (body, *blobs)]).encode() + b"\n")
    for blob in (body, *blobs):
        stream.write(blob)
    stream.flush()


def receive(stream: IO[bytes]) -> dict[str, Any] | None:
    """The next message, or None once the other side has gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    lengths = json.loads(line)
    body, *blobs = [stream.read(length) for length in lengths]
    if [len(blob) for blob in (body, *blobs)] != lengths:
        return None

    def decode(item: dict[str, Any]) -> object:
        if isinstance(item.get("$bytes"), int):
            return blobs[item["$bytes"]]
        if isinstance(item.get("$map"), list):
            return dict(item["$map"])
        if isinstance(item.get("$strings"), list):
            import numpy as np

            return np.array(item["$strings"], dtype=object).reshape(item["shape"])
        if isinstance(item.get("$array"), bytes):
            import numpy as np

            return np.frombuffer(item["$array"], item["dtype"]).reshape(item["shape"]).copy()
        return item

    message: dict[str, Any] = json.loads(body, object_hook=decode)
    return message
