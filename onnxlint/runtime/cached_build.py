"""A cached release in a child process, with the little of `onnxruntime` that `Pipeline` uses."""

import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxlint.errors import ModelError, SetupError
from onnxlint.runtime.child.messages import with_map_keys
from onnxlint.runtime.provision import newest_cached, newest_installable, provision
from onnxlint.runtime.worker import Answer, Worker
from onnxlint.text import printable, quote

_TIMEOUT = 10**6  # a run takes as long as it takes


class CachedBuild:
    def __init__(self) -> None:
        self.release = newest_cached() or newest_installable()
        self._worker = Worker(provision(self.release, offline=False, notify=_notify), isolated=True)
        self._lock = threading.Lock()  # callers may share a session between threads
        weakref.finalize(self, self._worker.close)

    def providers(self) -> list[str]:
        answer = self.ask("describe")
        if answer.status != "ok":
            raise SetupError(f"the cached ONNX Runtime {self.release} does not start: {answer.detail}")
        return list(answer.results[0]["providers"])

    def session(self, model: str, providers: Sequence[object]) -> "CachedSession":
        return CachedSession(self, Path(model).absolute(), providers)

    def ask(self, job: str, **arguments: Any) -> Answer:
        with self._lock:
            return self._worker.ask(job, _TIMEOUT, **arguments)


class CachedSession:
    def __init__(self, build: CachedBuild, model: Path, providers: Sequence[object]) -> None:
        self._build, self._model, self._asked_for = build, model, list(providers)
        self._providers = self._ask(None, None)[0]["providers"]

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def run(self, outputs: Sequence[str] | None, feeds: Mapping[str, Any]) -> list[Any]:
        sent = {name: with_map_keys(value) for name, value in feeds.items()}
        return list(self._ask(outputs, sent)[1]["outputs"])

    def _ask(self, outputs: Sequence[str] | None, feeds: dict[str, Any] | None) -> list[dict[str, Any]]:
        answer = self._build.ask(
            "run_stage", model=str(self._model), providers=self._asked_for, outputs=outputs, feeds=feeds
        )
        if answer.status != "ok":
            raise ModelError(
                f"{quote(self._model.name)} fails on ONNX Runtime {self._build.release}: {answer.detail}"
            )
        return answer.results


def _notify(message: str) -> None:
    print(f"onnxlint: {printable(message)}", file=sys.stderr)
