"""CUDA, for NVIDIA's GPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option, free_options

if TYPE_CHECKING:
    from onnxlint.providers.support import Support

STREAM_OPTIONS = free_options("device_id has_user_compute_stream user_compute_stream")
_SWITCH = Option(("0", "1", "True", "False", "true", "false"))
_OPTIONS = {
    **STREAM_OPTIONS,
    **free_options(
        """gpu_mem_limit gpu_external_alloc gpu_external_free gpu_external_empty_cache tunable_op_enable
        tunable_op_tuning_enable tunable_op_max_tuning_duration_ms enable_cudnn
        enable_skip_layer_norm_strict_mode use_ep_level_unified_stream"""
    ),
    "sdpa_kernel": Option(since=19),
    "fuse_conv_bias": Option(since=20),
    "do_copy_in_default_stream": _SWITCH,
    "cudnn_conv_use_max_workspace": _SWITCH,
    "enable_cuda_graph": _SWITCH,
    "cudnn_conv1d_pad_to_nc1d": _SWITCH,
    "prefer_nhwc": _SWITCH,
    "use_tf32": _SWITCH,
    "arena_extend_strategy": Option(("kNextPowerOfTwo", "kSameAsRequested")),
    "cudnn_conv_algo_search": Option(("EXHAUSTIVE", "HEURISTIC", "DEFAULT")),
}


def _support() -> Support:
    from onnxlint.providers.cuda.support import CudaSupport

    return CudaSupport()


PROVIDER = Provider(
    "cuda",
    "CUDAExecutionProvider",
    "CUDA",
    _support,
    options=_OPTIONS,
    rejects_unknown_options=True,
    platforms=("linux-x86_64", "windows-x86_64", "linux-arm64"),
    computes_in_half=True,
)
