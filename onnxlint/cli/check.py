"""onnxlint check"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from onnxlint.cli.flags import CheckFormat, SaveOptimizedFlag, with_shared_flags
from onnxlint.cli.running import leave, report_each
from onnxlint.config.options import Options, notifier
from onnxlint.errors import UsageError
from onnxlint.reporters.terminal import Terminal
from onnxlint.reports import CheckReport

_BATCHES_PER_JOB = 4


@with_shared_flags
def check(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Models, scripts, notebooks and folders.")
    ],
    static: Annotated[bool, typer.Option("--static", help="Use the rules alone, with no session.")] = False,
    probe: Annotated[
        bool, typer.Option("--probe", help="Run every release and provider, whatever the model's size.")
    ] = False,
    save_optimized: SaveOptimizedFlag = None,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=0, help="Files at a time; 0 is one for each core.")
    ] = 1,
    baseline: Annotated[
        Path | None, typer.Option("--baseline", metavar="FILE", help="Report only findings that it lacks.")
    ] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Accept the findings into the baseline.")
    ] = False,
    changed: Annotated[
        bool,
        typer.Option(
            "--changed", help="The paths are any changed files: pass over those that concern no model."
        ),
    ] = False,
    output_format: Annotated[
        CheckFormat, typer.Option("--format", case_sensitive=False, help="The output format.")
    ] = CheckFormat.TEXT,
    *,
    options: Options,
) -> None:
    from onnxlint.engine.files import changes_every_verdict, expand, is_script, with_owners
    from onnxlint.engine.many import against, baseline_for, check_files
    from onnxlint.reporters import text

    if static and probe:
        raise UsageError("--static runs no session and --probe runs them all; give one of the two")
    if static:
        options = {**options, "static": True}
    accepted = baseline_for(
        {**options, "baseline": baseline} if baseline else options, may_be_new=update_baseline
    )
    if changed and changes_every_verdict(paths, options, accepted.path if accepted else None):
        paths = [*paths, Path()]
    files = expand(with_owners(paths, drop_others=changed), options, scripts=True, may_be_empty=changed)
    if save_optimized and sum(not is_script(path) for path in files) != 1:
        raise UsageError("--save-optimized takes one model")
    if not files and not changed:
        notifier(options)("there is no model or Python file to check")
    with ExitStack() as stack:
        executor, count = None, min(jobs or os.cpu_count() or 1, len(files))
        if count > 1:
            from onnxlint.cli.pool import process_pool

            executor = stack.enter_context(process_pool(count))
        size = max(len(files) // (max(count, 1) * _BATCHES_PER_JOB), 1)
        results = check_files(
            files, options, probe=probe, save_as=save_optimized, executor=executor, batch_size=size
        )
        if accepted and update_baseline:
            from onnxlint.model.save import write_whole

            every = list(results)
            results = iter(every)
            accepted.accept(report for report in every if isinstance(report, CheckReport))
            write_whole(accepted.path, accepted.dumps().encode())
            notifier(options)(f"wrote {accepted.path}")
        reports = report_each(([result] for result in against(accepted, results)), output_format, text.check)
    if output_format is CheckFormat.TEXT:
        text.check_summary(Terminal(sys.stdout), [r for r in reports if isinstance(r, CheckReport)])
    leave(reports)
