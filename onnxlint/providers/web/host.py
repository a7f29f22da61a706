"""Sessions of onnxruntime-web: under Node for the default import on the CPU, and else in a browser."""

import queue
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from onnxlint.errors import SetupError
from onnxlint.facts import Facts
from onnxlint.facts.half import half_nodes
from onnxlint.model import tensors
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.providers.web import DEFAULT_IMPORT, WEBGPU_IMPORT, Web
from onnxlint.providers.web.browser import browser_command, find_browser
from onnxlint.providers.web.package import find_node, installed_files
from onnxlint.providers.web.server import Message, Server
from onnxlint.releases import Release
from onnxlint.runtime.child.placement import placement_in
from onnxlint.runtime.hosts import Host
from onnxlint.runtime.runtimes import Runtimes
from onnxlint.runtime.session import Feeds
from onnxlint.runtime.worker import Answer

# What a bundler resolves each import to.
_SCRIPTS = {DEFAULT_IMPORT: "ort.bundle.min.mjs", WEBGPU_IMPORT: "ort.webgpu.bundle.min.mjs"}
_NODE_SCRIPT = "ort.node.min.mjs"
_PAGE = Path(__file__).with_name("page")
_LEVELS = {"disable": "disabled"}
_START_SECONDS = 120
_SECONDS_TO_END = 5
_TIMED_RUNS = 5
_SECONDS_TO_TIME = 5
"""No further run is started after that."""


class WebHost(Host):
    def __init__(self, runtimes: Runtimes, provider: Web, release: Release) -> None:
        self._runtimes, self._provider, self._release = runtimes, provider, release
        self._is_under_node = provider.is_cpu and provider.entry == DEFAULT_IMPORT
        self._stack = ExitStack()
        self._running: tuple[Server, subprocess.Popen[bytes]] | None = None
        self._device: dict[str, Any] | None = None
        self._failure: str | None = None

    def why_unavailable(self, model: Model | None) -> str | None:
        if self._device is None and self._failure is None:
            try:
                self._start()
            except SetupError as error:
                self._failure = str(error)
        if self._device is None or self._provider.is_cpu:
            return self._failure
        if not self._device["has_adapter"]:
            return "the browser finds no WebGPU adapter; without a GPU it needs SwiftShader"
        if model and not self._device["has_f16"] and half_nodes(Facts(model)):
            return "the model needs shader-f16, which the WebGPU adapter here does not have"
        return None

    def ask(self, job: str, timeout: float, **arguments: Any) -> Answer:
        if arguments["save_as"] or arguments["libraries"]:
            return Answer(
                "error", [], "onnxruntime-web saves no optimized model, and loads no custom op library"
            )
        feeds = [arguments["feed"]] * (1 + _TIMED_RUNS) if job == "timing" else arguments["feeds"]
        if job == "timing":
            arguments["seconds"] = _SECONDS_TO_TIME
        replies = self.exchange(timeout, feeds, **arguments)
        if job == "timing" and replies.status == "ok":
            first, *later = (run["seconds"] for run in replies.results[1:])  # the first compiles shaders
            return Answer("ok", [{"seconds": statistics.median(later or [first])}])
        return replies

    def exchange(self, timeout: float, samples: Sequence[Feeds], **arguments: Any) -> Answer:
        """The answer's `log` has ONNX Runtime's lines about where the nodes were placed."""
        server, _ = self._running or self._start()
        self._send(server, samples, arguments)
        deadline = time.monotonic() + timeout
        results: list[dict[str, Any]] = []
        log = ""
        while reply := self._next_reply(deadline):
            header = reply.header
            if header["job"] != server.job_number:
                continue  # an error outside any call ends a job a second time
            log += header.get("log", "")
            if "done" in header:
                if header["error"] and self._is_under_node:
                    self.close()  # a failure may leave the runtime broken
                return Answer("error" if header["error"] else "ok", results, header["error"] or "", log)
            if "loaded" in header:
                where = placement_in(log) if arguments["placement"] else {}
                results.append({"providers": [self._provider.name], **where})
            elif "outputs" in header:
                outputs = {name: _unpacked(each, reply.payload) for name, each in header["outputs"]}
                results.append({**header, "outputs": outputs})
            else:
                results.append(header)
        is_late = time.monotonic() >= deadline
        self.close()
        return (
            Answer("hang", results, f"no answer after {timeout:g} s")
            if is_late
            else Answer("crash", results, "the process ended")
        )

    def _send(self, server: Server, samples: Sequence[Feeds], arguments: Mapping[str, Any]) -> None:
        model, payload, data = arguments["model"], _Payload(), []
        if isinstance(model, str):
            stored = read_model(Path(model))
            for number, location in enumerate(tensors.data_locations(stored)):
                server.files[f"data{number}"] = tensors.file_of(stored, location)
                data.append({"path": location, "data": f"{server.address}data{number}"})
            model = Path(model).read_bytes()
        config = dict(arguments["config"])
        if arguments["disabled_optimizers"]:
            config["optimization.disable_specified_optimizers"] = ";".join(arguments["disabled_optimizers"])
        header = {
            "model": payload.add(model),
            "externalData": data,
            "provider": "wasm" if self._provider.is_cpu else "webgpu",
            "level": _LEVELS.get(arguments["level"], arguments["level"]),
            "config": config,
            "logsPlacement": arguments["placement"],
            "feeds": [[[name, payload.packed(value)] for name, value in feeds.items()] for feeds in samples],
            "seconds": arguments.get("seconds"),
            "enough": arguments.get("enough"),
            # JSEP keeps shaders under incomplete keys, so that one model could break or mend the next.
            "needsFreshRuntime": self._provider.entry == DEFAULT_IMPORT and bool(samples),
        }
        server.send(header, payload.parts)

    def _next_reply(self, deadline: float) -> Message | None:
        assert self._running
        server, process = self._running
        while time.monotonic() < deadline:
            has_ended = process.poll() is not None
            try:
                return server.replies.get(timeout=0.2)
            except queue.Empty:
                if has_ended:
                    break
        return None

    def _start(self) -> tuple[Server, subprocess.Popen[bytes]]:
        program = find_node() if self._is_under_node else find_browser(self._runtimes.browser)
        dist = installed_files(self._runtimes, self._release)
        self._runtimes.progress(f"starting {Path(program).name}")
        scratch = Path(
            self._stack.enter_context(
                tempfile.TemporaryDirectory(prefix="onnxlint-", ignore_cleanup_errors=True)
            )
        )
        files = {path.name: path for folder in (dist, _PAGE) for path in folder.iterdir()}
        server = Server(files | {"ort.mjs": dist / _SCRIPTS[self._provider.entry]})
        self._stack.callback(server.stop)
        command = browser_command(program, scratch / "profile", f"{server.address}index.html")
        if self._is_under_node:
            command = [program, str(_PAGE / "node.mjs"), server.address, (dist / _NODE_SCRIPT).as_uri()]
        try:
            with (scratch / "log").open("wb") as log:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            self.close()
            raise SetupError(f"cannot start {program}: {error.strerror}") from error
        self._stack.callback(_end, process)
        self._running = server, process
        if greeting := self._next_reply(time.monotonic() + _START_SECONDS):
            self._device = greeting.header
            return self._running
        last_words = (scratch / "log").read_text(encoding="utf-8", errors="replace").strip()[-300:]
        self.close()
        raise SetupError(
            f"{program} does not start onnxruntime-web: {' '.join(last_words.split()) or 'no answer'}"
        )

    def close(self) -> None:
        self._running = None
        self._stack.close()


def _end(process: subprocess.Popen[bytes]) -> None:
    """Gently first, so that a browser ends its own processes."""
    process.terminate()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class _Payload:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self._size = 0

    def add(self, content: bytes) -> tuple[int, int]:
        """Returns where it starts and ends."""
        self.parts.append(content)
        self._size += len(content)
        return self._size - len(content), self._size

    def packed(self, value: Any) -> dict[str, Any] | None:
        """None for a sequence or a map, which the package cannot take."""
        if not isinstance(value, np.ndarray | np.generic):
            return None
        if value.dtype.kind in "OU":
            return {"type": "string", "dims": value.shape, "texts": np.ravel(value).tolist()}
        return {"type": value.dtype.name, "dims": value.shape, "bytes": self.add(value.tobytes())}


def _unpacked(tensor: dict[str, Any], payload: memoryview) -> Any:
    if tensor["type"] == "string":
        return np.array(tensor["texts"], object).reshape(tensor["dims"])
    start, end = tensor["bytes"]
    return np.frombuffer(payload[start:end], tensor["type"]).reshape(tensor["dims"])
