"""onnxlint fix"""

import gc
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import Format, FormatFlag, with_shared_flags
from onnxlint.cli.running import attempt, leave, report_each
from onnxlint.config.options import Options
from onnxlint.errors import UsageError
from onnxlint.reports import FixReport


class Precision(StrEnum):
    FLOAT16 = "float16"


@with_shared_flags
def fix(
    paths: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="The model; several with --in-place.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Where to write. Default: NAME.fixed.onnx.")
    ] = None,
    in_place: Annotated[bool, typer.Option("--in-place", help="Replace the model, once verified.")] = False,
    unsafe: Annotated[
        bool, typer.Option("--unsafe-fixes", help="Also guess intent, narrow types and approximate.")
    ] = False,
    simplify: Annotated[bool, typer.Option("--simplify", help="Also run onnxsim.")] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show the changes; write only with -o or --in-place.")
    ] = False,
    precision: Annotated[
        Precision | None,
        typer.Option(case_sensitive=False, help="Convert, keeping float32 only where it is needed."),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="How far float16 may move an output. Default: 0.01."),
    ] = None,
    output_format: FormatFlag = Format.TEXT,
    *,
    options: Options,
) -> None:
    if output and (in_place or len(paths) > 1):
        raise UsageError("-o takes one model, and cannot go with --in-place")
    gc.set_threshold(100_000, 10, 10)  # oftener than elsewhere: the graphs that it drops hold weights
    from onnxlint.config.files import excluder
    from onnxlint.engine.job import Job
    from onnxlint.reporters import text

    def work(path: Path) -> list[FixReport]:
        from onnxlint.engine.fix import FixRequest, fix_model
        from onnxlint.model.read import read_model

        model = read_model(path)
        default = _default_output(path, in_place=in_place, diff=diff)
        report = fix_model(
            job,
            model,
            FixRequest(output or default, output is not None, unsafe, simplify, diff, precision, tolerance),
        )
        # A command that a remaining finding suggests repeats this one.
        switches = {"--in-place": in_place, "--unsafe-fixes": unsafe, "--simplify": simplify, "--diff": diff}
        flags = [*report.remaining.flags, *(flag for flag, is_given in switches.items() if is_given)]
        if precision:
            flags += ["--precision", precision]
        if tolerance is not None:
            flags += ["--tolerance", f"{tolerance:g}"]
        if output:
            flags += ["-o", str(output)]
        return [replace(report, remaining=replace(report.remaining, flags=tuple(flags)))]

    with Job(options, needs_sessions=True) as job:
        excludes = excluder(options.get("config", True))
        files = [path for path in paths if not (in_place and excludes(path))]
        job.share_pins_among(files)
        reports = report_each((attempt(path, work) for path in files), output_format, text.fix)
    leave(reports)


def _default_output(path: Path, *, in_place: bool, diff: bool) -> Path | None:
    if in_place:
        return path
    if diff:
        return None
    return path.with_name(f"{path.stem}.fixed.onnx")
