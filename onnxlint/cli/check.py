"""onnxlint check"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import Format, FormatFlag, SaveOptimizedFlag, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options
from onnxlint.errors import UsageError
from onnxlint.reporters.terminal import Terminal
from onnxlint.reports import CheckReport


@with_shared_flags
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Models, Python files and folders.")],
    probe: Annotated[bool, typer.Option("--probe", help="Also create and run real sessions.")] = False,
    save_optimized: SaveOptimizedFlag = None,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    """Find what will go wrong on the target, and why."""
    from onnxlint.engine.check import check_model, check_script
    from onnxlint.engine.files import expand, is_script
    from onnxlint.engine.job import Job
    from onnxlint.model.read import read_model
    from onnxlint.reporters import text

    def work(path: Path) -> list[CheckReport]:
        return [
            check_script(job, path)
            if is_script(path)
            else check_model(job, read_model(path), probe=probe, save_as=save_optimized)
        ]

    with Job(options) as job:
        files = expand(paths, job.resolver.excludes, scripts=True)
        if save_optimized and sum(not is_script(path) for path in files) != 1:
            raise UsageError("--save-optimized takes one model")
        if not files:
            job.notify("there is no model or Python file to check")
        job.share_pins_among(path for path in files if not is_script(path))
        reports = report_each((attempt(path, work) for path in files), output_format, text.check)
    if output_format is Format.TEXT:
        text.check_summary(Terminal(sys.stdout), [r for r in reports if isinstance(r, CheckReport)])
    leave(reports)
