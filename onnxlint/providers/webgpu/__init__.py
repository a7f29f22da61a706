"""WebGPU on the desktop, as a plugin library."""

import os
import re
import sys
from pathlib import Path

from onnxlint.providers import web
from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option, free_options
from onnxlint.releases import Release, span
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.packages import Package
from onnxlint.runtime.setup import Library, SessionSetup
from onnxlint.target import Target

_OPTIONS = {
    **free_options(
        """enableGraphCapture enableInt64 forceCpuNodeNames deviceId validationMode preserveDevice
        maxStorageBufferBindingSize storageBufferCacheMode uniformBufferCacheMode
        defaultBufferCacheMode queryResolveBufferCacheMode powerPreference dawnBackendType"""
    ),
    "preferredLayout": Option(("NCHW", "NHWC")),
}
_MODULE = "onnxruntime_ep_webgpu"
_RECORD_OMITS_ITS_NODES = span(27, 31)
_SWIFTSHADER = ("/usr/lib/chromium", "/usr/lib64/chromium-browser", "/opt/google/chrome")
_NO_VULKAN = (
    "WebGPU found no adapter. It needs a Vulkan driver: your GPU's, or without a GPU SwiftShader "
    "(`apt install chromium-common`) or conda-forge's mesa-lavapipe, with VK_ICD_FILENAMES pointing at it"
)


class WebGPU(Provider):
    def session_setup(self, target: Target) -> SessionSetup:
        environment = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
        preload = []
        if folder := _software_driver():
            environment["VK_ICD_FILENAMES"] = str(folder / "vk_swiftshader_icd.json")
            preload.append(str(folder / "libvulkan.so.1"))
        return SessionSetup(
            self.name,
            dict(target.options),
            library=Library(_MODULE, environment=environment, preload=preload),
            reads_placement_from_log=target.release in _RECORD_OMITS_ITS_NODES,
        )

    def half_arithmetic(self, target: Target) -> HalfArithmetic:
        return HalfArithmetic(sums_in_half=True)

    def why_no_device(self, failure: str) -> str | None:
        return _NO_VULKAN if re.search(r"(?i)adapter|vulkan|finds no device", failure) else None


def _software_driver() -> Path | None:
    """The folder of a browser's SwiftShader, on Linux without a GPU, unless the user has chosen a driver."""
    is_chosen = "VK_ICD_FILENAMES" in os.environ or "VK_DRIVER_FILES" in os.environ
    if not sys.platform.startswith("linux") or is_chosen or Path("/dev/dri").exists():
        return None
    for folder in map(Path, _SWIFTSHADER):
        if (folder / "vk_swiftshader_icd.json").is_file():
            return folder
    return None


PROVIDER = WebGPU(
    "webgpu",
    "WebGpuExecutionProvider",
    "WebGPU",
    options=_OPTIONS,
    package=Package("onnxruntime-ep-webgpu", "0.4.0", Release(24, 4)),
    module=_MODULE,
    computes_in_half=True,
    builds={web.DEFAULT_IMPORT: web.JSEP, web.WEBGPU_IMPORT: web.NATIVE},
)
