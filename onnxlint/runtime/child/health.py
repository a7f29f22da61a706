"""Jobs about the environment itself. They run first in their process, as the order of imports matters."""

from __future__ import annotations

import ctypes
import importlib
import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

_BUILDS = re.compile(r"(?i)onnxruntime|ort[-_]nightly")


def installation() -> Iterator[dict[str, Any]]:
    owners = set()
    for found in metadata.distributions():
        name = found.metadata["Name"] or ""
        if _BUILDS.match(name) and any(
            file.parts == ("onnxruntime", "__init__.py") for file in found.files or ()
        ):
            owners.add((name, found.version))
    yield {"distributions": sorted(owners), "python": platform.python_version()}
    import onnxruntime as ort

    yield {
        "version": ort.__version__,
        "folder": str(Path(ort.__file__).parent),
        "providers": ort.get_available_providers(),
    }


def self_test(
    model: bytes, provider: str, options: dict[str, str], imports: list[str], folder: str, preload: bool
) -> Iterator[dict[str, Any]]:
    if preload:
        ctypes.CDLL("libstdc++.so.6", mode=ctypes.RTLD_GLOBAL)
    sys.path[:0] = [folder] if imports else []
    for name in imports:
        try:
            ctypes.CDLL(str(Path(folder, name))) if Path(folder, name).is_file() else importlib.import_module(
                name
            )
        except Exception as error:
            raise RuntimeError(f"cannot import '{name}': {error}") from error
    import numpy as np
    import onnxruntime as ort

    session = ort.InferenceSession(
        model, providers=[provider], provider_options=[options], enable_fallback=False
    )
    yield {"providers": session.get_providers()}
    outputs = session.run(None, {"x": np.array([1, 2], np.float32), "n": np.array([1, 2], np.int64)})
    yield {"outputs": [output.tolist() for output in outputs]}
