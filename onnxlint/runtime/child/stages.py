"""Sessions that stay open from one run to the next, for `Pipeline`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .messages import with_map_keys

_sessions: dict[str, Any] = {}


def run_stage(
    model: str, providers: list[Any], outputs: list[str] | None, feeds: dict[str, Any] | None
) -> Iterator[dict[str, Any]]:
    """Without `feeds` it only creates the session."""
    import onnxruntime as ort

    if model not in _sessions:
        # JSON has made a list of each pair of a provider and its options.
        chosen = [entry if isinstance(entry, str) else tuple(entry) for entry in providers]
        _sessions[model] = ort.InferenceSession(model, providers=chosen)
    yield {"providers": _sessions[model].get_providers()}
    if feeds is not None:
        yield {"outputs": with_map_keys(_sessions[model].run(outputs, feeds))}
