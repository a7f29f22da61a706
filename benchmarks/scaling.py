"""How the time of each rule and fixer grows from 10,000 to 100,000 nodes.

    python benchmarks/scaling.py [--help] [CODE | FIXER ...]

An example is repeated along one deep chain until the graph has that size. Of several, it is the one that
then leaves the rule or fixer the most places to work on. A rule's example is checked; a fixer's is
repaired, without the verifying sessions. `own` is this process's processor time, and `in all` adds the
wait for ONNX Runtime. The small graph's times are the median of three runs.
"""

import argparse
import contextlib
import gc
import io
import json
import shlex
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import onnx
import onnx.parser
from large_graphs import after_chain, in_branch, repeated

from onnxlint import cli
from onnxlint.engine.fix import _Fix

ROOT = Path(__file__).parent.parent
# A session that timed out would leave less to do at the large size.
_FLAGS = ("--no-cache", "--format", "json", "--timeout", "7200")


class Refused(Exception):
    """The job could not be done at that size."""


class Run(NamedTuple):
    own: float
    in_all: float
    places: int
    """How many the rule reported or the fixer changed."""


def run(
    example: Path,
    nodes: int,
    is_in_branch: bool = False,
    level: str | None = None,
    fixes: bool = False,
    grown: Callable[[onnx.ModelProto, int], onnx.ModelProto] = repeated,
) -> Run:
    text = example.read_text(encoding="utf-8")
    first = text.partition("\n")[0]
    flags = shlex.split(first.removeprefix("# flags:")) if first.startswith("# flags:") else []
    flags = [str(example.parent / flag) if flag.endswith(".toml") else flag for flag in flags]
    flags += ["--opt-level", level] if level else []
    is_of_fixer = example.is_relative_to(ROOT / "fixers")
    command = "fix" if is_of_fixer or fixes else "check"
    if command == "check" and "--probe" not in flags:
        flags.append("--static")  # the budget would leave the session out at the large size alone
    with tempfile.TemporaryDirectory() as scratch:
        path, small = Path(scratch, "large.onnx"), onnx.parser.parse_model(text)
        for data in example.parent.glob("*.bin"):
            shutil.copy(data, scratch)
        large = in_branch(grown(small, nodes // 2)) if is_in_branch else grown(small, nodes)
        path.write_bytes(large.SerializeToString())
        gc.collect()
        own, in_all = time.process_time(), time.perf_counter()
        printed = onnxlint(command, str(path), *_FLAGS, *flags)
        own, in_all = time.process_time() - own, time.perf_counter() - in_all
    [report] = json.loads(printed)["files"]
    entries, key = report["changes" if command == "fix" else "findings"], "fixer" if is_of_fixer else "code"
    return Run(own, in_all, sum(entry["count"] for entry in entries if entry[key] == example.parent.name))


def onnxlint(*arguments: str) -> str:
    with (
        mock.patch.object(sys, "argv", ["", *arguments]),
        mock.patch.object(_Fix, "_verified", lambda fix, report, *_: report),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        try:
            cli.main()
        except SystemExit as leave:
            if leave.code == 2:
                raise Refused(errors.getvalue() + printed.getvalue()) from None
            if leave.code not in (0, 1):  # a signal
                raise
    return printed.getvalue()


def row(timed: Callable[[int], Run], nodes: int) -> str:
    try:
        timed(2)  # imports what the job needs
        runs = [timed(nodes // 10) for _ in range(3)]
        small, large = Run(*map(statistics.median, zip(*runs, strict=True))), timed(nodes)
    except Refused as refusal:
        return f"refused: {' '.join(str(refusal).split())[-200:]} | |"
    times = (f"{a:.2f} s, {b:.2f} s: {b / a:.1f}x" for a, b in zip(small[:2], large[:2], strict=True))
    return " | ".join([f"{small.places:,}, {large.places:,}", *times])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--every-example", action="store_true")
    parser.add_argument("--in-branch", action="store_true", help="put the chain inside an If")
    parser.add_argument("--once", action="store_true", help="put the example once, after a chain of Negs")
    parser.add_argument("--opt-level", help="'disable' spares the wait for ONNX Runtime's optimizer")
    parser.add_argument("--fix", action="store_true", help="repair the examples of rules too")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    folders = sorted([*ROOT.glob("rules/*/"), *ROOT.glob("fixers/*/")])
    print(f"{arguments.nodes // 10:,} and {arguments.nodes:,} nodes\n")
    print("| example | places | own | in all |\n|---|---|---|---|")
    for folder in (folder for folder in folders if folder.name in (arguments.names or [folder.name])):
        examples = sorted([*folder.glob("fail_*.onnxtxt"), *folder.glob("*.before.onnxtxt")])
        if len(examples) > 1 and not arguments.every_example:
            examples = [max(examples, key=lambda example: run(example, 100).places)]
        for example in examples:
            timed = partial(
                run,
                example,
                is_in_branch=arguments.in_branch,
                level=arguments.opt_level,
                fixes=arguments.fix,
                grown=after_chain if arguments.once else repeated,
            )
            cells = row(timed, arguments.nodes)
            print(f"| {folder.name} {example.name.partition('.')[0]} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
