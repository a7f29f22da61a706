"""Hold the rules for onnxruntime-web against the real package, on drawn models.

    python scripts/sweep_web.py --build web --count 300 [--only Conv Slice] [--fix] [--keep FOLDER]

It prints each model on which the rules and the browser disagree, or with `--fix` each repair that fails.
Without `--only`, it draws every op that the build has a WebGPU kernel for. Files can be given in place of
drawn models.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
from sweep.cases import make_case
from sweep.choices import Unfit
from sweep.generators import GENERATORS

from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.engine.lint import Linter
from onnxlint.errors import OnnxlintError
from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.model.model import Model
from onnxlint.model.read import read_model
from onnxlint.ort.tables import rows_by_op
from onnxlint.runtime.availability import why_unavailable
from onnxlint.runtime.inputs import candidate_feeds
from onnxlint.runtime.session import Feeds, SessionResult, run_session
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


def control_of(job: Job, model: Model, feeds: list[Feeds] | None) -> SessionResult | None:
    """The unoptimized CPU's results; None where the Python package fails on the model too."""
    cpu = job.settings(model).targets[0].on_cpu()
    feeds = feeds or candidate_feeds(Facts(model))
    control = run_session(job.runtimes, model, cpu.at_level("disable"), feeds, enough=1)
    optimized = run_session(job.runtimes, model, cpu, control.feeds)
    is_sound = (
        control.ok and optimized.ok and compare(optimized.outputs, control.outputs).is_within(TOLERANCE)
    )
    return control if is_sound else None


def real_fault(job: Job, model: Model, control: SessionResult) -> str | None:
    real = run_session(job.runtimes, model, job.settings(model).targets[0], control.feeds, may_fall_back=True)
    if not real.ok:
        return real.message
    # WGSL promises nothing about NaN and infinities.
    difference = compare(real.outputs, control.outputs, free="not finite")
    return None if difference.is_within(TOLERANCE) else str(difference)


def check_rules(job: Job, model: Model, control: SessionResult) -> tuple[str, str]:
    found = Linter(model.copy(), job.settings(model), job.runtimes).find()
    if any(each.rule.is_general and each.severity is Severity.ERROR for each in found):
        return "unfit", ""
    alarms = [each for each in found if not each.rule.is_general and each.severity is not Severity.INFO]
    errors = [each.problem.because or "" for each in alarms if each.severity is Severity.ERROR]
    fault = real_fault(job, model, control)
    if fault:
        return ("found", "") if alarms else ("MISSED", fault)
    return ("FALSE ALARM", errors[0]) if errors else ("works", "")


def check_repair(job: Job, without_browser: Job, model: Model) -> tuple[str, str]:
    """`fix` gets no browser, so that it cannot discard a repair that only the browser refutes."""
    report = fix_model(without_browser, model, FixRequest(unsafe=True))
    if failed := [trial.detail for trial in report.trials if trial.status == "failed"]:
        return "REFUTED", failed[0]
    if report.failure:
        return "NO REPAIR", report.remaining.findings[0].because or ""
    if not report.changes:
        return "unchanged", ""
    assert report.model
    control = control_of(job, report.model, None)
    fault = real_fault(job, report.model, control) if control else "it does not run on the CPU"
    return ("WRONG AFTER FIX", fault) if fault else ("repaired", "")


def verdict(job: Job, fixing: Job | None, model: Model, feeds: list[Feeds] | None) -> tuple[str, str]:
    control = control_of(job, model, feeds)
    if control is None or why_unavailable(job.runtimes, job.settings(model).targets[0], model):
        return "unfit", ""
    return check_repair(job, fixing, model) if fixing else check_rules(job, model, control)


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
    options = {"config": False, "ep": arguments.ep, "build": arguments.build, "timeout": 60}
    with Job(options) as job, Job({**options, "browser": "none"}) as without_browser:
        for name, model, feeds in drawn(arguments):
            try:
                outcome, detail = verdict(job, without_browser if arguments.fix else None, model, feeds)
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
