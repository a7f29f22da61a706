"""Runs in the target's own Python, where onnxlint may not be installed."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any


def is_installed() -> bool:
    return importlib.util.find_spec("tvm") is not None


def registered_hooks(provider_module: str, hooks: list[str]) -> dict[str, Any]:
    """Which of the provider's hooks TVM knows once the module that registers them is imported."""
    failures = {}
    for module in ("onnxruntime", "tvm", provider_module):
        try:
            importlib.import_module(module)
        except Exception as error:
            failures[module] = f"{type(error).__name__}: {error}"
    registered = []
    if "tvm" not in failures:
        import tvm

        registered = [hook for hook in hooks if tvm.get_global_func(hook, allow_missing=True) is not None]
    return {"failures": failures, "registered": registered}
