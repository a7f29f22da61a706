"""Hands jobs to a page or to Node, and takes their replies. It listens on loopback only.

A message is the length of a JSON text in 4 bytes, that text, and then the bytes that it refers to.
"""

import json
import queue
import secrets
import shutil
import threading
from collections.abc import Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

_TYPES = {".html": "text/html", ".mjs": "text/javascript", ".wasm": "application/wasm"}


class Message(NamedTuple):
    header: dict[str, Any]
    payload: memoryview


class Server(ThreadingHTTPServer):
    def __init__(self, files: Mapping[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = dict(files)
        """All that it serves, by name."""
        self.secret = secrets.token_urlsafe()
        """Starts every path, so that other users of the machine cannot fetch the model."""
        self.job_number = 0
        self._job: list[bytes] | None = []
        """The latest, or None once stopped. It stays, since a browser may drop a request and repeat it."""
        self._changed = threading.Condition()
        self.replies: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def send(self, header: Mapping[str, Any], payload: Sequence[bytes]) -> None:
        text = json.dumps({**header, "number": self.job_number + 1}).encode()
        self._offer([len(text).to_bytes(4, "little"), text, *payload])

    def _offer(self, job: list[bytes] | None) -> None:
        with self._changed:
            self._job, self.job_number = job, self.job_number + 1
            self._changed.notify_all()

    def job_after(self, number: int) -> list[bytes] | None:
        with self._changed:
            self._changed.wait_for(lambda: self.job_number > number or self._job is None)
            return self._job

    def stop(self) -> None:
        self._offer(None)
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that is ended drops its connections. Whoever waits for its reply reports that."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def _name(self) -> str | None:
        start = f"/{self.server.secret}/"
        return self.path.removeprefix(start) if self.path.startswith(start) else None

    def do_GET(self) -> None:
        name = self._name() or ""
        number = name.removeprefix("job-after-")
        if number.isdecimal() and (parts := self.server.job_after(int(number))):
            self._begin(sum(map(len, parts)))
            self.wfile.writelines(parts)
        elif path := self.server.files.get(name):
            self._begin(path.stat().st_size, path.suffix)
            with path.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        if self._name() != "reply":
            self.send_error(404)
            return
        body = memoryview(self.rfile.read(int(self.headers["Content-Length"])))
        end = 4 + int.from_bytes(body[:4], "little")
        # Before the answer, or the next reply, which has a thread of its own, could overtake this one.
        self.server.replies.put(Message(json.loads(bytes(body[4:end])), body[end:]))
        self._begin(0)

    def _begin(self, length: int, suffix: str = "") -> None:
        self.send_response(200)
        self.send_header("Content-Type", _TYPES.get(suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(length))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
