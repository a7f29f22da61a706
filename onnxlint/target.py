"""A target: an execution provider, its options, an ONNX Runtime release and the session settings."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from onnxlint import releases
from onnxlint.errors import UsageError
from onnxlint.platforms import Platform, this_platform
from onnxlint.releases import Release
from onnxlint.text import did_you_mean, quote

OptLevel = Literal["disable", "basic", "extended", "all"]

_PROVIDERS = (
    *("CPU", "CoreML", "CUDA", "Tensorrt", "NvTensorRTRTX", "Dml", "OpenVINO", "QNN", "WebGpu", "WebNN"),
    *("Nnapi", "Xnnpack", "ROCM", "MIGraphX", "Dnnl", "ACL", "ArmNN", "CANN", "VitisAI", "Rknpu"),
    *("SNPE", "VSINPU", "Azure", "Js", "Tvm", "Stvm"),
)
PROVIDER_NAMES = {name.lower(): f"{name}ExecutionProvider" for name in _PROVIDERS}
_BRANDS = ("TensorRT", "WebGPU", "NNAPI", "XNNPACK", "ROCm", "RKNPU", "TVM", "STVM")
PROVIDER_TITLES = {name.lower(): name for name in (*_PROVIDERS, *_BRANDS)} | {"dml": "DirectML"}
_ALIASES = {"directml": "dml", "trt": "tensorrt", "onednn": "dnnl"}


def provider_key(name: str) -> str:
    """'coreml' for 'CoreML', 'coreml' or 'CoreMLExecutionProvider'."""
    key = name.strip().lower().removesuffix("executionprovider")
    key = _ALIASES.get(key, key)
    if key not in PROVIDER_TITLES:
        hint = did_you_mean(key, [*PROVIDER_TITLES, *_ALIASES], cutoff=0)
        raise UsageError(f"unknown execution provider {quote(name)}{hint}")
    return key


@dataclass(frozen=True)
class SessionSettings:
    opt_level: OptLevel = "all"
    disabled_optimizers: tuple[str, ...] = ()
    custom_op_libraries: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Target:
    ep: str
    release: Release
    options: tuple[tuple[str, str], ...] = ()
    session: SessionSettings = SessionSettings()
    python: Path | None = None
    """The user's own interpreter; None means the installed release or a cached one."""
    platform: Platform = field(default_factory=this_platform)

    @property
    def provider_name(self) -> str:
        """The name that ONNX Runtime knows the provider by."""
        return PROVIDER_NAMES[self.ep]

    @property
    def provider_title(self) -> str:
        options = dict(self.options)
        notes = [options.pop("ModelFormat", "NeuralNetwork")] if self.ep == "coreml" else []
        notes += [f"{key}={value}" for key, value in options.items()]
        return PROVIDER_TITLES[self.ep] + (f" ({', '.join(notes)})" if notes else "")

    @property
    def is_cpu(self) -> bool:
        """Whether it has no provider but the one that every session falls back to."""
        return self.ep == "cpu"

    def option(self, key: str, default: str = "") -> str:
        return dict(self.options).get(key, default)

    def on_cpu(self) -> "Target":
        return replace(self, ep="cpu", options=())

    def at_level(self, opt_level: OptLevel) -> "Target":
        return replace(self, session=replace(self.session, opt_level=opt_level))

    def without(self, optimizers: Iterable[str]) -> "Target":
        names = (*self.session.disabled_optimizers, *optimizers)
        return replace(self, session=replace(self.session, disabled_optimizers=names))

    def __str__(self) -> str:
        return describe_targets([self])


def describe_targets(targets: Iterable[Target]) -> str:
    """One clause for each provider, with its releases."""
    by_provider: dict[str, list[Release]] = {}
    for target in targets:
        by_provider.setdefault(target.provider_title, []).append(target.release)
    return "; ".join(f"{title}, ONNX Runtime {releases.describe(on)}" for title, on in by_provider.items())
