"""Run the stages that `split` wrote: in the caller's own process, where that has ONNX Runtime."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from onnxlint.errors import SetupError, UsageError
from onnxlint.store.manifest import MANIFEST, Manifest
from onnxlint.text import listing, quote

_CPU = "CPUExecutionProvider"


class Pipeline:
    def __init__(self, path: str | PathLike[str], providers: Sequence[str] | None = None) -> None:
        """`path` is the manifest or its folder. `providers` replace the manifest's, for every stage."""
        file = Path(path, MANIFEST) if Path(path).is_dir() else Path(path)
        self.manifest = Manifest.read(file)
        available, create_session = _build()
        self.sessions: list[Any] = []
        for stage in self.manifest.stages:
            if providers is None and stage.provider not in available:
                raise SetupError(
                    f"{quote(stage.model)} is for {stage.provider}, which this build lacks; pass "
                    f"providers=[{_CPU!r}]"
                )
            own = {stage.provider: stage.provider_options, _CPU: {}}
            chosen: Sequence[object] = providers or list(own.items())
            self.sessions.append(create_session(str(file.with_name(stage.model)), providers=chosen))

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of the whole model, by name and in its order."""
        if missing := [name for name in self.manifest.inputs if name not in feeds]:
            raise UsageError(f"the inputs lack {listing(map(quote, missing))}")
        values = dict(feeds)
        for stage, session in zip(self.manifest.stages, self.sessions, strict=True):
            results = session.run(list(stage.outputs), {name: values[name] for name in stage.inputs})
            values.update(zip(stage.outputs, results, strict=True))
        return {name: values[name] for name in self.manifest.outputs}


def _build() -> tuple[list[str], Callable[..., Any]]:
    """The providers of the build that runs the stages, and what creates a session on it."""
    if importlib.util.find_spec("onnxruntime") is None:
        from onnxlint.runtime.cached_build import CachedBuild

        cached = CachedBuild()
        return cached.providers(), cached.session
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    return ort.get_available_providers(), ort.InferenceSession
