"""Providers that come as a library of their own, which a session must register."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_registered: set[str] = set()


def can_register(module: str) -> Iterator[dict[str, Any]]:
    import onnxruntime as ort

    yield {"value": _can_register(ort, module)}


def _can_register(ort: Any, module: str) -> bool:
    has_plugins = hasattr(ort, "register_execution_provider_library")
    return has_plugins and importlib.util.find_spec(module) is not None


def add_to(ort: Any, options: Any, name: str, given: dict[str, str], library: dict[str, Any]) -> bool:
    """`library` has the fields of `runtime.setup.Library`. False for a provider that is built in."""
    if name not in _registered:
        if name in ort.get_available_providers() or not _can_register(ort, library["module"]):
            return False
        _register(ort, name, library)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise RuntimeError(f"{name} finds no device on this machine")
    module = importlib.import_module(library["module"])
    computed = {key: getattr(module, function)() for key, function in library["options_from_module"].items()}
    options.add_provider_for_devices(devices[:1], {**computed, **library["options"], **given})
    return True


def _register(ort: Any, name: str, library: dict[str, Any]) -> None:
    module = importlib.import_module(library["module"])
    for variable, value in library["environment"].items():
        os.environ.setdefault(variable, value)
    for path in library["preload"]:
        with suppress(OSError):
            ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
    ort.register_execution_provider_library(name, module.get_library_path())
    _registered.add(name)
