"""Ask an environment whether the Python hooks of the TVM provider are registered."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnxlint.providers.tvm import in_worker

if TYPE_CHECKING:
    from onnxlint.runtime.runtimes import Runtimes
    from onnxlint.target import Target

_COMPILE = "tvm_onnx_import_and_compile"
_HOOKS = {"tvm": [_COMPILE], "stvm": [_COMPILE, "tvm_run", "tvm_run_with_benchmark"]}


def is_tvm_installed(runtimes: Runtimes, target: Target) -> bool:
    answer = runtimes.call(target, in_worker.is_installed)
    return answer.status == "ok" and bool(answer.results[0]["value"])


def missing_hooks(runtimes: Runtimes, target: Target) -> tuple[list[str], str]:
    """The hooks that the target's provider needs and TVM does not know, and why."""
    hooks, module = _HOOKS[target.ep], f"onnxruntime.providers.{target.ep}"
    answer = runtimes.call(target, in_worker.registered_hooks, provider_module=module, hooks=hooks)
    if answer.status != "ok":
        return hooks, f"importing TVM beside ONNX Runtime brings the process down: {answer.detail}"
    result = answer.results[0]["value"]
    failures = [f"`import {name}` fails with {error}" for name, error in result["failures"].items()]
    missing = [hook for hook in hooks if hook not in result["registered"]]
    return missing, failures[0] if failures else f"TVM and {module} are imported, and neither registers it"
