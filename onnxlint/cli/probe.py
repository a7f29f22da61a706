"""onnxlint probe, onnxlint reduce, onnxlint doctor"""

from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import Format, FormatFlag, SaveOptimizedFlag, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options
from onnxlint.errors import UsageError
from onnxlint.reports import DoctorReport, Unreadable

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL")]


@with_shared_flags
def probe(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Models and folders.")],
    save_optimized: SaveOptimizedFlag = None,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.files import expand
    from onnxlint.engine.job import Job
    from onnxlint.engine.probe import probe_model
    from onnxlint.model.read import read_model
    from onnxlint.reporters import experiments

    files = expand(paths, options, scripts=False)
    if not files:
        raise UsageError("there is no model to probe")
    if save_optimized and len(files) > 1:
        raise UsageError("--save-optimized takes one model")
    with Job(options) as job:
        job.share_pins_among(files if len(files) > 1 else ())
        results = (
            attempt(path, lambda path: [probe_model(job, read_model(path), save_optimized)]) for path in files
        )
        reports = report_each(results, output_format, experiments.probe)
    leave(reports)


@with_shared_flags
def reduce(
    path: ModelArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="Where to write the small model.")],
    random_weights: Annotated[
        bool, typer.Option("--random-weights", help="Replace the weights, where the failure survives that.")
    ] = False,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.job import Job
    from onnxlint.engine.reduce import reduce_model
    from onnxlint.model.read import read_model
    from onnxlint.reporters import experiments

    with Job(options) as job:
        result = attempt(
            path, lambda path: [reduce_model(job, read_model(path), output, random_weights=random_weights)]
        )
    leave(report_each([result], output_format, experiments.reduce))


@with_shared_flags
def doctor(
    imports: Annotated[
        list[str] | None,
        typer.Option(
            "--import", metavar="MODULE", help="Load this module or library before the self-test; repeatable."
        ),
    ] = None,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.doctor import examine
    from onnxlint.engine.job import Job
    from onnxlint.reporters import experiments

    with Job(options, tolerant=True) as job:
        reports: list[DoctorReport | Unreadable] = list(examine(job, imports or ()))
    leave(report_each([reports], output_format, experiments.doctor))
