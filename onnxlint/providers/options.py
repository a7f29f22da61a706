"""The options that each provider knows, in any release."""

from collections.abc import Mapping
from typing import NamedTuple

from onnxlint.providers.coreml.options import OPTIONS as COREML

Values = tuple[str, ...] | None
"""None where any value goes."""


class Known(NamedTuple):
    values: Mapping[str, Values]
    rejects_others: bool
    """Whether the provider refuses to start on another name. If not, it may also know more than these."""


def _any(names: str, prefix: str = "") -> dict[str, Values]:
    return {prefix + name: None for name in names.split()}


_SWITCH = ("0", "1", "True", "False", "true", "false")
_STREAMS = "device_id has_user_compute_stream user_compute_stream"
KNOWN_OPTIONS = {
    "coreml": Known(COREML | {"flags": None}, rejects_others=True),
    "cuda": Known(
        _any(
            f"""{_STREAMS} gpu_mem_limit gpu_external_alloc gpu_external_free gpu_external_empty_cache
            tunable_op_enable tunable_op_tuning_enable tunable_op_max_tuning_duration_ms sdpa_kernel
            enable_cudnn enable_skip_layer_norm_strict_mode use_ep_level_unified_stream fuse_conv_bias"""
        )
        | dict.fromkeys(
            ("do_copy_in_default_stream", "cudnn_conv_use_max_workspace", "enable_cuda_graph"), _SWITCH
        )
        | dict.fromkeys(("cudnn_conv1d_pad_to_nc1d", "prefer_nhwc", "use_tf32"), _SWITCH)
        | {"arena_extend_strategy": ("kNextPowerOfTwo", "kSameAsRequested")}
        | {"cudnn_conv_algo_search": ("EXHAUSTIVE", "HEURISTIC", "DEFAULT")},
        rejects_others=True,
    ),
    "tensorrt": Known(
        _any(_STREAMS)
        | _any(
            """auxiliary_streams bf16_enable build_heuristics_enable builder_optimization_level
            cuda_graph_enable context_memory_sharing_enable detailed_build_log dla_core dla_enable
            dump_ep_context_model dump_subgraphs engine_cache_enable engine_cache_path
            engine_cache_prefix engine_decryption_enable engine_decryption_lib_path
            engine_hw_compatible ep_context_embed_mode ep_context_file_path external_data_bytestream
            external_data_bytestream_size extra_plugin_lib_paths force_timing_cache
            force_sequential_engine_build force_timing_cache_match fp16_enable
            int8_calibration_table_name int8_enable int8_use_native_calibration_table
            layer_norm_fp32_fallback load_user_initializer max_partition_iterations max_workspace_size
            min_subgraph_size onnx_bytestream onnx_bytestream_size onnx_model_folder_path
            op_types_to_exclude preview_features profile_max_shapes profile_min_shapes
            profile_opt_shapes sparsity_enable tactic_sources timing_cache_enable timing_cache_path
            weight_stripped_engine_enable""",
            "trt_",
        ),
        rejects_others=True,
    ),
    "openvino": Known(
        _any(
            """device_type device_id device_luid cache_dir load_config context num_of_threads
            model_priority num_streams enable_opencl_throttling enable_qdq_optimizer enable_causallm
            disable_dynamic_shapes reshape_input layout precision enable_npu_fast_compile
            enable_vpu_fast_compile enable_dynamic_shapes export_ep_ctx_blob"""
        ),
        rejects_others=True,
    ),
    "dml": Known(
        _any("device_id disable_metacommands enable_graph_capture enable_dynamic_graph_fusion")
        | {"performance_preference": ("default", "high_performance", "minimum_power")}
        | {"device_filter": ("any", "gpu", "npu")},
        rejects_others=False,
    ),
    "qnn": Known(
        _any(
            """backend_path backend_type device_id soc_model htp_arch vtcm_mb rpc_control_latency
            profiling_level profiling_file_path qnn_context_priority qnn_saver_path
            offload_graph_io_quantization op_packages enable_htp_fp16_precision
            enable_htp_spill_fill_buffer enable_htp_shared_memory_allocator
            htp_graph_finalization_optimization_mode htp_performance_mode dump_json_qnn_graph
            json_qnn_graph_dir enable_htp_fp16_clamp_overflow dump_qnn_ir_dlc dump_qnn_ir_dlc_dir"""
        ),
        rejects_others=False,
    ),
    "webgpu": Known(
        _any(
            """enableGraphCapture enableInt64 forceCpuNodeNames deviceId validationMode preserveDevice
            maxStorageBufferBindingSize storageBufferCacheMode uniformBufferCacheMode
            defaultBufferCacheMode queryResolveBufferCacheMode powerPreference dawnBackendType"""
        )
        | {"preferredLayout": ("NCHW", "NHWC")},
        rejects_others=False,
    ),
}
