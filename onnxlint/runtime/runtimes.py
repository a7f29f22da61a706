"""The workers of one job: one for each environment, started when first needed."""

import inspect
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from onnxlint import releases
from onnxlint.errors import SetupError
from onnxlint.releases import Release
from onnxlint.runtime.hosts import Host
from onnxlint.runtime.provision import interpreter_in, provision
from onnxlint.runtime.worker import Answer, Chore, Worker
from onnxlint.store.folders import cache_folder
from onnxlint.target import Target
from onnxlint.text import quote

T = TypeVar("T")

DEFAULT_TIMEOUT = 300.0
_START_TIMEOUT = 120.0
_MAX_WORKERS = 4  # a range of releases would otherwise keep a process for each


@dataclass(frozen=True)
class Build:
    """What an environment's ONNX Runtime says about itself."""

    release: Release
    providers: tuple[str, ...]


class Runtimes:
    def __init__(
        self,
        *,
        offline: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.offline = offline
        self.timeout = timeout
        self.notify = notify
        self.progress: Callable[[str], None] = lambda message: None
        self.is_tolerant = False
        """Whether an environment in which ONNX Runtime does not start may be a target."""
        self.installed = releases.installed()
        self.start_failures: dict[Target, str | None] = {}
        """Of each provider that was tried on a trivial model; None where it ran."""
        self.browser: str | None = None
        """The one that the user has named."""
        self.during_next_job: Sequence[Chore] = ()
        """What to do in this process, once, while a worker is busy."""
        self.is_idle = threading.Event()
        """Set while its thread waits, so that another one can run Python without slowing it."""
        self._hosts: dict[tuple[object, Release], Host] = {}
        self._background: tuple[ThreadPoolExecutor, Runtimes] | None = None
        self._is_closed = False
        self._workers: dict[Path, Worker] = {}
        self._builds: dict[Path, Build] = {}
        self._unavailable: dict[tuple[str, Release], SetupError] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._background:
            thread, others = self._background
            self._background, others._is_closed = None, True
            self.is_idle.set()
            thread.shutdown(wait=False, cancel_futures=True)
            others.close()
        for worker in list(self._workers.values()):
            worker.close()
        for host in list(self._hosts.values()):
            host.close()

    def host_of(self, target: Target) -> Host:
        """For a provider that is not in Python."""
        key = target.provider, target.release
        if key not in self._hosts:
            self._hosts[key] = target.provider.host(self, target)
        return self._hosts[key]

    def in_background(self, work: "Callable[[Runtimes], T]") -> Future[T]:
        """Do `work` in a thread that has workers of its own, after what was given to it before."""
        if self._background is None:
            others = Runtimes(offline=self.offline, timeout=self.timeout, notify=self.notify)
            self._background = ThreadPoolExecutor(1), others
        thread, others = self._background
        return thread.submit(work, others)

    def warm_up(self) -> None:
        self._worker(Path(sys.executable)).warm_up()

    def ask(self, target: Target, job: str, **arguments: Any) -> Answer:
        """Run a job in the target's environment. Raises SetupError if that cannot be had."""
        if not target.provider.is_in_python:
            return self.host_of(target).ask(job, self.timeout, **arguments)
        python = self.python_of(target)
        self.build_of(python)  # a broken environment must not pass for a broken model
        chores, self.during_next_job = self.during_next_job, ()
        self.is_idle.set()
        try:
            return self._worker(python).ask(job, self.timeout, chores=chores, **arguments)
        finally:
            self.is_idle.clear()

    def send_ahead(self, target: Target, job: str, **arguments: Any) -> None:
        """Start a job in the target's environment, and do not wait for it."""
        self._worker(self.python_of(target)).send_ahead(job, self.timeout, **arguments)

    def ask_fresh(self, target: Target, job: str, **arguments: Any) -> Answer:
        """Run a job in a process that has imported nothing yet, and serves no other."""
        worker = _new_worker(self.python_of(target))
        try:
            return worker.ask(job, self.timeout, **arguments)
        finally:
            worker.close()

    def call(self, target: Target, function: Callable[..., object], **arguments: Any) -> Answer:
        """Run a function in the target's environment. Its file may import nothing of onnxlint's."""
        path = inspect.getfile(function)
        return self._worker(self.python_of(target)).ask(
            "call", self.timeout, path=path, function=function.__name__, arguments=arguments
        )

    def ask_here(self, job: str, **arguments: Any) -> Answer:
        """Run a job that needs onnxlint's own dependencies."""
        return self._worker(Path(sys.executable)).ask(job, self.timeout, **arguments)

    def build(self, target: Target) -> Build:
        return self.build_of(self.python_of(target))

    def release_in(self, python: Path) -> Release:
        try:
            return self.build_of(python).release
        except SetupError:
            if not self.is_tolerant:
                raise
            return releases.NEWEST

    def build_of(self, python: Path) -> Build:
        if python not in self._builds:
            answer = self._worker(python).ask("describe", _START_TIMEOUT)
            release = releases.parse_version(answer.results[0]["version"]) if answer.results else None
            if release is None:
                cause = answer.log or answer.detail or f"it reports version {answer.results[0]['version']}"
                raise SetupError(f"ONNX Runtime does not start in {quote(str(python))}: {cause}")
            self._builds[python] = Build(release, tuple(answer.results[0]["providers"]))
        return self._builds[python]

    def python_of(self, target: Target) -> Path:
        if target.python:
            return target.python
        package = target.provider.package
        if target.release == self.installed and (package is None or package.is_installed()):
            return Path(sys.executable)
        build = "" if package is None else target.ep + (package.version or "")
        if (build, target.release) not in self._unavailable:
            try:
                packages = package.requirements(target.release) if package else []
                return provision(
                    target.release, offline=self.offline, notify=self.notify, build=build, packages=packages
                )
            except SetupError as error:
                self._unavailable[build, target.release] = error
        raise self._unavailable[build, target.release]

    def _worker(self, python: Path) -> Worker:
        if self._is_closed:
            raise CancelledError
        worker = self._workers.pop(python, None) or _new_worker(python)
        self._workers[python] = worker
        if len(self._workers) > _MAX_WORKERS:
            self._workers.pop(next(iter(self._workers))).close()
        return worker


def _new_worker(python: Path) -> Worker:
    return Worker(python, isolated=python.is_relative_to(cache_folder() / "environments"))


def find_python(given: str | Path) -> Path:
    """The interpreter that `--python` means: a file, a virtual environment or a command on PATH."""
    path = Path(given).expanduser()
    if path.is_dir():
        path = interpreter_in(path)
    if path.is_file():
        return path.absolute()  # not resolved: the link's own place selects the virtual environment
    if found := shutil.which(str(given)):
        return Path(found).absolute()
    raise SetupError(f"there is no Python interpreter at {quote(str(given))}")
