"""The processes behind `--jobs`."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager

from onnxlint.errors import SetupError
from onnxlint.runtime.child.lifetime import end_with


@contextmanager
def process_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), end_with, (os.getpid(),))
    try:
        yield pool
    except BrokenExecutor as error:
        raise SetupError("one of the --jobs processes was ended, perhaps for lack of memory") from error
    finally:
        pool.shutdown(cancel_futures=True)
