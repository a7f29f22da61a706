"""onnxlint partitions"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import PageFormat, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options


@with_shared_flags
def partitions(
    paths: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Models, or folders of them.")],
    all_nodes: Annotated[bool, typer.Option("--all", help="List every node.")] = False,
    output_format: Annotated[
        PageFormat, typer.Option("--format", case_sensitive=False, help="The output format.")
    ] = PageFormat.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.job import Job

    with Job(options, needs_sessions=True, needs_rules=False) as job:
        from onnxlint.engine.files import expand
        from onnxlint.engine.partitions import partition_model
        from onnxlint.model.read import read_model
        from onnxlint.reporters import text

        files = expand(paths, options, scripts=False, exclude=False)
        job.share_pins_among(files)
        results = (attempt(path, lambda path: partition_model(job, read_model(path))) for path in files)
        reports = report_each(results, output_format, partial(text.partitions, all_nodes=all_nodes))
    leave(reports)
