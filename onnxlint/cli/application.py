"""The commands. Each imports what it needs only when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from onnxlint.cli import catalogue, check, compare, fix, partitions, probe, split
from onnxlint.cli.running import complain
from onnxlint.errors import OnnxlintError, refused_by_system

_OVERVIEW = """Tells what ONNX Runtime and its execution providers will do with a model, and repairs it.

Exit code 0: nothing at or above --fail-on. 1: findings, a fix that failed, or models that differ.
2: the job could not be done.
"""
app = typer.Typer(
    name="onnxlint",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_COMMANDS: dict[Callable[..., None], str] = {
    check.check: "Find what will go wrong on the target, and why.",
    fix.fix: "Repair a model, prove the result with real sessions, and write it.",
    compare.compare: "Say whether two models agree, and where they part.",
    partitions.partitions: "Show which nodes the provider takes, and why not the others.",
    split.split: "Cut a model into stages, and prove that the chain equals it.",
    probe.probe: "Create and run real sessions at every optimization level, and find why any of them fails.",
    probe.reduce: "Shrink a failing model to a few nodes, and write a script that reproduces the failure.",
    probe.doctor: "Examine the environment: builds, providers, TVM hooks and a self-test.",
    catalogue.rules: "List the rules.",
    catalogue.rule: "Explain one rule.",
    catalogue.schema: "Print the JSON schema of the settings.",
}
for command, summary in _COMMANDS.items():
    app.command(help=summary)(command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from onnxlint import __version__

        print(f"onnxlint {__version__}")
        raise typer.Exit


@app.callback(help=_OVERVIEW)
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Gives the program its --version."""


def _set_encoding(stream: io.TextIOWrapper) -> None:
    """Files and pipes get UTF-8, where Windows would take its code page, unless the user names another."""
    if not stream.isatty() and not os.environ.get("PYTHONIOENCODING"):
        stream.reconfigure(encoding="utf-8")
    stream.reconfigure(errors="backslashreplace")  # a model's names may not fit the terminal's encoding


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            _set_encoding(stream)
    # Imports and graphs make many objects and little garbage: the usual collections cost a third of the time.
    gc.set_threshold(500_000, 2, 10)
    atexit.register(gc.freeze)
    try:
        app(prog_name="onnxlint")
    except (OnnxlintError, OSError) as error:
        complain(str(refused_by_system(error) if isinstance(error, OSError) else error))
        sys.exit(2)
