"""The npm package onnxruntime-web: its CPU and its two WebGPU providers."""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from onnxlint.providers.interface import Provider
from onnxlint.releases import Release
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.setup import CPU_NAME

if TYPE_CHECKING:
    from onnxlint.providers.support import Support
    from onnxlint.runtime.hosts import Host
    from onnxlint.runtime.runtimes import Runtimes
    from onnxlint.target import Target

RELEASE = Release(31, 1)
"""The newest on npm, from which the tables and the faults are."""
DEFAULT_IMPORT, WEBGPU_IMPORT = "web", "web/webgpu"


@dataclass(frozen=True, eq=False)
class Web(Provider):
    entry: str = DEFAULT_IMPORT
    """What the page imports, as `--build` names it."""

    @property
    def import_name(self) -> str:
        return f"onnxruntime-{self.entry}"

    def describe_options(self, target: Target) -> list[str]:
        return [self.import_name, *super().describe_options(target)]

    def default_release(self, installed: Release | None) -> Release | None:
        return RELEASE

    def caveats(self, target: Target) -> list[str]:
        if target.release.minor == RELEASE.minor:
            return []
        return [f"onnxlint knows onnxruntime-web 1.{RELEASE.minor}, and takes {target.release} for that"]

    def half_arithmetic(self, target: Target) -> HalfArithmetic | None:
        return HalfArithmetic(sums_in_half=True) if self.computes_in_half else None

    def host(self, runtimes: Runtimes, target: Target) -> Host:
        from onnxlint.providers.web.host import WebHost

        return WebHost(runtimes, self, target.release)


def _support(name: str) -> Support:
    support: Support = pkgutil.resolve_name(f"onnxlint.providers.web.support:{name}")()
    return support


_REDUCED = "web_reduced"
_WASM = Web("wasm", CPU_NAME, "WebAssembly", is_cpu=True, is_in_python=False, rejects_unknown_options=True)
WASM = replace(
    _WASM,
    builds={DEFAULT_IMPORT: _WASM, WEBGPU_IMPORT: replace(_WASM, entry=WEBGPU_IMPORT, cpu_kernels=_REDUCED)},
)
JSEP = Web(
    "webgpu",
    "JsExecutionProvider",
    "WebGPU",
    lambda: _support("JsepSupport"),
    rejects_unknown_options=True,
    computes_in_half=True,
    is_in_python=False,
)
NATIVE = replace(
    JSEP,
    name="WebGpuExecutionProvider",
    support=lambda: _support("NativeSupport"),
    entry=WEBGPU_IMPORT,
    cpu_kernels=_REDUCED,
)
