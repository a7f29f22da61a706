"""onnxlint compare"""

from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import PageFormat, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options
from onnxlint.reports import CompareReport, Unreadable


@with_shared_flags
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="The reference, such as the float32 model.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The model to hold against it.")],
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="How far an output may be off. Default: by the models' types."),
    ] = None,
    output_format: Annotated[
        PageFormat, typer.Option("--format", case_sensitive=False, help="The output format.")
    ] = PageFormat.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.job import Job

    with Job(options, needs_sessions=True) as job:
        from onnxlint.engine.batch import guarded
        from onnxlint.engine.compare import compare_models
        from onnxlint.model.read import read_model
        from onnxlint.reporters import comparison

        reference = guarded(first, lambda: read_model(first))
        results: list[CompareReport | Unreadable]
        if isinstance(reference, Unreadable):
            results = [reference]
        else:
            results = attempt(
                second, lambda path: compare_models(job, reference, read_model(path), tolerance)
            )
        reports = report_each([results], output_format, comparison.text)
    leave(reports)
