"""QNN, for Qualcomm's NPUs. On x86 it runs on their simulator."""

from typing import TYPE_CHECKING

from onnxlint.platforms import is_arm, this_platform
from onnxlint.providers.interface import Provider
from onnxlint.providers.options import free_options
from onnxlint.releases import Release
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.packages import Package
from onnxlint.runtime.setup import Library, SessionSetup
from onnxlint.target import Target

if TYPE_CHECKING:
    from onnxlint.model.model import Model
    from onnxlint.providers.refusals import Observed
    from onnxlint.runtime.runtimes import Runtimes

_OPTIONS = free_options(
    """backend_path backend_type device_id soc_model htp_arch vtcm_mb rpc_control_latency
    profiling_level profiling_file_path qnn_context_priority qnn_saver_path
    offload_graph_io_quantization op_packages enable_htp_fp16_precision
    enable_htp_spill_fill_buffer enable_htp_shared_memory_allocator
    htp_graph_finalization_optimization_mode htp_performance_mode dump_json_qnn_graph
    json_qnn_graph_dir enable_htp_fp16_clamp_overflow dump_qnn_ir_dlc dump_qnn_ir_dlc_dir
    enable_framework_op_trace framework_op_trace_dir"""
)
_MODULE = "onnxruntime_qnn"


class QNN(Provider):
    def session_setup(self, target: Target) -> SessionSetup:
        options = dict(target.options)
        from_module = {}
        if {"backend_path", "backend_type"}.isdisjoint(options):
            from_module = {"backend_path": "get_qnn_htp_path"}
        chip = {}
        if not is_arm(this_platform()) and {"soc_model", "htp_arch"}.isdisjoint(options):
            # The simulator must be told a chip; without one, valid models fail with MEM_ALLOC.
            chip = {"soc_model": "57", "htp_arch": "75"}
        library = Library(_MODULE, options=chip, options_from_module=from_module)
        return SessionSetup(self.name, options, library=library)

    def observed_refusals(self, runtimes: "Runtimes", model: "Model", target: Target) -> "Observed":
        from onnxlint.providers.qnn.trace import traced_session

        return traced_session(runtimes, model, target)

    def half_arithmetic(self, target: Target) -> HalfArithmetic | None:
        backend = target.option("backend_type") or target.option("backend_path", "htp")
        if "cpu" in backend.lower():
            return None
        if "htp" in backend.lower() and target.option("enable_htp_fp16_precision", "1") == "1":
            return HalfArithmetic(
                lowers_float32=True, advice="run that part on the CPU; `onnxlint split --at` cuts it out"
            )
        return HalfArithmetic()


PROVIDER = QNN(
    "qnn",
    "QNNExecutionProvider",
    "QNN",
    options=_OPTIONS,
    platforms=("windows-arm64", "linux-arm64", "windows-x86_64", "linux-x86_64"),
    package=Package("onnxruntime-qnn", "2.7.0", Release(24, 2)),
    module=_MODULE,
    computes_in_half=True,
    explains_refusals=True,
)
