"""Hold `check` against real sessions on the operator tests of the ONNX project.

usage: python benchmarks/operator_tests.py [RELEASE]

A case fails where its session does not load, does not run on the test's inputs, or gives other values than
the test expects. Random ops, and types that numpy lacks, are judged only by whether the session loads.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase

from onnxlint.engine.check import check_model
from onnxlint.engine.job import Job
from onnxlint.model.model import Model
from onnxlint.runtime.instrument import is_random
from onnxlint.runtime.session import run_session

_TOLERANCE = 1e-2


def _values(items: Any) -> list[Any]:
    return [numpy_helper.to_array(item) if isinstance(item, TensorProto) else item for item in items]


def _is_same(got: Any, wanted: Any) -> bool:
    if isinstance(got, list):
        return len(got) == len(wanted) and all(map(_is_same, got, wanted))
    got, wanted = np.asarray(got), np.asarray(wanted)
    if got.dtype.kind != "f" or got.shape != wanted.shape:
        return np.array_equal(got.astype(str), wanted.astype(str))
    return np.allclose(got, wanted, _TOLERANCE, _TOLERANCE, equal_nan=True)


def failure_of(job: Job, case: TestCase) -> str | None:
    assert case.model and case.data_sets
    model, graph, target = Model(case.model), case.model.graph, job.resolver.settings(None).targets[0]
    types = [info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)]
    if is_random(model) or max(types) >= TensorProto.BFLOAT16:
        loaded = run_session(job.runtimes, model, target)
        return None if loaded.ok else str(loaded)
    inputs, outputs = map(_values, case.data_sets[0])
    arrays = [np.asarray(value) if isinstance(value, np.generic) else value for value in inputs]
    feeds = {info.name: value for info, value in zip(graph.input, arrays, strict=True)}
    result = run_session(job.runtimes, model, target, [feeds])
    if not result.ok:
        return str(result)
    return None if _is_same(list(result.outputs[0].values()), outputs) else "other values"


def disagreements(job: Job, cases: list[TestCase], failures: list[str | None]) -> Iterator[tuple[str, str]]:
    for case, failure in zip(cases, failures, strict=True):
        assert case.model
        alarms = [f for f in check_model(job, Model(case.model)).findings if f.severity != "info"]
        errors = [finding for finding in alarms if finding.severity == "error"]
        if failure and not alarms:
            yield "missed", f"{case.name}: {failure[:100]}"
        elif alarms and not failure:
            first = (errors or alarms)[0]
            yield f"false {first.severity}", f"{case.name}: {first.code} {first.message}"


def main() -> None:
    release = sys.argv[1] if sys.argv[1:] else "1.32"
    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    with Job({"ort": release, "config": False}) as job:
        failures = [failure_of(job, case) for case in cases]
    print(f"{len(cases)} cases, of which {sum(map(bool, failures))} fail on {release}")
    for title, is_static in (("check --static", True), ("check", False)):
        with Job({"ort": release, "config": False, "static": is_static}) as job:
            found = list(disagreements(job, cases, failures))
        kinds = [kind for kind, _ in found]
        counts = (f"{kinds.count(kind)} {kind}" for kind in ("missed", "false error", "false warning"))
        print(
            f"\n{title}: {', '.join(counts)}",
            *(f"  {kind} {what}" for kind, what in found),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
