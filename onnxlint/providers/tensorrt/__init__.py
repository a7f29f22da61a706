"""TensorRT, and its edition for RTX cards."""

from typing import TYPE_CHECKING

from onnxlint.providers.cuda import STREAM_OPTIONS
from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option, free_options

if TYPE_CHECKING:
    from onnxlint.model.model import Model
    from onnxlint.providers.refusals import Observed
    from onnxlint.runtime.runtimes import Runtimes
    from onnxlint.target import Target

_OPTIONS = {
    **STREAM_OPTIONS,
    **free_options(
        """auxiliary_streams bf16_enable build_heuristics_enable builder_optimization_level
        cuda_graph_enable context_memory_sharing_enable detailed_build_log dla_core dla_enable
        dump_ep_context_model dump_subgraphs engine_cache_path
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
    # The switch and not the path, which also tells where the calibration table is.
    "trt_engine_cache_enable": Option(is_cache=True),
}


class TensorRT(Provider):
    def registers_op(self, domain: str, op_type: str) -> bool:
        return domain == "trt.plugins" or op_type.endswith("_TRT")

    def has_stand_in(self, runtimes: "Runtimes", target: "Target") -> bool:
        from onnxlint.providers.tensorrt import rtx

        return rtx.is_there(runtimes, target)

    def observed_refusals(self, runtimes: "Runtimes", model: "Model", target: "Target") -> "Observed":
        from onnxlint.providers.tensorrt import rtx

        return rtx.parsed(runtimes, model, target)


PROVIDER = TensorRT(
    "tensorrt",
    "TensorrtExecutionProvider",
    "TensorRT",
    aliases=("trt",),
    options=_OPTIONS,
    rejects_unknown_options=True,
    platforms=("linux-x86_64", "windows-x86_64", "linux-arm64"),
    computes_in_half=True,
    stand_in_package="tensorrt-rtx",
)
RTX = TensorRT(
    "nvtensorrtrtx",
    "NvTensorRTRTXExecutionProvider",
    "NvTensorRTRTX",
    platforms=("windows-x86_64", "linux-x86_64"),
    computes_in_half=True,
    stand_in_package="tensorrt-rtx",
)
