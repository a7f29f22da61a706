"""DirectML, for any GPU on Windows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option, free_options

if TYPE_CHECKING:
    from onnxlint.providers.support import Support

_OPTIONS = {
    **free_options("device_id disable_metacommands enable_graph_capture enable_dynamic_graph_fusion"),
    "performance_preference": Option(("default", "high_performance", "minimum_power")),
    "device_filter": Option(("any", "gpu", "npu")),
}


def _support() -> Support:
    from onnxlint.providers.kernel_based import KernelSupport

    return KernelSupport()


PROVIDER = Provider(
    "dml",
    "DmlExecutionProvider",
    "DirectML",
    _support,
    aliases=("directml",),
    options=_OPTIONS,
    platforms=("windows-x86_64", "windows-arm64"),
    computes_in_half=True,
)
