"""One child process that serves many requests, and is replaced when it crashes or hangs."""

import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from onnxlint.errors import SetupError
from onnxlint.runtime.child import __main__ as child
from onnxlint.runtime.child import messages
from onnxlint.text import quote

Status = Literal["ok", "error", "crash", "hang"]
Chore = Callable[[], object]

_WARM_UP_SECONDS = 120
_SECONDS_TO_SEND = 0.1  # the thread that sends needs the interpreter's lock
_WINDOWS_FAULTS = {0xC0000005: "access violation", 0xC0000409: "abort", 0xC00000FD: "stack overflow"}


@dataclass(frozen=True)
class Answer:
    status: Status
    results: list[dict[str, Any]]
    """What the job yielded before it ended."""
    detail: str = ""
    """The error's text, the signal's name, or the time limit."""
    log: str = ""
    """The last line that a crashed process printed."""


class Worker:
    def __init__(self, python: Path, *, isolated: bool = False) -> None:
        """`isolated` keeps PYTHONPATH and the user's site packages out, for cached environments."""
        flags = ["-I"] if isolated else []
        self._command = [str(python), *flags, str(child.__file__), str(os.getpid())]
        self._process: _Process | None = None

    def start(self) -> "_Process":
        if self._process is None:
            self._process = _Process(self._command)
        return self._process

    def warm_up(self) -> None:
        """Have it import ONNX Runtime while the caller goes on."""
        self.send_ahead("describe", _WARM_UP_SECONDS)

    def send_ahead(self, job: str, timeout: float, **arguments: Any) -> None:
        """Start a job whose answer nobody wants, and go on."""
        with suppress(OSError):  # the first real request reports it
            self.start().send_ahead({"job": job, "timeout": timeout, **arguments})

    def ask(self, job: str, timeout: float, *, chores: Sequence[Chore] = (), **arguments: Any) -> Answer:
        """The `chores` are done while the job runs: the first in any case, the others if there is time."""
        process = self.start()
        was_fresh = process.is_fresh
        try:
            answer = process.ask({"job": job, "timeout": timeout, **arguments}, timeout, chores)
        except BaseException:
            self.close()
            raise
        if self._process is not process:
            raise CancelledError  # another thread has closed it, and it must not start again
        if answer.status in ("crash", "hang"):
            self.close()
        # An earlier job may have damaged the heap, or never ended; blame this one only if it fails alone.
        may_be_earlier = answer.status == "crash" or (answer.status == "hang" and process.unanswered)
        if may_be_earlier and not was_fresh:
            return self.ask(job, timeout, **arguments)
        return answer

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.end()


class _Process:
    def __init__(self, command: list[str]) -> None:
        self.is_fresh = True
        self.unanswered = 0
        """Of the requests that were sent ahead."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  # closed in end()
        self._replies: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        try:
            self._popen = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
            )
        except OSError as error:
            self._log.close()
            raise SetupError(f"cannot start {quote(command[0])}: {error.strerror}") from error
        threading.Thread(target=self._read_replies, args=[self._popen.stdout], daemon=True).start()
        # A large request fills the pipe, and a busy or stuck child does not drain it.
        threading.Thread(target=self._write_requests, daemon=True).start()

    def send_ahead(self, request: dict[str, Any]) -> None:
        self.unanswered += 1
        self._send(request)

    def ask(self, request: dict[str, Any], timeout: float, chores: Sequence[Chore]) -> Answer:
        self._send(request)
        if chores:
            time.sleep(_SECONDS_TO_SEND)
        for chore in chores:
            chore()
            if not self._replies.empty():
                break
        deadline = time.monotonic() + timeout
        results: list[dict[str, Any]] = []
        while True:
            try:
                reply = self._replies.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return Answer("hang", results, f"no answer after {timeout:g} s")
            if reply is None:
                return Answer("crash", results, _describe_exit(self._popen.wait()), self._last_line())
            if self.unanswered:
                if reply.get("done"):
                    self.unanswered -= 1
            elif reply.get("done"):
                return Answer("error", results, reply["error"]) if "error" in reply else Answer("ok", results)
            else:
                results.append(reply)

    def end(self) -> None:
        self._popen.kill()
        self._popen.wait()
        self._requests.put(None)
        if self._popen.stdin:
            with suppress(OSError):
                self._popen.stdin.close()
        self._log.close()

    def _send(self, request: dict[str, Any]) -> None:
        if request["job"] != "describe":
            self.is_fresh = False
        self._requests.put(request)

    def _write_requests(self) -> None:
        assert self._popen.stdin
        with suppress(OSError, ValueError):  # the reader reports a child that has gone
            while request := self._requests.get():
                messages.send(self._popen.stdin, request)

    def _read_replies(self, stream: IO[bytes]) -> None:
        try:
            with stream:
                # Start-up hooks of the environment may print before the worker has taken the pipe.
                while (line := stream.readline()) and not line.endswith(child.READY):
                    pass
                while (reply := messages.receive(stream)) is not None:
                    self._replies.put(reply)
        finally:
            self._replies.put(None)

    def _last_line(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2000, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1].strip() if lines else ""


def _describe_exit(code: int) -> str:
    if code < 0:
        with suppress(ValueError):
            return signal.Signals(-code).name
    return _WINDOWS_FAULTS.get(code, f"exit code {code}")
