"""The processes behind `--jobs`."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from onnxlint.cli.signals import handle_signals
from onnxlint.errors import SetupError
from onnxlint.runtime.child.lifetime import end_with

T = TypeVar("T")
_SECONDS_TO_CLEAN_UP = 0.5


class _Pool(ProcessPoolExecutor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """A process that this starts holds Ctrl-C back until it can end without a traceback."""
        _hold_interrupts(True)
        try:
            return super().submit(fn, *args, **kwargs)
        finally:
            _hold_interrupts(False)


def _hold_interrupts(is_held: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if is_held else signal.SIG_UNBLOCK, [signal.SIGINT])


def _start(parent: int) -> None:
    handle_signals()
    _hold_interrupts(False)
    end_with(parent)


@contextmanager
def process_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    pool = _Pool(count, multiprocessing.get_context("spawn"), _start, (os.getpid(),))
    try:
        yield pool
    except BrokenExecutor as error:
        raise SetupError("one of the --jobs processes was ended, perhaps for lack of memory") from error
    except KeyboardInterrupt:
        # They would go on with the files that they have been sent.
        for process in multiprocessing.active_children():
            process.join(_SECONDS_TO_CLEAN_UP / count)
            process.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
