"""The rules that the sweep led to are held against real releases, in both directions, with their repairs."""

import os
from itertools import islice

import pytest
from observing import findings
from onnx.reference import ReferenceEvaluator
from properties import repaired
from swept_cases import kernels, quantized, rewrites
from test_fusions import inputs_for, outcome

from onnxlint.engine.job import Job
from onnxlint.model.model import Model
from onnxlint.ort.versions import highest_opset
from onnxlint.runtime.session import run_session

RELEASES = os.environ.get("ONNXLINT_TEST_RELEASES", "1.18 1.23 1.32").split()
STRIDE = 1 if "ONNXLINT_TEST_RELEASES" in os.environ else 5
"""Each crash starts a process, so every fifth case is tried unless releases are asked for."""


@pytest.fixture(
    scope="module", params=[*(pytest.param(r, marks=pytest.mark.slow) for r in RELEASES[:-1]), RELEASES[-1]]
)
def job(request):
    with Job({"ort": request.param, "config": False}) as shared:
        yield shared


def mismatch(job, proto, feeds, target, wanted):
    """How the rules, or the model that they repair, part from what the release does."""
    found, seen = findings(job, proto, target), outcome(job, proto, feeds, target, wanted)
    if bool(seen) != bool(found):
        return seen or "false alarm"
    if not found:
        return None

    def first_repair(facts):
        return next((each.problem.repair for each in findings(job, facts.model.proto, target)), None)

    cured = proto
    for _ in range(4):
        cured = repaired(cured, first_repair)[0] or cured
    left = cured is not proto and outcome(job, cured, feeds, target, wanted)
    return left and f"{left} after the repair"


def cases_for(family, target):
    for name, proto, given in islice(family(), 0, None, STRIDE):
        if proto.opset_import[0].version <= highest_opset(target.release):
            yield name, proto, inputs_for(proto, given)


@pytest.mark.parametrize("family", [*rewrites.FAMILIES, *quantized.FAMILIES], ids=lambda f: f.__name__)
def test_optimizer_faults_are_reported_where_they_happen_and_their_repairs_cure_them(job, family):
    target, wrong = job.resolver.settings(None).targets[0], {}
    for name, proto, feeds in cases_for(family, target):
        plain = run_session(job.runtimes, Model(proto), target.at_level("disable"), [feeds])
        kernel_faults = findings(job, proto, target.at_level("disable"))
        if plain.ok and not kernel_faults:
            wrong[name] = mismatch(job, proto, feeds, target, plain.outputs[0])
    assert {name: how for name, how in wrong.items() if how} == {}


@pytest.mark.parametrize("family", kernels.FAMILIES, ids=lambda f: f.__name__)
def test_kernel_faults_are_reported_where_they_happen_and_their_forms_cure_them(job, family):
    target, wrong = job.resolver.settings(None).targets[0].at_level("disable"), {}
    for name, proto, feeds in cases_for(family, target):
        [result] = ReferenceEvaluator(proto).run(None, feeds)
        wrong[name] = mismatch(job, proto, feeds, target, {"y": result})
    assert {name: how for name, how in wrong.items() if how} == {}
