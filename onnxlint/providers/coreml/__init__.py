"""CoreML, for Apple's processors, GPUs and Neural Engine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from onnxlint.providers.coreml import options
from onnxlint.providers.interface import Provider
from onnxlint.providers.options import Unread
from onnxlint.runtime.arithmetic import HalfArithmetic
from onnxlint.runtime.setup import SessionSetup
from onnxlint.target import Target

if TYPE_CHECKING:
    from onnxlint.providers.support import Support


class CoreML(Provider):
    def describe_options(self, target: Target) -> list[str]:
        model_format = options.in_force(target).get("ModelFormat", "NeuralNetwork")
        others = [f"{key}={value}" for key, value in target.options if key != "ModelFormat"]
        return [model_format, *others]

    def session_setup(self, target: Target) -> SessionSetup:
        wanted = self.without_caches(options.in_force(target))
        if target.release.minor >= options.NAMED_SINCE:
            return SessionSetup(self.name, wanted)
        flags, left = options.as_flags(wanted, target.release)
        if left:
            why = f"the Python binding of ONNX Runtime {target.release} cannot set {', '.join(left)}"
            return SessionSetup(self.name, why_impossible=why)
        return SessionSetup(self.name, {"flags": flags})

    def half_arithmetic(self, target: Target) -> HalfArithmetic | None:
        """An MLProgram computes in its own types. A NeuralNetwork is float16 except on the CPU."""
        chosen = options.in_force(target)
        if chosen.get("ModelFormat") == "MLProgram":
            return HalfArithmetic()
        if chosen.get("MLComputeUnits") == "CPUOnly":
            return None
        advice = (
            "ModelFormat=MLProgram computes a float32 model in float32, and so does MLComputeUnits=CPUOnly"
        )
        return HalfArithmetic(lowers_float32=True, advice=advice)

    def unread_options(self, target: Target) -> Iterable[Unread]:
        return options.unread(target)


def _support() -> Support:
    from onnxlint.providers.coreml.support import CoreMLSupport

    return CoreMLSupport()


PROVIDER = CoreML(
    "coreml",
    "CoreMLExecutionProvider",
    "CoreML",
    _support,
    options=options.OPTIONS,
    rejects_unknown_options=True,
    platforms=("macos-arm64", "macos-x86_64"),
    computes_in_half=True,
)
