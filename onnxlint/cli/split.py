"""onnxlint split"""

from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import Format, FormatFlag, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options


@with_shared_flags
def split(
    path: Annotated[Path, typer.Argument(metavar="MODEL")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for the stages.")],
    at: Annotated[
        list[str] | None,
        typer.Option(
            "--at", metavar="TENSOR", help="Cut here; repeatable. Default: before the dynamic tail."
        ),
    ] = None,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.job import Job
    from onnxlint.engine.split import split_model
    from onnxlint.model.read import read_model
    from onnxlint.reporters import text

    with Job(options) as job:
        result = attempt(path, lambda path: [split_model(job, read_model(path), output, at or ())])
    leave(report_each([result], output_format, text.split))
