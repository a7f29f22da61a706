"""Providers that come as a package of their own, which a session must register."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

MODULES = {
    "QNNExecutionProvider": "onnxruntime_qnn",
    "WebGpuExecutionProvider": "onnxruntime_ep_webgpu",
    "OpenVINOExecutionProvider": "onnxruntime_ep_openvino",
}
_SWIFTSHADER = ("/usr/lib/chromium", "/usr/lib64/chromium-browser", "/opt/google/chrome")
NO_VULKAN = (
    "WebGPU found no adapter. It needs a Vulkan driver: your GPU's, or without a GPU SwiftShader "
    "(`apt install chromium-common`) or conda-forge's mesa-lavapipe, with VK_ICD_FILENAMES pointing at it"
)
_registered: set[str] = set()


def installed(ort: Any) -> list[str]:
    has_plugins = hasattr(ort, "register_execution_provider_library")
    return [name for name, module in MODULES.items() if has_plugins and importlib.util.find_spec(module)]


def add_to(ort: Any, options: Any, name: str, provider_options: dict[str, str]) -> bool:
    """False for a provider that is built in."""
    if name not in _registered and (name in ort.get_available_providers() or name not in installed(ort)):
        return False
    module = importlib.import_module(MODULES[name])
    if name not in _registered:
        if name == "WebGpuExecutionProvider":
            _allow_software_vulkan()
        ort.register_execution_provider_library(name, module.get_library_path())
        _registered.add(name)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    if not devices:
        raise RuntimeError(
            NO_VULKAN if name == "WebGpuExecutionProvider" else f"{name} finds no device on this machine"
        )
    if name == "QNNExecutionProvider":
        provider_options = {**_qnn_defaults(module, provider_options), **provider_options}
    options.add_provider_for_devices(devices[:1], provider_options)
    return True


def _qnn_defaults(module: Any, given: dict[str, str]) -> dict[str, str]:
    defaults = (
        {} if {"backend_path", "backend_type"} & set(given) else {"backend_path": module.get_qnn_htp_path()}
    )
    if platform.machine().lower() in ("x86_64", "amd64") and not {"soc_model", "htp_arch"} & set(given):
        # The simulator must be told a chip; without one, valid models fail with MEM_ALLOC.
        defaults.update(soc_model="57", htp_arch="75")
    return defaults


def _allow_software_vulkan() -> None:
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    is_chosen = {"VK_ICD_FILENAMES", "VK_DRIVER_FILES"} & set(os.environ)
    if not sys.platform.startswith("linux") or is_chosen or Path("/dev/dri").exists():
        return
    for folder in map(Path, _SWIFTSHADER):
        if (folder / "vk_swiftshader_icd.json").is_file():
            os.environ["VK_ICD_FILENAMES"] = str(folder / "vk_swiftshader_icd.json")
            with suppress(OSError):
                ctypes.CDLL(str(folder / "libvulkan.so.1"), mode=ctypes.RTLD_GLOBAL)
            return
