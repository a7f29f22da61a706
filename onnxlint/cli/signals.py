"""End on Ctrl-C or a request to terminate: through the `finally` clauses, and with no traceback."""

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_received: list[int] = []
_NATIVE = ("numpy", "onnx", "google", "ml_dtypes", "pydantic_core")


@contextmanager
def ending_quietly() -> Iterator[None]:
    _received.clear()
    handle_signals()
    try:
        yield
    finally:
        if _received:
            sys.exit(128 + _received[0])  # whatever error the interrupted code made of it


def handle_signals() -> None:
    signal.signal(signal.SIGTERM, _leave)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, _leave)


def _leave(number: int, frame: FrameType | None) -> None:
    if _is_loading_library(frame):
        os._exit(128 + number)  # an exception would abort it, and no file has been written yet
    _received.append(number)
    sys.stderr = io.StringIO()  # Python reports an exception that lands in a finalizer
    raise KeyboardInterrupt


def _is_loading_library(frame: FrameType | None) -> bool:
    while frame:
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") in _NATIVE:
            return True
        frame = frame.f_back
    return False
