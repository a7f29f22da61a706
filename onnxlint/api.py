"""The Python API. Each function takes a path or a model object, and the command line's options by name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, Unpack

from onnxlint.config.options import Options, StrPath, as_list
from onnxlint.engine.check import check_model
from onnxlint.engine.compare import compare_models
from onnxlint.engine.doctor import examine
from onnxlint.engine.files import expand
from onnxlint.engine.fix import FixRequest, fix_model
from onnxlint.engine.job import Job
from onnxlint.engine.many import against, baseline_for, check_files
from onnxlint.engine.partitions import partition_model, partitioned_targets
from onnxlint.engine.probe import probe_model
from onnxlint.engine.reduce import reduce_model
from onnxlint.engine.split import split_model
from onnxlint.errors import UsageError
from onnxlint.model.adapters import like, to_model
from onnxlint.model.read import read_model
from onnxlint.reports import (
    CheckReport,
    CompareReport,
    DoctorReport,
    FixReport,
    PartitionReport,
    ProbeReport,
    ReduceReport,
    SplitReport,
    Unreadable,
)

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import onnx
    import onnx_graphsurgeon
    import onnx_ir


class ONNXProgram(Protocol):
    """What `torch.onnx.export` returns."""

    @property
    def model_proto(self) -> onnx.ModelProto: ...


ModelLike: TypeAlias = "StrPath | onnx.ModelProto | onnx_ir.Model | onnx_graphsurgeon.Graph | ONNXProgram"


def check(model: ModelLike, *, probe: bool = False, **options: Unpack[Options]) -> CheckReport:
    """The findings in a model, or in a Python file."""
    if isinstance(model, str | PathLike):
        [report] = against(baseline_for(options), check_files([Path(model)], options, probe=probe))
        if isinstance(report, Unreadable):
            raise report.kind(report.error)
        return report
    with Job(options) as job:
        return check_model(job, to_model(model), probe=probe)


def check_many(
    paths: Iterable[StrPath],
    *,
    executor: Executor | None = None,
    probe: bool = False,
    **options: Unpack[Options],
) -> list[CheckReport | Unreadable]:
    """A report for each file, in order; folders stand for the files in them.

    One bad file does not stop the others. With an `executor`, each file that is not in the cache is
    one task, whose arguments and result can be pickled.
    """
    files = expand(map(Path, paths), options, scripts=True)
    return list(against(baseline_for(options), check_files(files, options, probe=probe, executor=executor)))


def partitions(model: ModelLike, **options: Unpack[Options]) -> PartitionReport:
    """Which nodes one target's provider takes, and why not the others."""
    with Job(options) as job:
        loaded = to_model(model)
        if len(partitioned_targets(job.settings(loaded).targets)) > 1:
            raise UsageError("partitions() takes one provider and one release at a time")
        return partition_model(job, loaded)[0]


def fix(
    model: ModelLike,
    output: StrPath | None = None,
    *,
    unsafe_fixes: bool = False,
    simplify: bool = False,
    diff: bool = False,
    precision: Literal["float16"] | None = None,
    tolerance: float | None = None,
    **options: Unpack[Options],
) -> FixReport:
    """Repair and verify. The input is never changed, and a file is written only to `output`.

    The report's `model` is the result, as the kind of object that was given. For a path it is a
    ModelProto, or None when `output` has it. If the fix fails, `failure` says why and there is no result.
    """
    request = FixRequest(
        None if output is None else Path(output), True, unsafe_fixes, simplify, diff, precision, tolerance
    )
    with Job(options) as job:
        report = fix_model(job, to_model(model), request)
    result: Any = None
    if report.model:
        result = like(model, report.model)
    elif report.output and not isinstance(model, str | PathLike):
        result = like(model, read_model(report.output))
    return replace(report, model=result)


def compare(
    reference: ModelLike,
    model: ModelLike,
    *,
    tolerance: float | None = None,
    locate: bool = True,
    **options: Unpack[Options],
) -> CompareReport:
    """Whether the model agrees with the reference on one target and, with `locate`, where they part."""
    with Job(options) as job:
        if len(job.resolver.settings(None).targets) > 1:
            raise UsageError("compare() takes one provider and one release at a time")
        return compare_models(job, to_model(reference), to_model(model), tolerance, locate=locate)[0]


def probe(
    model: ModelLike, *, save_optimized: StrPath | None = None, **options: Unpack[Options]
) -> ProbeReport:
    """Real sessions at every optimization level on each target, and the cause of each failure."""
    with Job(options) as job:
        return probe_model(job, to_model(model), None if save_optimized is None else Path(save_optimized))


def reduce(
    model: ModelLike, output: StrPath, *, random_weights: bool = False, **options: Unpack[Options]
) -> ReduceReport:
    """Write the smallest model that fails in the same way, with a script that reproduces the failure."""
    with Job(options) as job:
        return reduce_model(job, to_model(model), Path(output), random_weights=random_weights)


def doctor(imports: Sequence[str] = (), **options: Unpack[Options]) -> list[DoctorReport]:
    """One report for each environment that the targets name."""
    with Job(options, tolerant=True) as job:
        return examine(job, as_list(imports))


def split(
    model: ModelLike, folder: StrPath, *, at: str | Sequence[str] = (), **options: Unpack[Options]
) -> SplitReport:
    """Cut at these tensors, or by default before the dynamic tail. `Pipeline` runs the result."""
    with Job(options) as job:
        return split_model(job, to_model(model), Path(folder), [at] if isinstance(at, str) else at)
