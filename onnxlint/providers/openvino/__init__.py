"""OpenVINO, for Intel's processors, GPUs and NPUs."""

from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Option, free_options
from onnxlint.releases import Release
from onnxlint.runtime.packages import Package
from onnxlint.runtime.setup import Library, SessionSetup
from onnxlint.target import Target

_OPTIONS = {
    **free_options(
        """device_type device_id device_luid load_config context num_of_threads
        model_priority num_streams enable_opencl_throttling enable_qdq_optimizer enable_causallm
        disable_dynamic_shapes reshape_input layout precision enable_npu_fast_compile
        enable_vpu_fast_compile enable_dynamic_shapes export_ep_ctx_blob"""
    ),
    "cache_dir": Option(is_cache=True),
}
_PLAIN_DEVICE_TYPE_SINCE = 18
_MODULE = "onnxruntime_ep_openvino"


class OpenVINO(Provider):
    def session_setup(self, target: Target) -> SessionSetup:
        options = self.without_caches(dict(target.options))
        if target.release.minor >= _PLAIN_DEVICE_TYPE_SINCE:
            options.setdefault("device_type", "CPU")
        return SessionSetup(self.name, options, library=Library(_MODULE))


PROVIDER = OpenVINO(
    "openvino",
    "OpenVINOExecutionProvider",
    "OpenVINO",
    options=_OPTIONS,
    rejects_unknown_options=True,
    platforms=("linux-x86_64", "windows-x86_64"),
    package=Package("onnxruntime-openvino", None, Release(17), Release(24, 1)),
    module=_MODULE,
)
