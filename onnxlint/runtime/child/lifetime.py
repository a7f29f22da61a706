"""End this process when onnxlint's does, even if that is killed."""

from __future__ import annotations

import os
import sys
import threading
import time

_SET_PARENT_DEATH_SIGNAL, _KILL = 1, 9
_SYNCHRONIZE = 0x00100000


def end_with(parent: int) -> None:
    if sys.platform == "linux" and os.getppid() == parent:
        import ctypes

        # A thread cannot run while ONNX Runtime holds the interpreter's lock, and the kernel can.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, _KILL)
    threading.Thread(target=_watch, args=[parent], daemon=True).start()


def _watch(parent: int) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.WaitForSingleObject(_winapi.OpenProcess(_SYNCHRONIZE, False, parent), _winapi.INFINITE)
    else:
        first = os.getppid()  # behind a launcher or in a container, that is not `parent`
        while os.getppid() == first:
            time.sleep(0.2)
    os._exit(1)
