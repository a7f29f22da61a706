"""Hold the rules for onnxruntime-web against the real package, on drawn models.

    python scripts/sweep_web.py --build web --count 300 [--only Conv Slice] [--fix] [--keep FOLDER]

It prints each model on which the rules and the browser disagree, and with `--fix` each repair that fails.
Without `--only`, it draws every op that the build has a WebGPU kernel for. Files can be given in place of
drawn models.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import onnx
from sweep.cases import make_case
from sweep.choices import Unfit
from sweep.generators import GENERATORS

from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.engine.lint import Linter
from onnxlint.errors import OnnxlintError
from onnxlint.findings import Severity
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.ort.tables import rows_by_op
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.session import Feeds, run_session
from onnxlint.verify.compare import compare

TOLERANCE = 1e-2
Drawn = tuple[str, Model, list[Feeds] | None]


def drawn(arguments: argparse.Namespace) -> Iterator[Drawn]:
    if arguments.files:
        yield from ((path.stem, read_model(path), None) for path in arguments.files)
        return
    table = "web_jsep" if arguments.build == "web" else "web_webgpu"
    wanted = arguments.only or {op_type for _, op_type in rows_by_op(f"{table}_kernels")}
    names = [name for name in GENERATORS if name.split(".")[-1] in wanted]
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        name = names[seed % len(names)]
        for attempt in range(20):
            try:
                case = make_case(GENERATORS[name], random.Random(f"{seed} {attempt}"))
            except Unfit:
                continue
            types = {array.dtype.name for array in case.feeds.values()}
            if "float16" not in types and ("float32" in types or attempt > 1):
                yield f"{name}_{seed}", Model(case.model), [case.feeds]
                break


def verdict(job: Job, model: Model, feeds: list[Feeds] | None, *, fixes: bool) -> tuple[str, str]:
    settings = job.settings(model)
    [target], runtimes = settings.targets, job.runtimes
    linter = Linter(model.copy(), settings, runtimes)
    feeds = feeds or candidate_feeds(linter.facts)
    control = run_session(runtimes, model, target.on_cpu().at_level("disable"), feeds, enough=1)
    native = run_session(runtimes, model, target.on_cpu(), control.feeds)
    if not (control.ok and native.ok and compare(native.outputs, control.outputs).is_within(TOLERANCE)):
        return "unfit", ""
    if why_unavailable(runtimes, target, model):
        return "unfit", ""
    found = [each for each in linter.find() if each.severity is not Severity.INFO]
    if any(each.rule.is_general and each.severity is Severity.ERROR for each in found):
        return "unfit", ""
    found = [each for each in found if not each.rule.is_general]
    real = run_session(runtimes, model, target, control.feeds, may_fall_back=True)
    # WGSL promises nothing about NaN and infinities.
    difference = compare(real.outputs, control.outputs, free="not finite") if real.outputs else None
    is_right = difference is not None and difference.is_within(TOLERANCE)
    errors = [each.problem.because or "" for each in found if each.severity is Severity.ERROR]
    if is_right and errors:
        return "FALSE ALARM", errors[0]
    if not is_right and not found:
        return "MISSED", str(difference or real.message)
    if is_right or not fixes:
        return "works" if is_right else "found", ""
    report = fix_model(job, model, FixRequest(unsafe=True))
    if failed := [trial.detail for trial in report.trials if trial.status == "failed"]:
        return "REPAIR FAILS", failed[0]
    return ("repaired", "") if report.verified else ("NO REPAIR", f"{report.failure}: {errors[:1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--ep", default="webgpu")
    parser.add_argument("--build", default="web")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="OP")
    parser.add_argument("--fix", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the models that are printed")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with Job({"config": False, "ep": arguments.ep, "build": arguments.build, "timeout": 10}) as job:
        job.resolver.adjust = lambda s: replace(s, rules=tuple(r for r in s.rules if r.code != "EP004"))
        for name, model, feeds in drawn(arguments):
            try:
                outcome, detail = verdict(job, model, feeds, fixes=arguments.fix)
            except OnnxlintError as error:
                outcome, detail = "ERROR", str(error)
            counts[outcome] += 1
            if outcome.isupper():
                print(outcome, name, " ".join(detail.split())[:260], flush=True)
                if arguments.keep:
                    onnx.save(model.proto, arguments.keep / f"{name}.onnx")
    print(dict(counts))


if __name__ == "__main__":
    main()
