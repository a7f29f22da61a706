"""Search for ONNX Runtime's bugs with small generated graphs. Run as `python -m scripts.sweep`."""

import argparse
import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from onnxlint import releases

from . import report
from .generators import GENERATORS
from .groups import Findings
from .search import Search
from .trials import Sessions

_SAVE_EVERY = 200


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    findings = Findings.open(options.folder)
    with closing(Sessions()) as sessions:
        if options.command == "run":
            _run(sessions, findings, options)
        elif options.command == "list":
            report.list_groups(sessions, findings, options.only, everything=options.all)
        else:
            report.show_groups(sessions, findings, options.groups, releases.select(options.ort, None))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m scripts.sweep", description=__doc__)
    parser.add_argument(
        "--folder", type=Path, default=Path("build/sweep"), help="where the findings are kept"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="search on from where the last run ended")
    run.add_argument("--minutes", type=float, default=60)
    run.add_argument("--count", type=int, help="stop after this many seeds")
    run.add_argument("--seed", type=int, help="start from this seed")
    run.add_argument("--ort", default=f"1.18,1.23,1.28,{releases.NEWEST}")
    run.add_argument("--false-alarms", action="store_true", help="also run the rules on graphs that work")
    listing = commands.add_parser("list", help="the groups that are not settled and that no rule knows")
    listing.add_argument("--all", action="store_true", help="the other groups too")
    for command in (run, listing):
        command.add_argument("--only", nargs="+", default=["*"], help="ops and patterns, such as 'Reduce*'")
    show = commands.add_parser("show", help="a group's smallest member, and what every release does with it")
    show.add_argument("groups", type=int, nargs="+")
    show.add_argument("--ort", default=f">={releases.OLDEST}")
    return parser


def _run(sessions: Sessions, findings: Findings, options: argparse.Namespace) -> None:
    generators = [g for g in GENERATORS.values() if any(fnmatchcase(g.name, only) for only in options.only)]
    if not generators:
        raise SystemExit(f"nothing matches {options.only}; there are: {', '.join(GENERATORS)}")
    if options.seed is not None:
        findings.next_seed = options.seed
    search = Search(sessions, findings, releases.select(options.ort, None), false_alarms=options.false_alarms)
    deadline, started, tried = time.monotonic() + 60 * options.minutes, _cpu_seconds(), 0
    try:
        with suppress(KeyboardInterrupt):
            while time.monotonic() < deadline and tried != options.count:
                new = search.try_next(generators)
                tried += 1
                for group in new:
                    print(report.line(group), flush=True)
                if new or tried % _SAVE_EVERY == 0:
                    findings.save()
    finally:
        sessions.close()  # a child's time counts once it has ended
        findings.totals.update({"sessions": sessions.count, "CPU seconds": round(_cpu_seconds() - started)})
        findings.save()
    print(report.totals(findings))


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


if __name__ == "__main__":
    main()
