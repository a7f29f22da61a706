"""The TVM provider, and its forerunner STVM. They compile through hooks that Python code registers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from onnxlint.providers.interface import Provider
from onnxlint.providers.tvm.hooks import is_tvm_installed, missing_hooks
from onnxlint.reports import Examination
from onnxlint.text import listing, quote

if TYPE_CHECKING:
    from onnxlint.runtime.runtimes import Runtimes
    from onnxlint.target import Target


class Tvm(Provider):
    def examine(self, runtimes: Runtimes, environment: Target, in_use: Collection[str]) -> list[Examination]:
        if self.name in in_use:
            missing, why = missing_hooks(runtimes, replace(environment, ep=self.key))
            if missing:
                detail = f"{listing(map(quote, missing))} not registered: {why}"
                return [Examination("TVM hooks", "failed", detail)]
            return [Examination("TVM hooks", "ok", "registered")]
        if self is STVM or STVM.name in in_use:  # one line serves both
            return []
        detail = "not needed: this build has no TVM provider"
        if is_tvm_installed(runtimes, environment):
            detail += ", though TVM is installed"
        return [Examination("TVM hooks", "ok", detail)]


PROVIDER = Tvm("tvm", "TvmExecutionProvider", "TVM", depends_on_environment=True)
STVM = Tvm("stvm", "StvmExecutionProvider", "STVM", depends_on_environment=True)
