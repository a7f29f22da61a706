"""Do a job on each file, so that one bad file does not stop the others."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn, Protocol, TypeVar

import typer

from onnxlint.cli import progress
from onnxlint.cli.flags import Format
from onnxlint.reporters.terminal import Terminal
from onnxlint.reports import Unreadable


class Report(Protocol):
    @property
    def ok(self) -> bool: ...


R = TypeVar("R", bound=Report)


def complain(message: str) -> None:
    Terminal(sys.stderr).line("onnxlint: ", ("error", "error"), f": {message}")


def attempt(path: Path, work: Callable[[Path], Iterable[R]]) -> list[R | Unreadable]:
    from onnxlint.engine.batch import guarded

    progress.show(str(path))
    result = guarded(path, lambda: list(work(path)))
    return [result] if isinstance(result, Unreadable) else [*result]


def report_each(
    results: Iterable[list[R | Unreadable]], output_format: str, show: Callable[[Terminal, R], None]
) -> list[R | Unreadable]:
    """Text is shown as it comes; any other format is one document at the end."""
    reports: list[R | Unreadable] = []
    for report in itertools.chain.from_iterable(results):
        reports.append(report)
        progress.clear()
        if isinstance(report, Unreadable):
            complain(f"{report.path}: {report.error}")
        elif output_format == Format.TEXT:
            show(Terminal(sys.stdout), report)
            sys.stdout.flush()
    if output_format != Format.TEXT:
        print(importlib.import_module(f"onnxlint.reporters.{output_format}").document(reports))
    return reports


def leave(reports: Sequence[Report | Unreadable]) -> NoReturn:
    raise typer.Exit(max(map(_exit_code, reports), default=0))


def _exit_code(report: Report | Unreadable) -> int:
    if isinstance(report, Unreadable):
        return 2
    return 0 if report.ok else 1
