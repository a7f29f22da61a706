"""The time and peak memory of a whole process. Linux and macOS only."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def measure(command: Sequence[object], exit_code: int = 0) -> Cost:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)  # its usage includes the children that it waited for
    seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        sys.exit(f"exit code {process.returncode}: {subprocess.list2cmdline(process.args)}")
    return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
